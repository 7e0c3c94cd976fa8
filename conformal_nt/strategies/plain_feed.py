"""Sessions and opening prices from a feed that sends only bars and ticks, with no markers."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from nautilus_trader.model import Bar

from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.market.jumps import LEAST_JUMP
from conformal_nt.market.quotes import Quote
from conformal_nt.pipeline.trader import Closing, Opening
from conformal_nt.trading.orders import Order

if TYPE_CHECKING:
    from conformal_nt.strategies.strategy import ConformalStrategy

LEAST_BAR_VOLUME = 4  # size increments; below it the engine fills a bar at the previous close
CLOSING_PRINTS = 15 * 60 * 10**9  # how long after a bar its close may still be reported as a tick
LOOKS_FOR_FORECASTS = 60  # within one deadline


class PlainFeed:
    """A session is complete when every symbol that is not delisted, a later date or the deadline has arrived."""

    def __init__(self, strategy: "ConformalStrategy", deadline_secs: float, decided_at: int) -> None:
        self.strategy, self.trader, self.stamps = strategy, strategy.trader, strategy.stamps
        self.deadline_secs = deadline_secs
        self.decided_at = decided_at  # the end of the last bar that a decision knew
        self.bars: dict[str, Bar] = {}  # of the session that is being collected
        self.day = self.trader.day
        self._history_ends: int | None = None
        self._arrived = set(strategy.listed)
        self._forming: dict[str, Bar] = {}
        self._tick_prices: dict[str, float] = {}
        self._opening: dict[str, Quote] = {}
        self._opened: set[str] = set()
        self._closing: dict[str, Quote] = {}

    def take_history(self, bars: Iterable[Bar]) -> None:
        """Adapters end their history with today's bar as it stands, which is no close."""
        now = self.strategy.clock.timestamp_ns()
        finished = [bar for bar in bars if not self.stamps.seconds_to_finish(bar, now) and not _is_filler(bar)]
        finished.sort(key=lambda bar: bar.ts_event)
        if finished:
            self._history_ends = max(self._history_ends or 0, self.stamps.day_of(finished[-1]))
        for bar in finished:
            self._collect(bar)
        self._arm_checks()

    def take_bar(self, bar: Bar) -> None:
        symbol = bar.bar_type.instrument_id.symbol.value
        if (forming := self._forming.pop(symbol, None)) and forming.ts_event < bar.ts_event:
            self._take_finished(forming)
        if wait := self.stamps.seconds_to_finish(bar, self.strategy.clock.timestamp_ns()):
            self._forming[symbol] = bar  # its last version will be the close
            if not (forming and forming.ts_event == bar.ts_event):
                self.strategy.call_after(wait, partial(self._finish, symbol, bar.ts_event))
        else:
            self._take_finished(bar)

    def take_price(self, symbol: str, moment: int, price: float, half_spread: float) -> None:
        self._tick_prices[symbol] = price
        is_first = moment > self.decided_at and not self.bars and symbol not in self._opened
        if is_first and symbol in self.trader.needs_prices() and self._is_new_price(symbol, moment, price, half_spread):
            if not self._opening:
                self.strategy.call_after(0, partial(self._open_session, moment))
            self._opening[symbol] = Quote(price, price, slippage=half_spread)

    def reopen(self, symbols: set[str]) -> None:
        """Let these symbols trade once more in this session."""
        self._opened -= symbols

    def check_fill(self, order: Order, price: float) -> None:
        symbol, quote = order.symbol, order.quote
        if (
            not self.stamps.is_live
            and self._closing.get(symbol) == quote
            and symbol in self._tick_prices
            and price == self._tick_prices[symbol]
            and abs(price - quote.price) > 2 * quote.slippage
        ):
            raise RunError(
                f"{symbol} filled at {price}, an old tick, and not at the close of {quote.price}: "
                "give the venue bar_execution=True, or send an opening tick every session"
            )

    def close_session(self, stale: bool = False) -> None:
        """`stale` says that the venue has moved on to a later date, so this session's closes no longer trade."""
        if not self.bars:
            return
        assert self.day is not None
        strategy, is_history = self.strategy, self._is_history
        if not is_history:
            strategy.require_forecasts(self.day)
        bars, self.bars = self.bars, {}
        self.decided_at = max(self._known_at(bar, is_history) for bar in bars.values())
        stale = stale or (is_history and not strategy.is_current(self.day))
        tradable = set() if stale else self.trader.needs_prices() & bars.keys() - self._opened
        self._closing = {symbol: quote for symbol in sorted(tradable) if (quote := self._quote(symbol, bars[symbol]))}
        self._opening, self._opened = {}, set()
        section = strategy.cross_section(list(bars.values()))
        # A new strategy only learns from history. A loaded one also makes the decisions that it was away for.
        strategy.take(Closing(section, self._closing, strategy.is_loaded or not is_history), is_history)

    @property
    def _is_history(self) -> bool:
        return self._history_ends is not None and self.day is not None and self.day <= self._history_ends

    def _known_at(self, bar: Bar, is_history: bool) -> int:
        if self.stamps.is_live:
            return bar.ts_event if is_history else max(bar.ts_event, bar.ts_init)
        # A replayed bar that is stamped with a mere date can come before the ticks that it is made of.
        end = self.stamps.end_of(bar)
        return end - 1 if end > max(bar.ts_event, bar.ts_init) else max(end, bar.ts_init)

    def _is_new_price(self, symbol: str, moment: int, price: float, half_spread: float) -> bool:
        if symbol not in self.trader.market.listings.slot:
            return True
        close = self.trader.market.last_quote(symbol).price
        if moment <= self.decided_at + CLOSING_PRINTS and abs(price - close) <= half_spread * (1 + 1e-9):
            return False
        # A jump may be a split, which only the session's bar can tell, and which changes every quantity.
        may_be_split = self.trader.market.judge.policy != "real" and not self.trader.instruments[symbol].settles_daily
        return not (may_be_split and abs(price - close) > LEAST_JUMP * close)

    def _finish(self, symbol: str, stamp: int) -> None:
        if symbol in self._forming and self._forming[symbol].ts_event == stamp:
            self._take_finished(self._forming.pop(symbol))

    def _take_finished(self, bar: Bar) -> None:
        if _is_filler(bar):
            return
        if not self._collect(bar):
            self._refuse(bar)
        elif len(self.bars) == 1:
            self._arm_checks()
        elif len(self._arrived) >= self.trader.market.listings.live and self._is_complete():
            self.strategy.call_after(0, self._close_if_complete)

    def _collect(self, bar: Bar) -> bool:
        day, symbol = self.stamps.day_of(bar), bar.bar_type.instrument_id.symbol.value
        if self.day is None or day > self.day:
            self.close_session(stale=True)
            self.day, self._arrived = day, set()
        elif day < self.day or symbol in self._arrived or not self.bars:
            return False
        self.bars[symbol] = bar
        self._arrived.add(symbol)
        return True

    def _refuse(self, bar: Bar) -> None:
        """A bar sent again changes nothing. One that missed its session is lost, which no backtest may hide."""
        day, symbol = self.stamps.day_of(bar), bar.bar_type.instrument_id.symbol.value
        if day == self.day and symbol not in self._arrived:
            problem = f"the bar of {symbol} for {date_of(day)} came after its session was decided: raise deadline_secs"
            if not self.stamps.is_live:
                raise RunError(problem)
            self.strategy.report("late bar", problem)
        self.trader.pipeline.counts["late_or_repeated_bars"] += 1

    def _arm_checks(self) -> None:
        self.strategy.call_after(0, self._close_if_complete)
        self.strategy.call_after(self.deadline_secs, partial(self._close_at_deadline, self.day))

    def _is_complete(self) -> bool:
        listings = self.trader.market.listings
        delisted = listings.slot.keys() - listings.live_symbols()
        return self._arrived >= self.strategy.listed.keys() - delisted

    def _close_if_complete(self) -> None:
        if not (self.bars and self._is_complete()):
            return
        assert self.day is not None
        if self.strategy.has_forecasts(self.day):
            self.close_session()
        else:
            self.strategy.call_after(self.deadline_secs / LOOKS_FOR_FORECASTS, self._close_if_complete)

    def _close_at_deadline(self, day: int | None) -> None:
        if day == self.day and self.bars:
            assert day is not None
            if self._is_history:
                self.strategy.require_forecasts(day)
            self.close_session()

    def _quote(self, symbol: str, bar: Bar) -> Quote | None:
        close, instrument = bar.close.as_double(), self.strategy.listed[symbol]
        if bar.volume.as_decimal() < LEAST_BAR_VOLUME * instrument.size_increment.as_decimal():
            return None
        return Quote(close, close, slippage=instrument.price_increment.as_double())

    def _open_session(self, moment: int) -> None:
        quotes, self._opening = self._opening, {}
        if quotes:
            self._opened.update(quotes)
            self.strategy.take(Opening(self.strategy.session_at(moment), quotes))


def _is_filler(bar: Bar) -> bool:
    """The engine builds bars for weekends and holidays too, from the last price."""
    return bar.bar_type.is_internally_aggregated() and not bar.volume.as_double() and bar.high == bar.low
