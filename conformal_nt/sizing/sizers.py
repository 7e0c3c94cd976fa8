"""The sizing rules. A new one is a small class and a line in `SIZERS`."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.conformal import Aci, Calibrator, Forecast, QuantileScore, preset
from conformal_nt.conformal.pools import Pools
from conformal_nt.sizing.basket import Basket
from conformal_nt.sizing.constraints import constrained
from conformal_nt.state import Stateful


class Sizer(Protocol):
    def weights(self, basket: Basket) -> Floats:
        """One weight per symbol, none negative. A sum above 1 is scaled down; a sum below 1 leaves cash."""


@runtime_checkable
class LearningSizer(Sizer, Protocol):
    """A sizer with a memory. It is asked every session, even when the basket is empty."""

    def resolve(self, actual: Floats) -> None:
        """The universe's labels for the session `horizon` before today, after today's weights were given."""


def inverse(risk: Floats) -> Floats:
    safety = np.reciprocal(risk)
    return safety / sum(safety.tolist())


class Equal:
    def weights(self, basket: Basket) -> Floats:
        return np.full(len(basket), 1 / len(basket))


class InverseWidth:
    def weights(self, basket: Basket) -> Floats:
        return inverse(basket.width)


class ByForecast:
    def weights(self, basket: Basket) -> Floats:
        prediction = basket.prediction
        return prediction / sum(prediction.tolist())


class InverseVolatility:
    def weights(self, basket: Basket) -> Floats:
        return inverse(basket.volatility)


class InverseScale(Stateful):
    """Inverse to the default calibrator's scale before calibration: the control for what calibration adds."""

    saved = ("calibrator",)

    def __init__(self, horizon: int, coverage: float) -> None:
        self.calibrator = preset("adaptive", horizon, coverage)

    def weights(self, basket: Basket) -> Floats:
        return inverse(basket.risk(self.calibrator.issue(basket.forecast).scale.take(basket.slots)))

    def resolve(self, actual: Floats) -> None:
        self.calibrator.resolve(actual)


class RelativeWidth(Stateful):
    """`min(3, m / width) / basket size`, with `m` the median of all widths so far: less exposure when all widen."""

    saved = ("widths",)

    def __init__(self) -> None:
        self.widths = Pools()

    def weights(self, basket: Basket) -> Floats:
        issued = basket.intervals.width
        self.widths.add(issued[np.isfinite(issued)])
        count = int(self.widths.counts[0])
        middle = [self.widths.thresholds(rank / (count + 1))[0] for rank in ((count + 1) // 2, count // 2 + 1)]
        weights: Floats = np.minimum(3.0, np.mean(middle) / basket.width) / len(basket)
        return weights

    def resolve(self, actual: Floats) -> None:
        """Widths are known when they are issued, so there is nothing to wait for."""


class RiskBudget(Stateful):
    """Inverse-width weights, scaled so that a loss beyond `budget` happens at most at `breach_rate`.

    The portfolio is one more series for a calibrator: its score is its loss over its weighted width, on one side.
    """

    saved = ("calibrator", "pending")

    def __init__(self, horizon: int, budget: float, breach_rate: float, max_leverage: float) -> None:
        self.budget, self.max_leverage = budget, max_leverage
        level = Aci(gamma=0.2 * breach_rate / horizon)
        self.calibrator = Calibrator(horizon, 1 - breach_rate, score=QuantileScore(), level=level)
        self.pending: deque[tuple[Ints, Floats, float]] = deque()

    def weights(self, basket: Basket) -> Floats:
        width = basket.width
        weights = constrained(inverse(width), basket.max_weight)
        scale = float(weights @ width)
        self.pending.append((basket.slots, weights, scale))
        centre = np.array([0.0 if len(basket) else np.nan])
        bound = -scale * float(
            self.calibrator.issue(Forecast(centre, q_lower=centre, q_upper=centre + np.inf)).lower[0]
        )
        return weights * (self.budget / bound if bound > self.budget / self.max_leverage else self.max_leverage)

    def resolve(self, actual: Floats) -> None:
        slots, weights, scale = self.pending.popleft()
        self.calibrator.resolve(np.array([weights @ actual.take(slots) / scale if scale else np.nan]))


def allocator(choice: Any) -> Sizer:
    """A skfolio optimiser, or the name of one, as a sizer."""
    from conformal_nt.sizing.allocators import SkfolioSizer  # skfolio takes a second to import

    return SkfolioSizer(choice)


class SizerParameters(NamedTuple):
    """What a built-in sizer may be built from."""

    horizon: int
    coverage: float
    loss_budget: float
    breach_rate: float
    max_leverage: float


SIZERS: dict[str, Callable[[SizerParameters], Sizer]] = {
    "equal": lambda _: Equal(),
    "inverse-width": lambda _: InverseWidth(),
    "score": lambda _: ByForecast(),
    "inverse-vol": lambda _: InverseVolatility(),
    "relative-width": lambda _: RelativeWidth(),
    "inverse-scale": lambda given: InverseScale(given.horizon, given.coverage),
    "risk-budget": lambda given: RiskBudget(given.horizon, given.loss_budget, given.breach_rate, given.max_leverage),
    "hrp": lambda _: allocator("hrp"),
    "risk-parity": lambda _: allocator("risk-parity"),
}
