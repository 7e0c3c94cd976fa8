"""Each symbol's daily volatility and drift, from returns or from labels alone."""

import numpy as np

from conformal_nt.arrays import Bools, Floats, grown, known
from conformal_nt.state import Stateful

# docs/methods.md gives the reason for each constant.
SPANS = np.array([[5.0], [21.0], [252.0]])
DOWNSIDE = 0.25
YOUNG = 21
FROZEN_RATIO = 0.01
TURBULENCE_CAP = 4.0
LEAST = 1e-10
RECALL = 0.8


class Volatility(Stateful):
    """The mean of a fast, a medium and a slow average of absolute returns, and of the slow one at the whole panel's
    present turbulence. A new or frozen symbol starts from the panel's typical value."""

    saved = ("averages", "age", "mean", "drift", "daily", "frozen", "turbulence", "typical")

    def __init__(self) -> None:
        self.averages = np.zeros((len(SPANS), 0))
        self.age = np.zeros(0)
        self.mean = np.zeros(0)
        self.drift = np.zeros(0)
        self.daily = np.zeros(0)
        self.frozen: Bools | None = None
        self.turbulence = 1.0
        self.typical = 0.0

    @property
    def ready(self) -> bool:
        return self.typical > 0

    def make_room(self, size: int) -> None:
        if size > len(self.age):
            self.averages, self.daily = grown(self.averages, size, 0.0), grown(self.daily, size, self.typical)
            self.age, self.mean, self.drift = (grown(part, size, 0.0) for part in (self.age, self.mean, self.drift))
            self.frozen = None if self.frozen is None else grown(self.frozen, size, False)

    def update(self, returns: Floats, mean_returns: Floats) -> None:
        self.make_room(len(returns))
        seen = known(returns)
        if not (count := int(np.count_nonzero(seen))):
            return
        if count < len(returns):
            returns = np.where(seen, returns, 0.0)
        self.age += seen
        rates = seen / np.minimum(SPANS, np.maximum(self.age, 1.0))  # a plain mean while the symbol is young
        self.averages += rates * (np.abs(returns) - DOWNSIDE * returns - self.averages)
        np.add(self.mean, rates[-1] * (mean_returns - self.mean), out=self.mean, where=seen)

        fast, medium, slow = self.averages[0], self.averages[1], self.averages[2]
        still = fast <= FROZEN_RATIO * slow + LEAST
        moving = seen
        self.frozen = None
        if np.count_nonzero(still):
            self.age[still], moving, self.frozen = 0, seen > still, still
            count = int(np.count_nonzero(moving))
        if count:
            self.turbulence = float(np.minimum(fast / (slow + 1e-300), TURBULENCE_CAP).dot(moving)) / count
        own = (fast + medium + (1 + self.turbulence) * slow) / 4
        self.typical = float(own.dot(moving)) / count if count else self.typical or LEAST
        if self.typical <= LEAST:  # if nothing has ever moved, frozen quotes are all there is to learn from
            self.frozen = None
        trust = np.minimum(self.age / YOUNG, 1)
        self.daily, self.drift = self.typical + trust * (own - self.typical), trust * self.mean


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
