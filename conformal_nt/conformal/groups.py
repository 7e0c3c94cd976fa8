"""Groupings: who shares a pool or a level. A group is fixed when the interval is issued."""

import math
from bisect import bisect, bisect_left, insort
from collections import deque
from typing import Any, Protocol

import numpy as np

from conformal_nt.arrays import Floats, Ints, known
from conformal_nt.conformal.implied import ImpliedReturns
from conformal_nt.conformal.sections import Forecast
from conformal_nt.errors import InputError, option
from conformal_nt.state import Stateful

MARKET_SPAN = 21
REGIME_MEMORY = 2520


class Grouping(Protocol):
    def assign(self, forecast: Forecast) -> int | Ints:
        """Each symbol's group, numbered from 0, or one number for them all."""

    def resolve(self, actual: Floats) -> None: ...


class Pooled(Stateful):
    def assign(self, forecast: Forecast) -> int | Ints:
        return 0

    def resolve(self, actual: Floats) -> None:
        """Nothing to learn."""


class BySymbol(Pooled):
    def assign(self, forecast: Forecast) -> Ints:
        return np.arange(len(forecast.prediction))


class ByGroup(Pooled):
    """The user's own groups, such as sectors."""

    def assign(self, forecast: Forecast) -> Ints:
        if forecast.groups is None:
            raise InputError(f"grouping by the user's groups needs them in every forecast: pass {option('groups')}")
        return forecast.groups.copy()


class ByRegime(Stateful):
    """The market's state, by its rank among the last ten years' states; `cuts` are the ranks between regimes.

    The state is the forecast's `regime` value, or else the equal-weight market's volatility over about a month.
    Without bars, the returns are recovered from labels. Volatility has a natural zero, so it can instead be cut at
    `multiples` of its long-run mean.
    """

    saved = ("implied", "variance", "long_run", "sessions", "past", "has_returns")

    def __init__(
        self, horizon: int, cuts: tuple[float, ...] = (1 / 3, 2 / 3), multiples: tuple[float, ...] = ()
    ) -> None:
        self.cuts, self.multiples = cuts, multiples
        self.implied = ImpliedReturns(horizon)
        self.variance = self.long_run = 0.0
        self.sessions = 0
        self.past: deque[float] = deque()
        self.ordered: list[float] = []
        self.has_returns = True

    def assign(self, forecast: Forecast) -> int:
        self.has_returns = forecast.returns is not None
        if forecast.regime is not None:
            return self._by_rank(forecast.regime)
        if forecast.returns is not None:
            self._observe(forecast.returns)
        if self.multiples:
            return bisect(self.multiples, math.sqrt(self.variance) / self.long_run if self.long_run else 1.0)
        return self._by_rank(self.variance if self.sessions else math.nan)

    def resolve(self, actual: Floats) -> None:
        if not self.has_returns:
            self._observe(self.implied.from_labels(actual))

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.ordered = sorted(self.past)

    def _observe(self, returns: Floats) -> None:
        seen = returns[known(returns)]
        if len(seen):
            self.sessions += 1
            market = float(np.add.reduce(seen)) / len(seen)
            self.variance += (market**2 - self.variance) / min(self.sessions, MARKET_SPAN)
            self.long_run += (math.sqrt(self.variance) - self.long_run) / min(self.sessions, REGIME_MEMORY)

    def _by_rank(self, state: float) -> int:
        if math.isnan(state):
            return bisect(self.cuts, 0.5)
        self.past.append(state)
        insort(self.ordered, state)
        if len(self.past) > REGIME_MEMORY:
            del self.ordered[bisect_left(self.ordered, self.past.popleft())]
        return bisect(self.cuts, (bisect_left(self.ordered, state) + bisect(self.ordered, state)) / 2 / len(self.past))
