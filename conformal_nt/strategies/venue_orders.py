"""Orders at a venue that may refuse them, fill them late or in part, or trade without being asked."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from nautilus_trader.model import ClientOrderId, OrderFilled, Quantity

from conformal_nt.engine.conventions import side_of
from conformal_nt.market.quotes import Quote
from conformal_nt.state import Stateful, record
from conformal_nt.trading.orders import Order, Reason
from conformal_nt.trading.sizes import FLAT, venue_orders

if TYPE_CHECKING:
    from conformal_nt.strategies.strategy import ConformalStrategy

NO_ANSWER = "INFLIGHT_TIMEOUT"  # the engine rejects such an order itself, although the broker may have filled it


@record("open order")
class OpenOrder(NamedTuple):
    order: Order
    left: Decimal


class Orders(Stateful):
    """Sends each of the trader's batches once the one before has ended, or has had `timeout_secs` to.

    An order that outlasts the timeout stays at the venue until the next close, when it is cancelled. Its symbol gets
    no other order meanwhile, and neither does one for which `is_set_aside` holds.
    """

    saved = ("open", "awaited", "last_fills", "coin_fee_rates")

    def __init__(self, strategy: "ConformalStrategy", timeout_secs: float, is_set_aside: Callable[[str], bool]) -> None:
        self.strategy, self.trader, self.report = strategy, strategy.trader, strategy.report
        self.listed: Mapping[str, Any] = strategy.listed
        self.timeout_secs, self.is_set_aside = timeout_secs, is_set_aside
        (self.book,) = self.trader.books.values()
        self.open: dict[str, OpenOrder] = {}  # by client order id
        self.awaited: set[str] = set()  # the present batch
        self.last_fills: dict[str, tuple[int, list[str]]] = {}  # each symbol's newest time, and the trades at it
        self.coin_fee_rates: dict[str, float] = {}  # by side: the share of a fill that was taken in the base coin
        self._cancelling: set[str] = set()
        self._unanswered: set[str] = set()
        self._unclaimed: dict[str, int] = {}  # of an earlier start, with how many of their fills are booked
        self._batches = 0
        self._advancing = False

    @property
    def idle(self) -> bool:
        return not (self.awaited or self._cancelling) and self.trader.idle

    def advance(self, *, may_send: bool = True) -> None:
        """Run the trader until it has to wait for the venue. Orders that may not be sent wait for their next price."""
        if self._advancing:  # a venue may answer inside submit_order
            return
        self._advancing = True
        try:
            while not (self.awaited or self._cancelling or self.strategy.failure):
                if not (orders := self.trader.next_orders()):
                    break
                self.book.suspended.clear()  # no venue pays for what a position did after it was closed
                self._send(orders, may_send)
        finally:
            self._advancing = False

    def stop_waiting(self, reason: str) -> None:
        """Go on without the present batch, whose fills are still booked if they come."""
        for name in sorted(self.awaited):
            order, left = self.open[name]
            self.trader.leave_unfilled(order, left)
            self.report("late", reason, order.symbol, left)
        self.awaited, self._cancelling = set(), set()

    def cancel_late_orders(self) -> None:
        late = sorted(self.open.keys() - self.awaited - self._cancelling - self._unanswered - self._unclaimed.keys())
        if late:
            self._cancelling.update(late)
            self._start_timeout()
        for name in late:
            self.strategy.cancel_order(ClientOrderId(name))

    def reserved_cash(self) -> float:
        """What late orders will still spend. The plan itself counts those whose symbols it has a price for."""
        return sum(
            abs(float(left)) * order.quote.price * self.book.instruments[order.symbol].multiplier
            for order, left in self.open.values()
            if order.symbol not in self.trader.quotes and left * self.book.ledger.held(order.symbol) >= 0
        )

    def inherit(self, engine_order: Any) -> None:
        """Follow an order of an earlier start that is still open at the venue."""
        symbol, name = engine_order.instrument_id.symbol.value, engine_order.client_order_id.value
        left = engine_order.leaves_qty.as_decimal() * (1 if engine_order.is_buy else -1)
        self.open[name] = OpenOrder(self.book.plan.order(symbol, left, self.trader.market.last_quote(symbol)), left)
        if engine_order.strategy_id != self.strategy.strategy_id:
            self._unclaimed[name] = len(fills_of(engine_order))

    def poll_unclaimed(self) -> None:
        """The engine sends no events for an order that it has not given to this strategy."""
        for name, booked in list(self._unclaimed.items()):
            engine_order = self.strategy.cache.order(ClientOrderId(name))
            fills = fills_of(engine_order) if engine_order else []
            self._unclaimed[name] = len(fills)
            for event in fills[booked:]:
                self.take_fill(event)
            if engine_order is None or engine_order.is_closed:
                del self._unclaimed[name]
                self.open.pop(name, None)

    def take_fill(self, event: OrderFilled) -> None:
        name, symbol, plan = event.client_order_id.value, event.instrument_id.symbol.value, self.book.plan
        if name not in self.open:
            self.book_unasked(event, Reason.VENUE)
            self.report("venue fill", f"order {name} was not one of the strategy's open orders", symbol, _signed(event))
            plan.forget(symbol)
            return
        order, left = self.open[name]
        if name not in self.awaited:
            plan.keep_at(symbol, self.book.ledger.held(symbol))  # a newer decision has settled on this
        self._book(order, event, on_time=name in self.awaited)
        if (left := left - _signed(event)) * order.quantity > 0:
            self.open[name] = OpenOrder(order, left)
        else:
            del self.open[name]
            self._end(name)

    def take_refusal(self, event: Any, kind: str) -> None:
        """An order has ended without filling, or without filling in full."""
        name, reason = event.client_order_id.value, str(getattr(event, "reason", None) or f"the order was {kind}")
        if name not in self.open:
            return
        order, left = self.open[name]
        if NO_ANSWER in reason:
            self._unanswered.add(name)
            kind, reason = "unanswered", "it may have filled, so the symbol is not traded again until the next start"
        else:
            del self.open[name]
        if name in self.awaited:
            self.trader.leave_unfilled(order, left)
        self.report(kind, reason, order.symbol, left)
        self._end(name)

    def book_unasked(self, event: OrderFilled, reason: Reason) -> None:
        price = event.last_px.as_double()
        order = self.book.plan.order(event.instrument_id.symbol.value, _signed(event), Quote(price, price), reason)
        self._book(order, event, on_time=False)

    def is_booked(self, event: OrderFilled, otherwise_until: int) -> bool:
        moment, trades = self.last_fills.get(event.instrument_id.symbol.value, (otherwise_until + 1, []))
        return event.ts_event < moment or event.trade_id.value in trades

    def units_moved(self, event: OrderFilled) -> Decimal:
        """The fill's signed quantity, less a fee that was taken in the coin itself."""
        instrument, fee = self.listed[event.instrument_id.symbol.value], event.commission
        if fee and instrument.type_name == "CurrencyPair" and fee.currency == instrument.base_currency:
            return _signed(event) - fee.as_decimal()
        return _signed(event)

    def _book(self, order: Order, event: OrderFilled, *, on_time: bool) -> None:
        quantity, price, fee = self._execution(order, event)
        self.strategy.before_booking(order, price)
        self.trader.fill(order, quantity, price, fee, None if on_time else self.strategy.session_at(event.ts_event))
        moment, trades = self.last_fills.get(order.symbol, (0, []))
        if event.ts_event >= moment:
            earlier = trades if event.ts_event == moment else []
            self.last_fills[order.symbol] = event.ts_event, [*earlier, event.trade_id.value]

    def _execution(self, order: Order, event: OrderFilled) -> tuple[Decimal, float, float]:
        """The signed quantity, the price and the fee."""
        quantity, price, fee = self.units_moved(event), event.last_px.as_double(), event.commission
        in_coin = float(_signed(event) - quantity)
        self.coin_fee_rates["buy" if event.is_buy else "sell"] = max(in_coin, 0.0) / event.last_qty.as_double()
        if in_coin or fee is None or not fee.as_double():
            return quantity, price, in_coin * price * self.book.instruments[order.symbol].multiplier
        currency = self.listed[order.symbol].quote_currency
        if fee.currency == currency:
            return quantity, price, fee.as_double()
        self.report("estimated fee", f"{fee} is not in {currency}, so the run's costs stand in", order.symbol, quantity)
        return quantity, price, order.fee * abs(float(quantity / order.quantity))

    def _end(self, name: str) -> None:
        self.awaited.discard(name)
        self._cancelling.discard(name)
        self.advance()

    def _send(self, orders: list[Order], may_send: bool) -> None:
        busy, batch, factory = {one.order.symbol for one in self.open.values()}, [], self.strategy.order_factory
        for order in orders:
            if not may_send or order.symbol in busy or self.is_set_aside(order.symbol):
                self.trader.leave_unfilled(order, order.quantity)
                continue
            instrument = self.listed[order.symbol]
            for size in self._sizes(order):
                quantity = Quantity.from_decimal_dp(abs(size), instrument.size_precision)
                batch.append(
                    factory.market(instrument.id, side_of(order.quantity), quantity, client_order_id=self._new_id())
                )
                self.open[batch[-1].client_order_id.value] = OpenOrder(order, size)
        if batch:
            self.awaited = {one.client_order_id.value for one in batch}
            self._start_timeout()
        for engine_order in batch:
            self.strategy.submit_order(engine_order)

    def _new_id(self) -> ClientOrderId:
        """The engine's ids count from 1 at each start, so a quick restart can come to one that it has used."""
        while True:
            name: ClientOrderId = self.strategy.order_factory.generate_client_order_id()
            if not self.strategy.cache.order_exists(name):
                return name

    def _sizes(self, order: Order) -> list[Decimal]:
        """The signed parts in which the order is sent."""
        terms, held = self.book.instruments[order.symbol], self.book.ledger.held(order.symbol)
        change, notional = order.quantity, terms.notional(order.quote)
        assert terms.size_step
        assert terms.increment
        # Until a sale shows otherwise, its fee is expected in the same currency as that of a purchase.
        coin_fee = self.coin_fee_rates.get("sell", self.coin_fee_rates.get("buy", 0.0))
        if coin_fee and change < 0 < held:
            held /= Decimal(1 + 1.01 * coin_fee)
            change = max(change, -held)
        parts = venue_orders(terms, change, held, notional, terms.size_step)
        is_dust = held % terms.increment and abs(float(sum(parts))) * notional < terms.min_notional
        return [] if is_dust else parts  # fees leave dust, which no venue takes

    def _start_timeout(self) -> None:
        self._batches += 1
        self.strategy.call_after(self.timeout_secs, partial(self._at_timeout, self._batches))

    def _at_timeout(self, batch: int) -> None:
        if batch == self._batches and (self.awaited or self._cancelling):
            self.stop_waiting(f"it had not filled after {self.timeout_secs:g} seconds")
            self.advance()


def fills_of(engine_order: Any) -> list[OrderFilled]:
    return [event for event in engine_order.events() if isinstance(event, OrderFilled)]


def _signed(event: OrderFilled) -> Decimal:
    size = event.last_qty.as_decimal()
    return size if event.is_buy else FLAT - size
