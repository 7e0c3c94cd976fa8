"""Target weights, with what a broker's book needs to follow them."""

from dataclasses import dataclass

from conformal_nt.trading.instruments import Instruments
from conformal_nt.trading.plan import TradingRules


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
    rules: TradingRules
    instruments: Instruments
    stale: str | None
    """Why it must not be traded, if it must not."""
