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
        scores, ordered, level = self.scores, self.ordered, self.level
        rate, step = 1 - level, STEP / math.sqrt(level * (1 - level))
        bounds, shortfalls, counts = [], [], []
        for loss in losses:
            stretch, count = math.exp(self.correction), len(ordered)
            tail = ordered[max(math.ceil((count + 1) * level - 1e-9), 1) - 1 :] or [math.nan]
            bounds.append(tail[0] * stretch)
            shortfalls.append(sum(tail) / len(tail) * stretch)
            counts.append(count)
            # Only now, so that the loss of one session first affects the bound of the next.
            if math.isfinite(loss):
                scores.append(loss / self.stretch)
                insort(ordered, scores[-1])
                if count == WINDOW:
                    del ordered[bisect_left(ordered, scores.popleft())]
                if not math.isnan(self.bound):
                    self.correction = min(max(self.correction + step * ((loss > self.bound) - rate), -LIMIT), LIMIT)
            self.bound, self.stretch = bounds[-1], stretch
        return bounds, shortfalls, counts

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved} | {"scores": np.array(self.scores, np.float64)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state | {"scores": []})
        self.scores = deque(state["scores"].tolist())
        self.ordered = sorted(self.scores)
