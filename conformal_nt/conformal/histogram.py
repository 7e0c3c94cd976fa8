"""A long pool of scores in a fixed space."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from conformal_nt.arrays import Floats, Ints, clipped
from conformal_nt.conformal.score_limits import ScoreLimits
from conformal_nt.errors import InputError
from conformal_nt.state import Stateful

# Bins are even in asinh(4 x score): each is 0.5% wide, except near zero, and they reach to ±2,750.
SHARPNESS, REACH, BINS = 4.0, 10.0, 4000
_EDGES = np.sinh(np.linspace(-REACH, REACH, BINS + 1)) / SHARPNESS
_TOPS = np.append(_EDGES[1:], np.inf)  # past the last bin there is no bound
LONGEST_WAIT, SESSIONS_PER_WAIT = 10, 50
MOST_ANSWERS = 16


class Histogram(Stateful):
    """One pool for the whole panel, as the weight in each of a fixed set of bins. Scores should be of order 1.

    Old scores fade by `1 / memory` a session, so the pool settles at the weight of `memory` sessions; without a
    memory they never fade. A long pool hardly moves in a day, so new scores wait, for up to ten sessions, and are
    binned together. For the first `symmetric_for` sessions, each score counts half on each side of zero: a few
    overlapping labels show where the market went, and not how its tails differ.

    >>> histogram = Histogram()
    >>> histogram.add(np.arange(-9.0, 10.0))
    >>> histogram.thresholds(0.9).round(), histogram.central(0.8).least.round()
    (array([8.]), array([-8.]))
    """

    saved = ("weights", "waiting", "sessions")

    def __init__(self, memory: int | None = None, symmetric_for: int = 0) -> None:
        self.symmetric_for = symmetric_for
        self.memory = memory or np.inf
        self.weights = np.zeros(BINS)
        self.waiting: list[Floats] = []
        self.sessions = 0  # how many have been binned
        self._cumulative = np.zeros(BINS)
        self._answers: dict[Hashable, ScoreLimits] = {}

    def __len__(self) -> int:
        return 1

    def add(self, scores: Floats, groups: Ints | None = None) -> None:
        """Take in one session's scores, all finite."""
        self.waiting.append(scores)

    def seed(self, scores: Floats) -> None:
        """Take in a fixed calibration set."""
        self._bin([scores])

    def make_room(self, groups: int) -> None:
        if groups > 1:
            raise InputError("a histogram is one pool for the whole panel: with a grouping, leave out histogram=True")

    def thresholds(self, coverage: float | Floats) -> Floats:
        """As `Pools.thresholds`, but the top of the bin that holds each score."""
        return self._answer(coverage, two_sided=False).most

    def central(self, coverage: float | Floats) -> ScoreLimits:
        """The limits that leave half of the misses on each side, each at the outer edge of its bin."""
        return self._answer(coverage, two_sided=True)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._reweigh(self.weights)

    def _answer(self, coverage: float | Floats, two_sided: bool) -> ScoreLimits:
        if len(self.waiting) >= min(1 + min(self.sessions, self.memory) // SESSIONS_PER_WAIT, LONGEST_WAIT):
            self._bin(self.waiting)
            self.waiting = []
        question = two_sided, (coverage.shape, coverage.tobytes()) if isinstance(coverage, np.ndarray) else coverage
        if question not in self._answers:
            if len(self._answers) >= MOST_ANSWERS:  # a level control may ask something new every session
                self._answers.clear()
            self._answers[question] = self._limits(np.atleast_1d(coverage), two_sided)
        return self._answers[question]

    def _limits(self, coverage: Floats, two_sided: bool) -> ScoreLimits:
        total = float(self._cumulative[-1])
        rank = (total + 1) * ((1 + coverage) / 2 if two_sided else coverage) - 1e-9
        rank = np.maximum(rank, 1e-9)
        most = _TOPS.take(self._cumulative.searchsorted(rank))
        if not two_sided:
            return ScoreLimits(most)
        bottoms = _EDGES.take(self._cumulative.searchsorted(total - rank, "right"))
        return ScoreLimits(most, np.where(rank > total, -np.inf, bottoms))

    def _bin(self, sessions: list[Floats]) -> None:
        places = (np.arcsinh(SHARPNESS * np.concatenate(sessions)) + REACH) * (BINS / (2 * REACH))
        bins = clipped(places, 0, BINS - 1).astype(np.int64)
        kept = (1 - 1 / self.memory) ** len(sessions)
        self.sessions += len(sessions)
        weights = kept * self.weights + np.bincount(bins, minlength=BINS)
        self._reweigh((weights + weights[::-1]) / 2 if self.sessions <= self.symmetric_for else weights)

    def _reweigh(self, weights: Floats) -> None:
        self.weights, self._cumulative = weights, weights.cumsum()
        self._answers.clear()
