"""Sessions and opening prices from a feed that sends only bars and ticks, with no markers."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from nautilus_trader.model import Bar

from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.pipeline.trader import Closing, Opening
from conformal_nt.trading.orders import Order, Quote

if TYPE_CHECKING:
    from conformal_nt.strategies.strategy import ConformalStrategy

LEAST_BAR_VOLUME = 4  # below it the engine fills a bar at the previous close


class PlainFeed:
    """A session is complete when every symbol that is not delisted, a later date or the deadline has arrived."""

    def __init__(self, strategy: "ConformalStrategy", deadline_secs: float, decided_at: int) -> None:
        self.strategy, self.trader, self.deadline_secs = strategy, strategy.trader, deadline_secs
        self.decided_at = decided_at  # the time of the last bar that a decision knew
        self.history_ends: int | None = None
        self._day = self.trader.day
        self._bars: dict[str, Bar] = {}
        self._arrived = set(strategy.symbol_of.values())
        self._tick_prices: dict[str, float] = {}
        self._opening: dict[str, Quote] = {}
        self._opened: set[str] = set()
        self._closing: dict[str, Quote] = {}
        self._alerts = 0

    def take_history(self, bars: Iterable[Bar]) -> None:
        for bar in sorted(bars, key=lambda bar: bar.ts_event):
            self.take_bar(bar, live=False)
        self._arm_checks()

    def take_bar(self, bar: Bar, live: bool = True) -> None:
        day, symbol = self.strategy.day_of(bar.ts_event), self.strategy.symbol_of[bar.bar_type]
        if self._day is None or day > self._day:
            self._close_session(stale=True)
            self._day, self._arrived = day, set()
        elif day < self._day or symbol in self._arrived or not self._bars:
            if live:
                self._refuse(bar, symbol, day)
            return
        self._bars[symbol] = bar
        self._arrived.add(symbol)
        if live and len(self._bars) == 1:
            self._arm_checks()
        elif live and len(self._arrived) >= self.trader.market.listings.live and self._is_complete():
            self.alert(0, self._close_if_complete)

    def take_price(self, symbol: str, moment: int, price: float, half_spread: float) -> None:
        self._tick_prices[symbol] = price
        is_first = moment > self.decided_at and not self._bars and symbol not in self._opened
        if is_first and self.trader.needs_prices():
            if not self._opening:
                self.alert(0, partial(self._open_session, self.strategy.day_of(moment)))
            self._opening[symbol] = Quote(price, price, slippage=half_spread)

    def check_fill(self, order: Order, price: float) -> None:
        symbol, quote = order.symbol, order.quote
        if (
            self._closing.get(symbol) == quote
            and price == self._tick_prices.get(symbol)
            and abs(price - quote.price) > 2 * quote.slippage
        ):
            raise RunError(
                f"{symbol} filled at {price}, an old tick, and not at the close of {quote.price}: "
                "give the venue bar_execution=True, or send an opening tick every session"
            )

    def is_replayed(self, bar: Bar) -> bool:
        """Only a backtest's clock stands exactly at a bar's own time."""
        return bar.ts_init == self.strategy.clock.timestamp_ns()

    def alert(self, seconds: float, action: Callable[[], None]) -> None:
        """In a backtest an alert for the present fires after all of the present's data."""
        self._alerts += 1
        strategy, name = self.strategy, f"{self.strategy.strategy_id}-{self._alerts}"
        moment = strategy.clock.timestamp_ns() + int(seconds * 1e9)
        strategy.clock.set_time_alert_ns(name, moment, lambda _: strategy.call_guarded(action), allow_past=True)

    def _refuse(self, bar: Bar, symbol: str, day: int) -> None:
        """A bar sent again changes nothing. One that missed its session is lost, which no backtest may hide."""
        if day == self._day and symbol not in self._arrived:
            problem = f"the bar of {symbol} for {date_of(day)} came after its session was decided: raise deadline_secs"
            if self.is_replayed(bar):
                raise RunError(problem)
            self.strategy.log.warning(problem)
        self.trader.pipeline.counts["late_or_repeated_bars"] += 1

    def _arm_checks(self) -> None:
        self.alert(0, self._close_if_complete)
        self.alert(self.deadline_secs, partial(self._close_at_deadline, self._day))

    def _is_complete(self) -> bool:
        listings = self.trader.market.listings
        delisted = listings.slot.keys() - listings.live_symbols()
        return self._arrived >= set(self.strategy.symbol_of.values()) - delisted

    def _close_if_complete(self) -> None:
        if self._bars and self._is_complete():
            self._close_session()

    def _close_at_deadline(self, day: int | None) -> None:
        if day == self._day:
            self._close_session()

    def _close_session(self, stale: bool = False) -> None:
        """`stale` says that the venue has moved on to a later date, so this session's closes no longer trade."""
        if not self._bars:
            return
        bars, self._bars = self._bars, {}
        self.decided_at = max(bar.ts_event for bar in bars.values())
        tradable = set() if stale else self.trader.needs_prices() & bars.keys() - self._opened
        self._closing = {
            symbol: self._quote(bars[symbol])
            for symbol in sorted(tradable)
            if bars[symbol].volume.as_double() >= LEAST_BAR_VOLUME
        }
        self._opened = set()
        section = self.strategy.cross_section(list(bars.values()))
        is_history = self.history_ends is not None and section.day <= self.history_ends
        self.strategy.take(Closing(section, self._closing, may_decide=not is_history))

    def _quote(self, bar: Bar) -> Quote:
        close, instrument = bar.close.as_double(), self.strategy.cache.instrument(bar.bar_type.instrument_id)
        assert instrument is not None
        return Quote(close, close, slippage=instrument.price_increment.as_double())

    def _open_session(self, day: int) -> None:
        quotes, self._opening = self._opening, {}
        self._opened.update(quotes)
        self.strategy.take(Opening(day, quotes))
