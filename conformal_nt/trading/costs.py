"""What a trade costs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Costs:
    """A commission on value and on units, with a minimum; half the spread; and market impact.

    >>> Costs(rate=5e-4, per_unit=0.005, minimum=1.0).fee(units=100, value=10_000)
    5.5
    """

    rate: float = 0.0
    per_unit: float = 0.0
    minimum: float = 0.0
    half_spread: float = 0.0
    impact: float = 0.0

    def fee(self, units: float, value: float, pressure: float = 0.0) -> float:
        """For an order of this size, rounded to the cent.

        `pressure` is daily volatility times the root of the order's share of the usual volume.
        """
        commission = max(self.rate * value + self.per_unit * units, self.minimum)
        return round(commission + (self.half_spread + self.impact * pressure) * value, 2)
