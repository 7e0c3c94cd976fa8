"""Target weights, with what a broker's book needs to follow them."""

from dataclasses import dataclass
from decimal import Decimal

from conformal_nt.trading.instruments import Instruments, in_steps
from conformal_nt.trading.ledger import FLAT


@dataclass(frozen=True)
class Decision:
    day: int | None
    """None before the first rebalance."""
    session: int
    """The account's newest."""
    weights: dict[str, float]
    closes: dict[str, float]
    """The last quoted close of every symbol that the account knows."""
    equity: float
    band: float
    """The share of equity within which a position is left as it is."""
    instruments: Instruments
    stale: str | None
    """Why it must not be traded, if it must not."""

    def quantity(self, symbol: str, equity: float, notional: float, step: Decimal, held: Decimal) -> Decimal:
        """What a book of `equity` should hold, where one unit gives an exposure of `notional`."""
        if not (weight := self.weights.get(symbol)):
            return FLAT
        if not notional or (held and abs(weight * equity - float(held) * notional) < self.band * equity):
            return held
        return in_steps(weight * equity / notional, step)
