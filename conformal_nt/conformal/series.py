"""The calibrator for a few series, such as books' losses, each with its own pool and one score a session."""

import math
from bisect import bisect_left, insort
from collections import deque
from typing import Any

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.conformal.calibrator import Calibrator
from conformal_nt.conformal.groups import BySymbol
from conformal_nt.conformal.levels import Level
from conformal_nt.conformal.scores import Band
from conformal_nt.conformal.sections import Bounds, Forecast
from conformal_nt.state import Stateful


class SeriesPools(Stateful):
    """Each series' last `window` scores, in a sorted list: for so few at a time, several times as fast as `Pools`.

    >>> pools = SeriesPools(series=1, window=19)
    >>> for score in range(-5, 20):
    ...     pools.add(np.array([score]))
    >>> pools.thresholds(0.9), pools.tail_means(np.array([0.9]))
    (array([18.]), array([18.5]))
    """

    def __init__(self, series: int, window: int) -> None:
        self.window = window
        self.by_age: list[deque[float]] = [deque() for _ in range(series)]
        self.ordered: list[list[float]] = [[] for _ in range(series)]

    def __len__(self) -> int:
        return len(self.ordered)

    def make_room(self, groups: int) -> None:
        """The series are fixed."""

    def seed(self, scores: Floats) -> None:
        self.add(scores)

    def add(self, scores: Floats, groups: Ints | None = None) -> None:
        for score, group in zip(scores.tolist(), [0] * len(scores) if groups is None else groups.tolist(), strict=True):
            by_age, ordered = self.by_age[group], self.ordered[group]
            by_age.append(score)
            insort(ordered, score)
            if len(by_age) > self.window:
                del ordered[bisect_left(ordered, by_age.popleft())]

    def thresholds(self, coverage: float | Floats) -> Floats:
        """Each pool's score of rank `ceil((n + 1) coverage)`, which is infinite above rank `n`."""
        return np.array([tail[0] for tail in self._tails(coverage)], np.float64)

    def tail_means(self, coverage: Floats) -> Floats:
        """Each pool's mean of the scores from its threshold up."""
        return np.array([sum(tail) / len(tail) for tail in self._tails(coverage)])

    def get_state(self) -> dict[str, Any]:
        return {"scores": [np.array(scores, np.float64) for scores in self.by_age]}

    def set_state(self, state: dict[str, Any]) -> None:
        self.by_age = [deque(scores.tolist()) for scores in state["scores"]]
        self.ordered = [sorted(scores) for scores in self.by_age]

    def _tails(self, coverage: float | Floats) -> list[list[float]]:
        levels = coverage.tolist() if isinstance(coverage, np.ndarray) else [coverage] * len(self)
        return [
            ordered[max(math.ceil((len(ordered) + 1) * level - 1e-9), 1) - 1 :] or [math.inf]
            for ordered, level in zip(self.ordered, levels, strict=True)
        ]


class SeriesCalibrator(Calibrator):
    """An upper bound on each series' next value, which is expected to be about zero."""

    def __init__(self, series: int, level: Level, window: int) -> None:
        super().__init__(1, grouping=BySymbol(), level=level, window=window, tail="upper", curve=False)
        self.pools = self.series_pools = SeriesPools(series, window)

    def _width(self, forecast: Forecast, band: Band, unit: Floats, main: Bounds, groups: int | Ints) -> Floats:
        return 2 * main.upper  # nothing is sized by it, so it needs no floor
