"""The half of the strategy that sends a desk's orders to the engine and books their fills."""

from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from nautilus_trader.model import Bar, BarType, ClientOrderId, InstrumentId, OrderFilled, OrderSide, Quantity
from nautilus_trader.trading import Strategy

from conformal_nt.arrays import Floats
from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.errors import RunError
from conformal_nt.pipeline.desk import Batches, Desk
from conformal_nt.pipeline.market import Closes
from conformal_nt.strategies.config import ConformalStrategyConfig
from conformal_nt.strategies.failures import UNCLAIMED, guarded
from conformal_nt.trading.book import Order

QUOTED_TAG, RESTORE_TAG = "quoted=", "restore"


class DeskStrategy(Strategy):
    """Runs the desk's jobs in turn, and each job's batches once the one before has filled.

    A job that is running holds the session's state half changed, so the state is whole only while `idle`.
    """

    desk: Desk

    def __init__(self, config: ConformalStrategyConfig) -> None:
        super().__init__(config)
        self.options = config
        daily = BarType.from_str(f"ANY.ANY-{config.bar_spec}")
        self.symbol_of = {
            BarType(one, daily.spec, daily.aggregation_source): one.symbol.value for one in config.instrument_ids
        }
        self._day_offset = int(config.day_offset_hours * 3600e9)
        self.on_idle: Callable[[], None] = lambda: None
        self.on_reset()

    def on_reset(self) -> None:
        self.failure: BaseException | None = None
        self.routes: dict[str, dict[str, InstrumentId]] = {}  # for each sizer, where each symbol trades
        self._jobs: deque[Batches] = deque()
        self._open_orders: dict[ClientOrderId, tuple[str, Order, int]] = {}
        self._submitting = False

    @property
    def idle(self) -> bool:
        return not self._jobs

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        if self.failure not in UNCLAIMED:
            UNCLAIMED.append(self.failure)
            self.log.error(f"conformal-nt stopped: {error!r}")
        self.shutdown_system(f"conformal-nt stopped: {error!r}")
        self.on_idle()

    def raise_if_failed(self) -> None:
        """Call this after a run: the engine returns normally even when a handler has raised."""
        if self.failure is not None:
            UNCLAIMED[:] = [error for error in UNCLAIMED if error is not self.failure]
            raise self.failure
        if self._open_orders:
            raise RunError(f"the venue never filled {next(iter(self._open_orders.values()))[1]}")

    def run_job(self, job: Batches) -> None:
        self._jobs.append(job)
        self._advance()

    @guarded
    def call_guarded(self, action: Callable[[], None]) -> None:
        action()

    def day_of(self, nanos: int) -> int:
        return (nanos + self._day_offset) // NANOS_PER_DAY

    def closes_of(self, bars: list[Bar], quoted: Floats | None = None) -> Closes:
        if quoted is not None and len(quoted) != len(bars):
            raise RunError(f"the session's marker describes {len(quoted)} bars, and {len(bars)} arrived")
        symbols = list(map(self.symbol_of.__getitem__, map(attrgetter("bar_type"), bars)))
        closes = np.fromiter(map(attrgetter("close"), bars), np.float64, len(bars))
        return Closes(self.day_of(bars[0].ts_event), symbols, closes, quoted)

    def check_fill(self, symbol: str, price: float) -> None:
        """A last look at a fill before it is booked."""

    @guarded
    def on_order_filled(self, event: OrderFilled) -> None:
        if (found := self._open_orders.pop(event.client_order_id, None)) is None:
            return
        sizer, order, left = found
        quantity = int(event.last_qty.as_decimal()) * (1 if left > 0 else -1)
        if order.reason != RESTORE_TAG:
            price, commission = event.last_px.as_double(), event.commission
            self.check_fill(order.symbol, price)
            self.desk.fill(sizer, order, quantity, price, commission.as_double() if commission else 0.0)
        if left != quantity:
            self._open_orders[event.client_order_id] = sizer, order, left - quantity
        elif not self._open_orders:
            self._advance()

    @guarded
    def on_order_denied(self, event: Any) -> None:
        if found := self._open_orders.get(event.client_order_id):
            reason = getattr(event, "reason", None) or type(event).__name__
            raise RunError(f"the order for {found[1].quantity:+} {event.instrument_id} did not fill: {reason}")

    on_order_rejected = on_order_canceled = on_order_expired = on_order_denied

    def _advance(self) -> None:
        if self._submitting:  # a venue may fill inside submit_order
            return
        self._submitting = True
        try:
            while self._jobs and not self._open_orders and self.failure is None:
                batch = next(self._jobs[0], None)
                if batch is None:
                    self._jobs.popleft()
                else:
                    self._submit(*batch)
        finally:
            self._submitting = False
        if not self._jobs:
            self.on_idle()

    def _submit(self, sizer: str, orders: list[Order]) -> None:
        book, route, market = self.desk.books[sizer], self.routes[sizer], self.order_factory.market
        needs_quoted = book.futures or book.costs.per_unit
        for order in orders:
            tags = [f"{QUOTED_TAG}{order.quoted!r}"] if needs_quoted else None
            side = OrderSide.BUY if order.quantity > 0 else OrderSide.SELL
            quantity = Quantity.from_int(abs(order.quantity))
            sent = market(
                route[order.symbol], side, quantity, tags=[RESTORE_TAG] if order.reason == RESTORE_TAG else tags
            )
            self._open_orders[sent.client_order_id] = sizer, order, order.quantity
            self.submit_order(sent)
