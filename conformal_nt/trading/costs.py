"""What a trade costs."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Costs:
    """A commission on value and on units, with a minimum, and half the spread.

    >>> Costs(rate=5e-4, per_unit=0.005, minimum=1.0).fee(units=100, value=10_000)
    5.5
    """

    rate: float = 0.0
    per_unit: float = 0.0
    minimum: float = 0.0
    half_spread: float = 0.0

    def fee(self, units: float, value: float) -> float:
        """For an order of this size, rounded to the cent."""
        commission = max(self.rate * value + self.per_unit * units, self.minimum)
        return round(commission + self.half_spread * value, 2)
