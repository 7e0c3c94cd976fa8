"""Migrations of calibrators and their parts."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

VARIANTS = "__variants__"  # where one old recipe stands for several of today's: the changes for each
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


def add_the_tail_and_the_histogram(state: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has two-sided intervals from exact ranks only.

    Its recipe does not tell `adaptive`, which now has a histogram, from the same parts put together by hand, which
    do not. So such a state gets a variant for each, and the calibrator that loads it takes its own.
    """
    if not isinstance(state.get("recipe"), dict):
        return state
    recipe = state["recipe"] | {"tail": "both", "histogram": False}
    if (recipe["score"], recipe["pools"]) != ("scaled", "all"):
        return state | {"recipe": recipe}

    scores = np.concatenate([np.ravel(state["pools"].get(field, ())) for field in ("ring", "settled")])
    scores = scores[np.isfinite(scores)]
    # With one more score in the middle, the two tails are bounded exactly when the one threshold was.
    waiting = [np.append(_on_both_sides(scores), 0.0)] if len(scores) else []
    signed = {
        "pools": {"weights": np.zeros(4000), "waiting": waiting, "sessions": 0},
        "held": [session | {"values": _on_both_sides(session["values"])} for session in state["held"]],
    }
    windows = (756, 5040) if recipe["window"] == 756 else (recipe["window"],)  # asked for, or the preset's own
    variants = [signed | {"recipe": recipe | {"histogram": True, "window": window}} for window in windows]
    return state | {"recipe": recipe, VARIANTS: variants}


def claim_every_label(state: dict[str, Any]) -> dict[str, Any]:
    """Up to version 3, a scaled score could have labels to come from before it began to judge the forecasts."""
    if not isinstance(state.get("recipe"), dict) or state["recipe"]["score"] != "scaled":
        return state
    score = state["score"]
    if "skill" not in score:
        score = add_ranges_and_skill(score) | {"__version__": 2}
    pending = score["skill"]["pending"]
    skill = score["skill"] | {"pending": [None] * (len(state["queue"]) - len(pending)) + pending}
    return state | {"score": score | {"skill": skill}}


def add_ranges_and_skill(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 of the scaled score has averages of absolute returns over 5, 21 and 252 bars, and no centre.

    The new averages start from the nearest old ones, with a range of twice the return. Both scales are a usual move,
    so the scores in the pools and in the queue keep their meaning.
    """
    old = state["volatility"]
    (week, month, year), age, mean = old["averages"], old["age"], old["mean"]
    moving = age > 0
    volatility = {
        "averages": np.array([week, year, year, 2 * week, 2 * month, 2 * year, mean, mean, mean]),
        "age": age,
        "trust": np.minimum(age / 21, 1.0),
        "own": old["daily"],
        "usual": np.maximum(week, year),
        "drift": np.zeros(len(age)),
        "still": np.zeros(len(age), np.bool_) if old["frozen"] is None else old["frozen"],
        "typical": old["typical"],
        "typical_size": float(year[moving].mean()) if moving.any() else 0.0,
    }
    sums = dict.fromkeys(("offset_squares", "products", "surprise_squares"), 0.0)
    skill = sums | {"pending": [], "share": 0.0, "unexplained": 1.0}
    return state | {"volatility": volatility, "skill": skill, "has_forecasts": old["typical"] > 0}


def add_the_panels_correction(state: dict[str, Any]) -> dict[str, Any]:
    """In version 1 of tracking, the regimes' corrections did the quick work that the panel's does now."""
    in_force = state["by_regime"][state["pending"][-1]] if state["pending"] else 0.0
    return state | {"panel": in_force, "by_regime": [0.0] * len(state["by_regime"])}


def _on_both_sides(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate((sizes, -sizes))


STEPS: dict[str, list[Callable[[dict[str, Any]], dict[str, Any]]]] = {
    "calibrator": [name_the_recipe_and_the_queue, add_the_tail_and_the_histogram, claim_every_label],
    "scaled score": [add_ranges_and_skill],
    "tracking": [add_the_panels_correction],
}
