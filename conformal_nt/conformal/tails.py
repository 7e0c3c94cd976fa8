"""Two-sided intervals and one-sided bounds: what is scored, and what is issued."""

from typing import Literal

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.conformal.score_limits import ScoreLimits
from conformal_nt.conformal.scores import Band
from conformal_nt.conformal.sections import Bounds

type Tail = Literal["both", "lower", "upper"]
TAILS = ("both", "lower", "upper")


def distance(outcome: Floats, low: Floats, high: Floats, tail: Tail, signed: bool) -> Floats:
    """How far each outcome lies beyond its band, on the sides that count. A signed distance is negative below."""
    if tail == "lower":
        return low - outcome
    if tail == "upper" or signed:
        return outcome - high
    return np.maximum(low - outcome, outcome - high)


def bounds(band: Band, unit: Floats, limits: ScoreLimits, groups: int | Ints, tail: Tail) -> tuple[Bounds, int]:
    """The outcomes whose scores lie within `limits`, and how many intervals were empty and became a point."""
    margin = limits.most[groups] * unit
    upper = band.high + (np.inf if tail == "lower" else margin)
    if tail == "upper":
        lower = np.minimum(upper, band.floor)
    else:
        lower = band.low - margin if limits.least is None else band.low + limits.least[groups] * unit
    emptied = 0
    if band.low is not band.high and (empty := upper < lower).any():  # a negative correction wider than the band
        lower[empty] = upper[empty] = (band.low[empty] + band.high[empty]) / 2
        emptied = int(empty.sum())
    if band.floor > -np.inf and np.count_nonzero(beneath := lower < band.floor):
        lower[beneath & np.isfinite(lower)] = band.floor  # a bound that does not exist yet must not look like one
        np.maximum(upper, band.floor, out=upper)
    return Bounds(lower, upper), emptied


def one_sided_width(issued: Bounds, centre: Floats, spread: Floats, unit: Floats, tail: Tail) -> Floats:
    """Twice the distance from the centre to the bound: the width of the interval that would mirror it.

    At a low level, or around a biased forecast, the bound can reach the centre. So the distance is at least the
    `spread` of the scores, and one unit if they are all alike.
    """
    reach = centre - issued.lower if tail == "lower" else issued.upper - centre
    reach = np.maximum(reach, spread * unit)
    return 2 * np.where(reach <= 0, unit, reach)
