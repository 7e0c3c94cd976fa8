"""How a book's order becomes the engine's, and the engine's fill the book's."""

from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from nautilus_trader.model import OrderFilled, OrderSide

from conformal_nt.trading.orders import Order


class Execution(NamedTuple):
    quantity: Decimal
    """Signed, like the order's."""
    price: float
    fee: float


class Gateway(Protocol):
    def engine_orders(self, order: Order, factory: Any) -> list[Any]:
        """What to submit, in turn. The fills of the last are those of `order`."""

    def execution(self, order: Order, event: OrderFilled) -> Execution: ...


def side_of(quantity: Decimal) -> OrderSide:
    return OrderSide.BUY if quantity > 0 else OrderSide.SELL
