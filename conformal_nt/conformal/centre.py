"""How far to believe the forecasts, learnt from their resolved labels."""

from collections import deque
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, clipped
from conformal_nt.state import Stateful, record

# docs/intervals.md gives the reason for each constant.
MEMORY = 2520
DOUBT = 0.2
SURPRISE_CAP = 4.0
LEAST_UNEXPLAINED = 0.01


@record("claim")
class Claim(NamedTuple):
    """What one session's forecasts said, beyond the drift."""

    drift: Floats
    offset: Floats
    """The forecast's distance from the drift, in units."""
    unit: Floats


class Skill(Stateful):
    """A running regression, through zero and over the whole panel, of labels on forecasts, both less the drift.

    `share` is its slope, kept between 0 and 1: the part of a forecast's distance from the drift that comes true.
    `unexplained` is the part of the labels' variance that is then left.
    """

    saved = ("pending", "offset_squares", "products", "surprise_squares", "share", "unexplained")

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.pending: deque[Claim | None] = deque()
        self.offset_squares = self.products = self.surprise_squares = 0.0
        self.share, self.unexplained = 0.0, 1.0

    def skip(self) -> None:
        """Note a session that had no forecasts to judge."""
        self.pending.append(None)

    def issue(self, offset: Floats, drift: Floats, scale: Floats, ignored: Bools | None) -> None:
        # With the offset in the unit, a wild forecast of a quiet symbol cannot take over the regression.
        unit = np.hypot(scale, offset)
        if ignored is not None:
            unit[ignored] = np.nan
        self.pending.append(Claim(drift, offset / unit, unit))

    def resolve(self, actual: Floats) -> None:
        claim = self.pending.popleft()
        if claim is None:
            return
        surprise = (actual[: len(claim.unit)] - claim.drift) / claim.unit
        slots = np.isfinite(surprise).nonzero()[0]
        if not len(slots):
            return
        offset = claim.offset.take(slots)
        surprise = clipped(surprise.take(slots), -SURPRISE_CAP, SURPRISE_CAP)
        kept = 1 - 1 / MEMORY
        self.offset_squares = kept * self.offset_squares + float(offset.dot(offset)) / len(slots)
        self.products = kept * self.products + float(offset.dot(surprise)) / len(slots)
        self.surprise_squares = kept * self.surprise_squares + float(surprise.dot(surprise)) / len(slots)

        doubt = DOUBT * self.horizon  # overlapping labels repeat their evidence
        self.share = min(max(self.products / (self.offset_squares + doubt), 0.0), 1.0)
        explained = self.share * (2 * self.products - self.share * self.offset_squares)
        self.unexplained = max(1 - explained / (self.surprise_squares + doubt), LEAST_UNEXPLAINED)
