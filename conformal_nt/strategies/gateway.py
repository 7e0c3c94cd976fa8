"""How a book's order becomes the engine's, and the engine's fill the book's."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from nautilus_trader.model import OrderFilled, OrderSide, Quantity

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


class DirectGateway:
    """To the instruments of the user's own engine, which are given by symbol."""

    def __init__(self, instruments: Mapping[str, Any]) -> None:
        self.instruments = instruments

    def engine_orders(self, order: Order, factory: Any) -> list[Any]:
        instrument = self.instruments[order.symbol]
        size = Quantity.from_decimal_dp(abs(order.quantity), instrument.size_precision)
        return [factory.market(instrument.id, side_of(order.quantity), size)]

    def execution(self, order: Order, event: OrderFilled) -> Execution:
        fee = event.commission.as_double() if event.commission else 0.0
        return Execution(event.last_qty.as_decimal().copy_sign(order.quantity), event.last_px.as_double(), fee)


def side_of(quantity: Decimal) -> OrderSide:
    return OrderSide.BUY if quantity > 0 else OrderSide.SELL
