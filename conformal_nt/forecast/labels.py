"""Labels, built up one daily return at a time."""

from collections.abc import Mapping

import numpy as np

from conformal_nt.arrays import Bools, Floats, grown, known
from conformal_nt.state import Stateful


class Labels(Stateful):
    """What a position of 1 earns over `horizon` sessions, for each symbol that had a bar when the window opened.

    A session without a bar adds nothing, so a window ends at the last known price.
    """

    saved = ("gain", "size", "session")
    saved_as = "labels"

    def __init__(self, horizon: int) -> None:
        self.gain = np.zeros((horizon, 0))  # a row for each open window
        self.size = np.zeros((horizon, 0))
        self.session = 0

    def advance(
        self,
        returns: Floats,
        present: Bools,
        growth: Mapping[int, float] | None = None,
        exits: Mapping[int, float] | None = None,
    ) -> Floats:
        """Take in today's returns, and give the labels of the session `horizon` before today.

        By slot, `growth` has the factor on a position's size where that is not one plus its return, and `exits` the
        delisting returns that are known and still to come.
        """
        if len(returns) > self.gain.shape[1]:
            self.gain, self.size = grown(self.gain, len(returns), np.nan), grown(self.size, len(returns), 1.0)
        moves = np.where(known(returns), returns, 0.0)
        factors = moves + 1.0
        for slot, factor in (growth or {}).items():
            factors[slot] = factor
        self.gain += self.size * moves
        self.size *= factors

        row = self.session % len(self.gain)
        self.session += 1
        labels: Floats = self.gain[row].copy()
        for slot, exit_return in (exits or {}).items():
            labels[slot] += self.size[row, slot] * exit_return
        self.gain[row], self.size[row] = np.where(present, 0.0, np.nan), 1.0
        return labels
