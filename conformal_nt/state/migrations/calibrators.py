"""Migrations of calibrators and their parts."""

import re
from collections.abc import Callable
from typing import Any

_PARTS_BY_CLASS = {
    "AbsoluteScore": "absolute",
    "ScaledScore": "scaled",
    "QuantileScore": "quantile",
    "Pooled": "all",
    "BySymbol": "symbol",
    "ByRegime": "regime",
    "ByGroup": "group",
    "Fixed": "fixed",
    "Aci": "aci",
    "Tracking": "tracking",
}
_SENTENCE = r"(\S+) (\S+) (\S+), horizon (\d+), coverage (\S+), window (\S+), refresh (\S+)"


def name_the_recipe_and_the_queue(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has a sentence of class names for a recipe, and rows of an array for what was issued."""
    found = re.fullmatch(_SENTENCE, str(state.get("recipe")))
    if not found:
        return state  # not a calibrator's, which the check of the recipe then says
    *classes, horizon, coverage, window, refresh = found.groups()
    score, pools, level = (_PARTS_BY_CLASS.get(name, "own") for name in classes)
    recipe = {
        "score": score,
        "pools": pools,
        "level": level,
        "horizon": int(horizon),
        "coverage": float(coverage),
        "window": 0 if window == "None" else int(window),
        "refresh": refresh,
    }
    columns = ("low", "high", "unit", "lower", "upper")
    queue = [
        {"__record__": "issued", "groups": groups} | dict(zip(columns, rows, strict=True))
        for rows, groups in state["queue"]
    ]
    held = [{"__record__": "scores", "values": values, "groups": groups} for values, groups in state["held"]]
    return state | {"recipe": recipe, "queue": queue, "held": held}


STEPS: dict[str, list[Callable[[dict[str, Any]], dict[str, Any]]]] = {"calibrator": [name_the_recipe_and_the_queue]}
