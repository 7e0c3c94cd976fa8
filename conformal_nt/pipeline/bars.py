"""What the core is told of one date."""

from typing import NamedTuple

from conformal_nt.arrays import Bools, Floats
from conformal_nt.state import record


@record("bars")
class Bars(NamedTuple):
    """The bars of `day`, which counts days from 1970. Arrays follow `symbols`, with NaN for what is unknown.

    Prices are as quoted. A column that the data does not have is None, as `close` is in a study without bars.
    """

    day: int
    symbols: list[str]
    close: Floats | None = None
    open: Floats | None = None
    high: Floats | None = None
    low: Floats | None = None
    volume: Floats | None = None
    adj_close: Floats | None = None
    """Its changes are a stock's total returns. Its level means nothing."""
    backadj_close: Floats | None = None
    """The price at which a future trades. Futures always have it, and nothing else does."""
    split: Floats | None = None
    """New units for each old one, where the data states it."""
    dividend: Floats | None = None
    delisting_return: Floats | None = None
    rolled: Bools | None = None
    """Whether a future's front contract changed today."""
