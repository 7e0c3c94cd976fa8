"""What is traded, and in what sizes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from conformal_nt.market.quotes import Quote

WHOLE = Decimal(1)
COARSEST_STEP = 0.02  # of an equal-weight position


@dataclass(frozen=True, slots=True)
class Instrument:
    """The terms on which one symbol trades.

    Args:
        multiplier: What one unit earns when its price rises by 1.
        size_step: Quantities are multiples of it. None leaves the choice to `step`.
        min_quantity, min_notional: The smallest order, in units and in money. An order that closes a position is always
            allowed.
        increment, max_quantity, max_notional: A real venue's finest quantity, and its largest order in units and in
            money.
        settles_daily: A future costs nothing to open, and pays its gains at each close. Anything else is paid for in
            full.
        shortable, borrow_rate: Whether it can be sold short, and the yearly fee on the value that is.
    """

    multiplier: float = 1.0
    size_step: Decimal | None = None
    min_quantity: Decimal = Decimal(0)
    min_notional: float = 0.0
    increment: Decimal | None = None
    max_quantity: float = math.inf
    max_notional: float = math.inf
    settles_daily: bool = False
    shortable: bool = True
    borrow_rate: float = 0.0

    def notional(self, quote: Quote) -> float:
        """The exposure that one unit gives. A future's own price is back-adjusted, so the screen's price says."""
        return self.multiplier * (abs(quote.quoted) if self.settles_daily else quote.price)

    def step(self, notional: float, equal_position: float) -> Decimal:
        """The given step; or one unit, unless that is too coarse for a position of this size.

        >>> Instrument().step(60_000, equal_position=10_000)
        Decimal('0.001')
        """
        if self.size_step is not None:
            return self.size_step
        coarsest = COARSEST_STEP * equal_position
        if notional <= coarsest or coarsest <= 0:
            return WHOLE
        return WHOLE.scaleb(math.floor(math.log10(coarsest / notional)))


class Instruments(dict[str, Instrument]):
    """Each symbol's terms. A symbol that is not listed has the `usual` ones."""

    def __init__(self, usual: Instrument, listed: Mapping[str, Instrument]) -> None:
        super().__init__(listed)
        self.usual = usual

    def __missing__(self, symbol: str) -> Instrument:
        self[symbol] = self.usual  # every order looks its symbol up many times
        return self.usual


def in_steps(units: float, step: Decimal, slack: float = 1e-9) -> Decimal:
    """`units`, rounded towards zero to a multiple of `step`. `slack` forgives a float that falls just short.

    >>> in_steps(-0.29999999999999, Decimal("0.1"))
    Decimal('-0.3')
    """
    steps = units if step is WHOLE else units / float(step)
    return int(steps + math.copysign(slack, steps)) * step
