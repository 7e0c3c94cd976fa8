"""What is usual for each symbol, from its last month of bars."""

import math
from enum import IntEnum
from statistics import median

import numpy as np

from conformal_nt.arrays import Floats, Ints, grown, known, roomy
from conformal_nt.state import Stateful

MONTH = 21


class Recent(Stateful):
    """One measure, such as volume, over the last 21 sessions. Medians are worked out only when they are asked for."""

    saved = ("values", "session")

    def __init__(self) -> None:
        self.values = np.full((MONTH, 0), np.nan)
        self.session = 0

    def make_room(self, size: int) -> None:
        if size > self.values.shape[1]:
            self.values = grown(self.values, roomy(size), np.nan)

    def add(self, slots: Ints, values: Floats) -> None:
        today = self.values[self.session % MONTH]
        self.session += 1
        today.fill(np.nan)
        today[slots] = values

    def medians(self, slots: Ints, *, positive: bool = False) -> Floats:
        """Of the values that are known, or only of those above zero; NaN where there are none."""
        values = self.values.take(slots, axis=1)
        ordered = np.sort(np.where(values > 0, values, np.nan) if positive else values, axis=0)
        counts, columns = known(ordered).sum(axis=0), np.arange(len(slots))
        middle: Floats = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
        return middle


class Measure(IntEnum):
    MOVE = 0
    RANGE = 1
    VOLUME = 2


class OwnBars(Stateful):
    """Each symbol's last 21 traded bars, however old: a halt makes it forget nothing."""

    saved = ("values", "counts")

    def __init__(self) -> None:
        self.values = np.full((len(Measure), 0, MONTH), np.nan)
        self.counts: Ints = np.zeros(0, np.int64)

    def make_room(self, size: int) -> None:
        if size > len(self.counts):
            self.values, self.counts = (
                grown(self.values, roomy(size), np.nan, axis=1),
                grown(self.counts, roomy(size), 0),
            )

    def add(self, slots: Ints, *measures: Floats | None) -> None:
        counts = self.counts.take(slots)
        places = slots * MONTH + counts % MONTH
        for kept, values in zip(self.values, measures, strict=True):
            kept.put(places, np.nan if values is None else values)
        self.counts[slots] = counts + 1

    def usual(self, measure: Measure, slot: int, least: int = 1) -> float:
        """The median of the positive values, or NaN if there are fewer than `least`."""
        positive = [value for value in self.values[measure, slot].tolist() if value > 0]
        return median(positive) if len(positive) >= least else math.nan
