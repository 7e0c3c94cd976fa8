"""Level control: feedback from resolved misses to the next intervals."""

from collections import deque
from typing import Protocol, runtime_checkable

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, clipped, grown
from conformal_nt.conformal.groups import ByRegime
from conformal_nt.conformal.sections import Forecast
from conformal_nt.state import Stateful

LEAST_MISS_RATE = 0.001

# docs/intervals.md gives the reason for each constant.
SYMBOL_STEP, SYMBOL_LIMIT = 0.035, 1.0
PANEL_STEP, PANEL_LIMIT, PANEL_LEAK = 0.045, 0.4, 0.0005
REGIME_STEP, REGIME_LIMIT = 0.01, 0.3
REGIME_CUTS, REGIME_MULTIPLES = (1 / 3, 2 / 3, 0.9), (0.75, 1.0, 1.5)


class Level(Protocol):
    """`target` is the miss rate that the user asked for."""

    def issue(self, forecast: Forecast, pools: int, target: float) -> tuple[float | Floats, float | Floats]:
        """The miss rate at which to read each pool, and a factor on each symbol's width."""

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        """Learn from the oldest session issued. `missed`, `bounded` and `groups` describe the labels at `slots`."""


@runtime_checkable
class ProbingLevel(Level, Protocol):
    """A level control that also learns from the intervals that it might have issued."""

    def probes(self) -> Floats:
        """Called after `issue`: a table of other miss rates, with a column for each pool."""

    def judge(self, missed: Bools, groups: Ints, target: float) -> None:
        """Called before `resolve`: for each row of the oldest session's table, which labels it would have missed."""


class Fixed(Stateful):
    """No feedback: the pools are always read at the target."""

    def issue(self, forecast: Forecast, pools: int, target: float) -> tuple[float, float]:
        return target, 1.0

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        """Nothing to learn."""


class Aci(Stateful):
    """One miss rate per pool, moved once a session by `gamma x (target - missed share)`.

    Gibbs and Candès (2021), Adaptive Conformal Inference Under Distribution Shift.
    """

    saved = ("miss_rates",)

    def __init__(self, gamma: float = 0.01) -> None:
        self.gamma = gamma
        self.miss_rates = np.zeros(0)

    def issue(self, forecast: Forecast, pools: int, target: float) -> tuple[Floats, float]:
        self.miss_rates = grown(self.miss_rates, pools, target)
        return self.miss_rates, 1.0

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        pools = len(self.miss_rates)
        labels, misses = np.bincount(groups, minlength=pools), np.bincount(groups, missed, pools)
        moved = self.miss_rates + self.gamma * (target * (labels > 0) - misses / np.maximum(labels, 1))
        self.miss_rates = clipped(moved, LEAST_MISS_RATE, 1 - LEAST_MISS_RATE)


class Tracking(Stateful):
    """Quantile tracking on the log of the width, with a correction for the panel, each regime and each symbol.

    The panel answers quickly for the session's missed share, and the market's regime slowly. A symbol answers for
    how it differs from that share, so one crash is not counted twice. Steps shrink with the root of the labels'
    overlap, which is also their delay.

    Args:
        horizon: The sessions that a label spans.

    Angelopoulos, Candès and Tibshirani (2023), Conformal PID Control for Time Series Prediction.
    """

    saved = ("regimes", "panel", "by_symbol", "by_regime", "pending", "gap")
    saved_as = "tracking"

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.regimes = ByRegime(horizon, REGIME_CUTS, REGIME_MULTIPLES)
        self.panel = 0.0
        self.by_symbol = np.zeros(0)
        self.by_regime = [0.0] * (len(REGIME_CUTS) + 1)
        self.pending: deque[int] = deque()
        self.gap = 0

    def issue(self, forecast: Forecast, pools: int, target: float) -> tuple[float, Floats]:
        self.by_symbol = grown(self.by_symbol, len(forecast.prediction), 0.0)
        regime = self.regimes.assign(forecast)
        self.pending.append(regime)
        return target, np.exp(self.by_symbol + (self.panel + self.by_regime[regime]))

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        regime = self.pending.popleft()
        self.regimes.resolve(actual)
        self.gap += 1
        count = int(np.count_nonzero(bounded))
        if not count:
            return
        if count < len(slots):
            slots, missed = slots[bounded], missed[bounded]
        pace = max(self.horizon / self.gap, 1) ** -0.5
        self.gap = 0
        share = int(np.count_nonzero(missed)) / count
        moved = self.by_symbol.take(slots) + SYMBOL_STEP * pace * (missed - share)
        self.by_symbol[slots] = clipped(moved, -SYMBOL_LIMIT, SYMBOL_LIMIT)
        excess = pace * (share - target)
        self.panel = _within((1 - PANEL_LEAK) * self.panel + PANEL_STEP * excess, PANEL_LIMIT)
        self.by_regime[regime] = _within(self.by_regime[regime] + REGIME_STEP * excess, REGIME_LIMIT)


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
