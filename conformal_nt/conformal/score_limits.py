"""The scores that an interval holds, and the count of labels that fell among them."""

from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.state import record

CURVE_LEVELS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)


@record("tally")
class Tally(NamedTuple):
    """One session's part of the calibration curve. Each array has an entry for each of `CURVE_LEVELS`.

    Over any sessions, the sum of `hits` divided by the sum of `judged` is the coverage at each level.
    """

    judged: Ints
    """How many labels had a forecast and a bounded interval at that level."""
    hits: Ints
    """How many of those the interval held, as it would have been issued at the time."""


@record("limits")
class ScoreLimits(NamedTuple):
    """The greatest score that is held, for each pool; a table of limits has a row for each level."""

    most: Floats
    least: Floats | None = None
    """The least too, where scores are signed. The two are infinite together."""

    def hold(self, scores: Floats, groups: Ints) -> Bools:
        """For each level in a table, whether each score lies within the limits of its pool."""
        held = scores <= self.most.take(groups, axis=1)
        return held if self.least is None else held & (scores >= self.least.take(groups, axis=1))

    def tally(self, scores: Floats, groups: int | Ints) -> Tally:
        """Count the scores, none NaN, that each level in a table bounds and holds."""
        if not isinstance(groups, int):
            bounded = np.isfinite(self.most).take(groups, axis=1)
            return Tally(bounded.sum(axis=1), (bounded & self.hold(scores, groups)).sum(axis=1))
        ordered, most = np.sort(scores), self.most[:, groups]
        hits = ordered.searchsorted(most, "right")
        if self.least is not None:
            hits -= ordered.searchsorted(self.least[:, groups])
        bounded = np.isfinite(most)
        return Tally(bounded * len(scores), bounded * hits)
