"""The engine's sides and fills, in a book's terms."""

from decimal import Decimal
from typing import NamedTuple

from nautilus_trader.model import OrderSide


class Execution(NamedTuple):
    quantity: Decimal
    """Signed, like the order's."""
    price: float
    fee: float


def side_of(quantity: Decimal) -> OrderSide:
    return OrderSide.BUY if quantity > 0 else OrderSide.SELL
