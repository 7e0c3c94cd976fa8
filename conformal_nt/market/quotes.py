"""What the market offers a book: prices to trade at, and what becomes of a unit overnight."""

import math
from typing import NamedTuple

from conformal_nt.state import record


@record("quote")
class Quote(NamedTuple):
    """A price at which a symbol can trade now."""

    price: float
    """As quoted, or back-adjusted for a future."""
    quoted: float
    """The price on the screen, which differs from `price` only for a future."""
    volume: float = math.inf
    """The most that can trade."""
    slippage: float = 0.0
    """How far from `price` the venue may fill."""
    locked: int = 0
    """1 if nobody is selling, as at a daily limit, and -1 if nobody is buying."""


@record("corporate action")
class CorporateAction(NamedTuple):
    """What becomes of one unit that was held overnight."""

    previous_close: float
    split: float = 1.0
    """New units for each old one."""
    dividend: float = 0.0
    """Cash for each old unit."""

    @property
    def price_after(self) -> float:
        """The previous close, as it would be quoted after the action."""
        return (self.previous_close - self.dividend) / self.split
