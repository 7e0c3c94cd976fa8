"""The strategy as our own simulations run it: every sizer at once, each on a venue that fills every order."""

from collections.abc import Callable
from typing import Any

from nautilus_trader.model import ClientOrderId, OrderFilled
from nautilus_trader.trading import StrategyConfig

from conformal_nt.engine.guarded import GuardedStrategy, guarded
from conformal_nt.engine.session_feed import CUE, SessionFeed
from conformal_nt.errors import RunError
from conformal_nt.trading.orders import Order


class SimulatedStrategy(GuardedStrategy):
    """Trades `feed`'s trader on its cues, and sends each batch of orders once the one before has filled.

    `notify` is called once it has started, each time that it has nothing left to fill, and if it fails.
    """

    def __new__(cls, feed: SessionFeed, notify: Callable[[], None] = lambda: None) -> "SimulatedStrategy":
        return super().__new__(cls, _config())  # type: ignore[call-arg]

    def __init__(self, feed: SessionFeed, notify: Callable[[], None] = lambda: None) -> None:
        super().__init__(_config())
        self.trader, self._accounts = feed.trader, feed.accounts
        self._notify = notify

    def on_reset(self) -> None:
        super().on_reset()
        self._working: dict[ClientOrderId, Order] = {}
        self._submitting = False

    def on_start(self) -> None:
        super().on_start()
        self.subscribe_data(CUE)
        self._notify()

    def fail(self, error: BaseException) -> None:
        super().fail(error)
        self._notify()

    def raise_if_failed(self) -> None:
        super().raise_if_failed()
        if self._working:
            order = next(iter(self._working.values()))
            raise RunError(f"the venue never filled the order for {order.quantity:+f} {order.symbol}")

    @guarded
    def on_data(self, data: Any) -> None:
        self.trader.take(data.data.event)
        self._advance()

    @guarded
    def on_order_filled(self, event: OrderFilled) -> None:
        # Its ticks are endless, so the venue fills an order whole. A transfer of units is not among these.
        if order := self._working.pop(event.client_order_id, None):
            self.trader.fill(order, order.quantity, order.quote.price, self._accounts[order.sizer].fee_of(order, event))
            if not self._working:
                self._advance()

    @guarded
    def on_order_denied(self, event: Any) -> None:
        if order := self._working.get(event.client_order_id):
            reason = getattr(event, "reason", None) or type(event).__name__
            raise RunError(f"the order for {order.quantity:+f} {order.symbol} did not fill: {reason}")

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
            self._notify()

    def _submit(self, orders: list[Order]) -> None:
        factory = self.order_factory
        for order in orders:
            engine_orders = self._accounts[order.sizer].engine_orders(order, factory)
            self._working[engine_orders[-1].client_order_id] = order
            for engine_order in engine_orders:
                self.submit_order(engine_order)


def _config() -> StrategyConfig:
    return StrategyConfig(log_events=False, log_commands=False)
