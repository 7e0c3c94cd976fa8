"""A grid file as cells, each with the key under which its result is cached."""

import hashlib
import inspect
import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from conformal_nt.errors import InputError
from conformal_nt.plugins import imported
from conformal_nt.settings.config_file import options_from
from conformal_nt.settings.run import Settings

MOST_CELLS = 10_000
MODES = ("study", "compare")
LIBRARIES = ("nautilus_trader", "numpy", "polars", "scipy", "scikit-learn", "skfolio", "pyarrow")


@dataclass(frozen=True)
class Cell:
    label: str
    mode: str
    bars: Any
    options: dict[str, Any]


def cells_of(table: Mapping[str, Any], folder: Path) -> list[Cell]:
    """Top-level keys hold for every cell, and each list under `grid` is an axis.

    An axis's value may be a table of several options with a `name`, as a data set is.
    """
    fixed = options_from(dict(table), folder)
    axes = fixed.pop("grid", None)
    if not isinstance(axes, dict) or not axes:
        raise InputError("the grid needs a [grid] table of options, each with a list of values")
    axes = options_from(axes, folder)
    if isinstance(sizers := axes.get("sizers"), list) and all(
        isinstance(sizer, str) and "," not in sizer for sizer in sizers
    ):
        fixed["sizers"] = axes.pop("sizers")  # one run serves them all, and each is still a trial
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"[grid] {name} must be a list of values; it is {values!r}")
    if (count := math.prod(map(len, axes.values()))) > MOST_CELLS:
        raise InputError(f"the grid has {count:,} cells, and the limit is {MOST_CELLS:,}")

    cells = []
    for choice in product(*(enumerate(values, 1) for values in axes.values())):
        options, labels = dict(fixed), []
        for name, (number, value) in zip(axes, choice, strict=True):
            chosen = options_from(value, folder) if isinstance(value, dict) else {name: value}
            labels.append(f"{name}={chosen.pop('name', number) if isinstance(value, dict) else _short(value, folder)}")
            options |= chosen
        bars = options.pop("bars", None)
        mode = options.pop("mode", "study" if bars is None else "compare")
        if mode not in MODES:
            raise InputError(f"mode must be one of {', '.join(MODES)}; the value is {mode!r}")
        if bars is None and (mode == "compare" or options.get("predictions") is None):
            raise InputError("each cell needs `bars`, or `predictions` for a study")
        Settings.check_names(options)
        cells.append(Cell(" ".join(labels) or "all", mode, bars, options))
    return cells


def cache_key(settings: Settings, hashes: Mapping[str, str], *more: Any) -> str:
    """Of the inputs' content, the settings and the code, so that a change to any of them misses the cache."""
    if not all(isinstance(plugin, str) for plugin in settings.plugins):
        raise InputError("a sweep cannot tell when an object has changed: give it as module:name")
    code = [_module_hash(plugin) for plugin in settings.plugins if ":" in plugin]
    content = [settings.to_json() | dict(hashes), more, code, _own_code()]
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _short(value: Any, folder: Path) -> str:
    return "+".join(map(str, value)) if isinstance(value, list) else str(value).removeprefix(f"{folder}/")


def _module_hash(path: str) -> str:
    imported(path, "the grid", ())
    source = inspect.getfile(sys.modules[path.partition(":")[0]])
    return hashlib.sha256(Path(source).read_bytes()).hexdigest()


@cache
def _own_code() -> list[str]:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py")))
    return [hashlib.sha256(sources).hexdigest(), *map(version, LIBRARIES)]
