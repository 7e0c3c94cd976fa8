"""One book's scores at one level, and the feedback from its breaches."""

import math
from bisect import bisect_left, insort
from collections import deque
from typing import Any

import numpy as np

from conformal_nt.state import Stateful

# docs/risk.md gives the reason for each constant.
WINDOW = 1260
STEP, LIMIT = 0.005, 0.5


class ScoredLosses(Stateful):
    """A conformal bound on the next loss, in units of the book's scale, with a correction on its logarithm.

    >>> scored = ScoredLosses(0.9)
    >>> bounds, shortfalls, counts = scored.advance([math.nan, *range(1, 11)])
    >>> bounds[-2:], counts[-1]
    ([nan, 9.0], 9)
    """

    saved = ("scores", "correction", "bound", "stretch")

    def __init__(self, level: float) -> None:
        self.level = level
        self.scores: deque[float] = deque()
        self.ordered: list[float] = []
        self.correction = 0.0
        self.bound, self.stretch = math.nan, 1.0  # as last issued

    def advance(self, losses: list[float]) -> tuple[list[float], list[float], list[int]]:
        """Take in each session's loss over the scale of the close before, NaN if it has none.

        Gives each close's bound and shortfall, which are NaN while there are too few scores, and the number of scores.
        """
        scores, ordered, level, correction = self.scores, self.ordered, self.level, self.correction
        rate, step = 1 - level, STEP / math.sqrt(level * (1 - level))
        bounds, shortfalls, counts = [], [], []
        threshold, tail_mean = self._tail()
        for loss in losses:
            stretch = math.exp(correction)
            bounds.append(threshold * stretch)
            shortfalls.append(tail_mean * stretch)
            counts.append(len(ordered))
            # Only now, so that the loss of one session first affects the bound of the next.
            if math.isfinite(loss):
                score, expired = loss / self.stretch, math.inf
                scores.append(score)
                insort(ordered, score)
                if len(scores) > WINDOW:
                    expired = scores.popleft()
                    del ordered[bisect_left(ordered, expired)]
                if not (score < threshold and expired < threshold):  # most leave a full pool's tail as it is
                    threshold, tail_mean = self._tail()
                if not math.isnan(self.bound):
                    correction += step * ((loss > self.bound) - rate)
                    correction = correction if -LIMIT < correction < LIMIT else math.copysign(LIMIT, correction)
            self.bound, self.stretch = bounds[-1], stretch
        self.correction = correction
        return bounds, shortfalls, counts

    def _tail(self) -> tuple[float, float]:
        """The score of rank `ceil((n + 1) level)`, and the mean of those from it up."""
        tail = self.ordered[max(math.ceil((len(self.ordered) + 1) * self.level - 1e-9), 1) - 1 :] or [math.nan]
        return tail[0], sum(tail) / len(tail)

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved} | {"scores": np.array(self.scores, np.float64)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state | {"scores": []})
        self.scores = deque(state["scores"].tolist())
        self.ordered = sorted(self.scores)
