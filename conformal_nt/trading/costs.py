"""What a trade costs."""

from dataclasses import dataclass
from typing import Self

from conformal_nt.settings.run import Settings


@dataclass(frozen=True, slots=True)
class Costs:
    """A commission on value and on units, with a minimum, and half the spread.

    >>> Costs(rate=5e-4, per_unit=0.005, minimum=1.0).fee(quantity=100, price=100.0, quoted=100.0)
    5.5
    """

    rate: float = 0.0
    per_unit: float = 0.0
    minimum: float = 0.0
    half_spread: float = 0.0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.cost_bps / 1e4, settings.cost_per_unit, settings.min_fee, settings.half_spread_bps / 1e4)

    def fee(self, quantity: float, price: float, quoted: float, multiplier: float = 0.0) -> float:
        """A future, which has a `multiplier`, is valued at its quoted price. A stock's units are its quoted shares."""
        value = quantity * (multiplier * abs(quoted) if multiplier else price)
        units = quantity if multiplier else value / quoted
        return round(max(self.rate * value + self.per_unit * units, self.minimum) + self.half_spread * value, 2)
