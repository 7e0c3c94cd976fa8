"""Orders for a venue that must fill every one at once, as those of our own simulations do."""

from decimal import Decimal
from typing import Any, NamedTuple

from nautilus_trader.model import ClientOrderId, OrderFilled

from conformal_nt.errors import RunError
from conformal_nt.pipeline.trader import Closing, Opening, Trader
from conformal_nt.strategies.failures import GuardedStrategy, guarded
from conformal_nt.strategies.gateway import Gateway
from conformal_nt.trading.orders import Order


class Working(NamedTuple):
    order: Order
    left: Decimal


class ExecutingStrategy(GuardedStrategy):
    """Sends each of the trader's batches once the one before has filled. A subclass gives the trader its events."""

    trader: Trader
    gateway: Gateway

    def on_reset(self) -> None:
        super().on_reset()
        self._working: dict[ClientOrderId, Working] = {}
        self._submitting = False

    @property
    def idle(self) -> bool:
        """Whether every order that it has decided on so far has been sent and filled."""
        return not self._working and (not hasattr(self, "trader") or self.trader.idle)

    def on_idle(self) -> None:
        """Called when it has become idle, or has failed."""

    def fail(self, error: BaseException) -> None:
        super().fail(error)
        self.on_idle()

    def raise_if_failed(self) -> None:
        super().raise_if_failed()
        for order, _ in self._working.values():
            raise RunError(f"the venue never filled the order for {order.quantity:+f} {order.symbol}")

    def take(self, event: Opening | Closing) -> None:
        self.trader.take(event)
        self._advance()

    @guarded
    def on_order_filled(self, event: OrderFilled) -> None:
        if (working := self._working.pop(event.client_order_id, None)) is None:
            return
        order = working.order
        quantity, price, fee = self.gateway.execution(order, event)
        self.trader.fill(order, quantity, price, fee)
        if quantity != working.left:
            self._working[event.client_order_id] = Working(order, working.left - quantity)
        elif not self._working:
            self._advance()

    @guarded
    def on_order_denied(self, event: Any) -> None:
        if working := self._working.get(event.client_order_id):
            reason = getattr(event, "reason", None) or type(event).__name__
            raise RunError(f"the order for {working.order.quantity:+f} {working.order.symbol} did not fill: {reason}")

    on_order_rejected = on_order_canceled = on_order_expired = on_order_denied

    def _advance(self) -> None:
        if self._submitting:  # a venue may fill inside submit_order
            return
        self._submitting = True
        try:
            while not self._working and self.failure is None and (orders := self.trader.next_orders()):
                self._submit(orders)
        finally:
            self._submitting = False
        if not self._working:
            self.on_idle()

    def _submit(self, orders: list[Order]) -> None:
        factory = self.order_factory
        for order in orders:
            engine_orders = self.gateway.engine_orders(order, factory)
            self._working[engine_orders[-1].client_order_id] = Working(order, order.quantity)
            for engine_order in engine_orders:
                self.submit_order(engine_order)
