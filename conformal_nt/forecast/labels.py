"""Labels, built up one daily return at a time."""

import numpy as np

from conformal_nt.arrays import Bools, Floats, grown, known
from conformal_nt.state import Stateful


class Labels(Stateful):
    """The compounded return over `horizon` sessions, for each symbol that had a bar when the window opened.

    A window that holds a return of -100% or worse, as futures can, is summed instead. A session without a bar adds
    nothing, so a window ends at the last known price.
    """

    saved = ("growth", "total", "session")

    def __init__(self, horizon: int) -> None:
        self.growth = np.zeros((horizon, 0))  # NaN once a return of -100% makes compounding meaningless
        self.total = np.zeros((horizon, 0))
        self.session = 0

    def advance(self, returns: Floats, present: Bools) -> Floats:
        """Take in today's returns, and give the labels of the session `horizon` before today."""
        if len(returns) > self.total.shape[1]:
            self.growth, self.total = grown(self.growth, len(returns), np.nan), grown(self.total, len(returns), np.nan)
        step = np.where(known(returns), returns, 0.0)
        self.total += step
        step += 1.0
        if step.min() <= 0:
            step[step <= 0] = np.nan
        self.growth *= step

        row = self.session % len(self.total)
        self.session += 1
        growth = self.growth[row]
        labels = np.where(known(growth), growth - 1.0, self.total[row])
        self.total[row] = opened = np.where(present, 0.0, np.nan)
        self.growth[row] = opened + 1.0
        return labels
