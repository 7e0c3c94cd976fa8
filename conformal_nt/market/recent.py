"""What is usual for each symbol, from its last month of bars."""

import math
from statistics import median

import numpy as np

from conformal_nt.arrays import Floats, Ints, grown, known, roomy
from conformal_nt.state import Stateful

SESSIONS = 21


class Recent(Stateful):
    """One measure, such as volume, over the last 21 sessions. Medians are worked out only when they are asked for."""

    saved = ("values", "session")

    def __init__(self) -> None:
        self.values = np.full((SESSIONS, 0), np.nan)
        self.session = 0

    def make_room(self, size: int) -> None:
        if size > self.values.shape[1]:
            self.values = grown(self.values, roomy(size), np.nan)

    def add(self, slots: Ints, values: Floats | None) -> None:
        today = self.values[self.session % SESSIONS]
        self.session += 1
        today.fill(np.nan)
        if values is not None:
            today[slots] = values

    def rescale(self, slot: int, ratio: float) -> None:
        self.values[:, slot] *= ratio

    def medians(self, slots: Ints, *, positive: bool = False) -> Floats:
        """Of the values that are known, or only of those above zero; NaN where there are none."""
        values = self.values.take(slots, axis=1)
        ordered = np.sort(np.where(values > 0, values, np.nan) if positive else values, axis=0)
        counts, columns = known(ordered).sum(axis=0), np.arange(len(slots))
        middle: Floats = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
        return middle

    def usual(self, slot: int, least: int = 1) -> float:
        """The median of the positive values, or NaN if there are fewer than `least`."""
        positive = [value for value in self.values[:, slot].tolist() if value > 0]
        return median(positive) if len(positive) >= least else math.nan
