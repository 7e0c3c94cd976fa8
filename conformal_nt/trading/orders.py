"""What passes between a book and the market. Quantities are signed, and exact decimals."""

from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from conformal_nt.market.quotes import Quote
from conformal_nt.state import record


class Reason(StrEnum):
    REBALANCE = "rebalance"
    MARGIN = "margin"
    DELISTING = "delisting"
    ROLL = "roll"
    VENUE = "venue"
    """A fill that nobody asked for."""
    RECONCILED = "reconciled"


@record("order")
class Order(NamedTuple):
    sizer: str
    symbol: str
    quantity: Decimal
    quote: Quote
    fee: float
    """What the run's own costs come to. Another venue may charge something else."""
    reason: Reason = Reason.REBALANCE


@record("posting")
class Posting(NamedTuple):
    """A change to a ledger that is not a trade: a `split`, a `dividend`, a `borrow` fee or the end of a `halt`."""

    symbol: str
    kind: str
    quantity: Decimal
    cash: float
