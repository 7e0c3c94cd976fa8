"""Labels, built up one daily return at a time."""

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, grown
from conformal_nt.state import Stateful


class Labels(Stateful):
    """The compounded return over `horizon` sessions, for each symbol that had a bar when the window opened.

    A window that holds a return of -100% or worse, as futures can, is summed instead. A delisting ends a symbol's
    open windows at its last price, even if it later comes back.
    """

    saved = ("growth", "total", "running", "session")

    def __init__(self, horizon: int) -> None:
        self.growth = np.zeros((horizon, 0))  # NaN once a return of -100% makes compounding meaningless
        self.total = np.zeros((horizon, 0))
        self.running = np.zeros((horizon, 0))
        self.session = 0

    def advance(self, returns: Floats, present: Bools, delisted: Ints) -> Floats:
        """Take in today's returns, and give the labels of the session `horizon` before today."""
        if len(returns) > self.total.shape[1]:
            self.growth, self.total = grown(self.growth, len(returns), np.nan), grown(self.total, len(returns), np.nan)
            self.running = grown(self.running, len(returns), 0.0)
        if len(delisted):
            self.running[:, delisted] = 0.0
        known = np.where(returns == returns, returns, 0.0)
        step = self.running * known
        self.total += step
        step += 1.0
        if known.min() <= -1:
            step[step <= 0] = np.nan
        self.growth *= step

        row = self.session % len(self.total)
        self.session += 1
        growth = self.growth[row]
        labels = np.where(growth == growth, growth - 1.0, self.total[row])
        self.total[row] = opened = np.where(present, 0.0, np.nan)
        self.growth[row] = opened + 1.0
        self.running[row] = 1.0
        return labels
