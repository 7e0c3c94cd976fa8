"""Daily returns for a calibrator that is given no bars."""

import numpy as np

from conformal_nt.arrays import Floats, grown, known
from conformal_nt.state import Stateful

RECALL = 0.8  # under 1, so that an error in one estimate dies out


class ImpliedReturns(Stateful):
    """Daily returns recovered from labels: two in a row differ by the newest return less that of a horizon ago."""

    saved = ("recent", "last", "gap", "session")

    def __init__(self, horizon: int) -> None:
        self.recent = np.zeros((horizon, 0))
        self.last = np.zeros(0)
        self.gap = np.zeros(0)
        self.session = 0

    def from_labels(self, actual: Floats) -> Floats:
        horizon, size = len(self.recent), len(actual)
        self.recent, self.last = grown(self.recent, size, 0.0), grown(self.last, size, 0.0)
        self.gap = grown(self.gap, size, horizon) + 1
        self.session += 1
        label = np.log1p(np.maximum(actual, -0.9))
        seen, change = known(label), label - self.last
        returns = np.where(self.gap < horizon, change / np.sqrt(2 * self.gap), label / horizon**0.5)
        if horizon > 1:
            row, consecutive = self.recent[self.session % horizon], seen & (self.gap == 1) & (change != 0)
            row[:] = np.where(consecutive, change + RECALL * row, 0.0)
            np.copyto(returns, row, where=consecutive)
        self.last[seen], self.gap[seen] = label[seen], 0
        return returns
