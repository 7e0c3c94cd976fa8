"""What a calibrator is told at a session, and what it answers. Arrays have one slot per symbol."""

from typing import NamedTuple

from conformal_nt.arrays import Floats, Ints
from conformal_nt.state import record


@record("forecast")
class Forecast(NamedTuple):
    """Everything here is known at the session's close."""

    prediction: Floats
    returns: Floats | None = None
    """Today's returns, NaN where there is no bar; None at every session when there are no bars at all."""
    q_lower: Floats | None = None
    q_upper: Floats | None = None
    regime: float | None = None
    """A series such as VIX, NaN before it starts. Without one, regimes come from the market's volatility."""
    groups: Ints | None = None
    fold: int = 0
    true_range: Floats | None = None
    """Today's range, the gap from the last close included, as a share of that close; NaN without a high and a low."""
    floored: bool = False
    """Whether no return can fall below -100%, as with anything but futures."""


class Bounds(NamedTuple):
    """The two ends of each symbol's interval."""

    lower: Floats
    upper: Floats


class Intervals(NamedTuple):
    """Bounds are NaN without a prediction, and infinite while there are too few scores."""

    lower: Floats
    upper: Floats
    width: Floats
    """`upper - lower`. With one tail it is twice the distance from the centre to the bound, and always positive."""
    scale: Floats
    """The unit of the score, before calibration."""
    miss_rate: float | Floats
    """The level at which the pool was read."""
    stretch: float | Floats
    """The level control's factor on the width."""
    crossed: int = 0
    """How many pairs of bounds were in the wrong order, and repaired."""
    levels: dict[float, Bounds] = {}  # noqa: RUF012  (a tuple's default, which nothing writes to)
    """The bounds at each extra level, nested with each other and with the main interval."""
