"""The sizing rules. A new one is a small class and a line in `SIZERS`."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from conformal_nt.arrays import Floats
from conformal_nt.conformal import preset
from conformal_nt.conformal.pools import Pools
from conformal_nt.sizing.basket import Basket
from conformal_nt.state import Stateful


class Sizer(Protocol):
    def weights(self, basket: Basket) -> Floats:
        """One weight per symbol, none negative. A sum above 1 is scaled down; a sum below 1 leaves cash."""


@runtime_checkable
class LearningSizer(Sizer, Protocol):
    """A sizer with a memory. It is asked every session, even when the basket is empty."""

    def resolve(self, actual: Floats) -> None:
        """The universe's labels for the session `horizon` before today, after today's weights were given.

        Those of that session's shorts are turned over, unless the sizer has `learns_from_positions = False`.
        """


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
    learns_from_positions = False

    def __init__(self, horizon: int, coverage: float) -> None:
        self.calibrator = preset("adaptive", horizon, coverage, curve=False)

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


def allocator(choice: Any) -> Sizer:
    """A skfolio optimiser, or the name of one, as a sizer."""
    from conformal_nt.sizing.allocators import SkfolioSizer  # skfolio takes a second to import

    return SkfolioSizer(choice)


# Each is built from the horizon and the coverage. `risk-budget` is then scaled as a whole book.
SIZERS: dict[str, Callable[[int, float], Sizer]] = {
    "equal": lambda *_: Equal(),
    "inverse-width": lambda *_: InverseWidth(),
    "score": lambda *_: ByForecast(),
    "inverse-vol": lambda *_: InverseVolatility(),
    "relative-width": lambda *_: RelativeWidth(),
    "inverse-scale": InverseScale,
    "risk-budget": lambda *_: InverseWidth(),
    "hrp": lambda *_: allocator("hrp"),
    "risk-parity": lambda *_: allocator("risk-parity"),
}
