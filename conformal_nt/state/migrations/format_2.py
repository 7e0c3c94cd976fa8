"""The trader's parts and the loss bound of format 2, in today's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Tree = dict[str, Any]


def without_its_bound(trader: Tree) -> Tree:
    """The trader and the loss bound, side by side. The bound was a part of the trader, and a calibrator of series."""
    rest, bound = {name: part for name, part in trader.items() if name != "loss_bound"}, trader["loss_bound"]
    if not (bound and bound["calibrator"]["queue"]):
        return {"trader": rest, "loss_bound": None}
    calibrator, levels = bound["calibrator"], bound["in_scales"].shape[2]
    issued = calibrator["queue"][-1]
    last_bounds = np.where(np.isfinite(issued["upper"]), issued["upper"], np.nan)
    columns = (calibrator["level"]["corrections"].tolist(), last_bounds.tolist(), issued["unit"].tolist())
    series = [
        {"__object__": dict(zip(("scores", "correction", "bound", "stretch"), fields, strict=True))}
        for fields in zip(calibrator["pools"]["scores"], *columns, strict=True)
    ]
    scored = [series[first : first + levels] for first in range(0, len(series), levels)]
    return {"trader": rest, "loss_bound": bound | {"scored": scored}}


def tell_stated_exits(market: Tree) -> Tree:
    size = np.where(market["close"] == 0, np.nan, np.abs(market["close"]))
    return market | {"size": size, "stated_exit": market["exit_return"], "announced": {}}


def follow_own_bars(market: Tree) -> Tree:
    """Version 2 kept each symbol's moves and ranges by session."""
    values = np.array([market[name]["values"].T for name in ("moves", "ranges", "volumes")])
    counts = np.full(values.shape[1], market["moves"]["session"], np.int64)
    return market | {"own_bars": {"values": np.ascontiguousarray(values), "counts": counts}}


def follow_gain_and_size(labels: Tree) -> Tree:
    """Version 1 compounded, and kept a sum of returns for the windows in which it could not."""
    gain = np.where(np.isnan(labels["growth"]), labels["total"], labels["growth"] - 1)
    return labels | {"gain": gain, "size": np.nan_to_num(np.abs(1 + gain), nan=1.0)}


def remember_the_last_turns(schedule: Tree) -> Tree:
    return schedule | {"grid": []}


def keep_one_measure(budget: Tree) -> Tree:
    """A budget of format 1 measured books by their widths. Format 2 changed over, and kept the ratio as a unit."""
    unit, calibrator = budget["unit"], budget["calibrator"]
    if unit in (None, 1.0):
        return budget | {"by_width": unit is None}
    pools = calibrator["pools"] | {name: calibrator["pools"][name] * unit for name in ("ring", "settled")}
    queue = [issued | {"lower": issued["lower"] * unit} for issued in calibrator["queue"]]
    pending = [book | {"scale": book["scale"] / unit} for book in budget["pending"]]
    return {"calibrator": calibrator | {"pools": pools, "queue": queue}, "pending": pending, "by_width": False}


STEPS: dict[str, list[Callable[[Tree], Tree]]] = {
    "market": [tell_stated_exits, follow_own_bars],
    "labels": [follow_gain_and_size],
    "schedule": [remember_the_last_turns],
    "risk budget": [keep_one_measure],
}
