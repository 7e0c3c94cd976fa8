"""The strategy: daily bars in, orders out."""

import datetime
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from nautilus_trader.model import AccountType, Bar, BarType, InstrumentId, QuoteTick, TradeTick

from conformal_nt.days import NANOS_PER_DAY, date_of
from conformal_nt.errors import InputError, RunError
from conformal_nt.inputs.load import Inputs, load_tables
from conformal_nt.pipeline.desk import Batches, Desk
from conformal_nt.pipeline.market import Closes
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.sizing.book import Order, Quote
from conformal_nt.state import pack, unpack
from conformal_nt.strategies.config import ConformalStrategyConfig
from conformal_nt.strategies.execution import DeskStrategy
from conformal_nt.strategies.failures import guarded, keep_interrupts
from conformal_nt.strategies.markers import MARKER, SessionClose, SessionOpen

LEAST_BAR_VOLUME = 4  # below it the engine fills a bar at the previous close
STATE_KEY = "conformal-nt"


class ConformalStrategy(DeskStrategy):
    """Assembles each session's bars, decides once, and trades at the first price that follows.

    That price is a later tick where the feed has ticks, and the next close where it has only bars. A session is
    complete at a `SessionClose` marker or, without markers, when every symbol, a later date or the deadline arrives.
    Call `raise_if_failed` after a run.
    """

    def __init__(self, config: ConformalStrategyConfig) -> None:
        super().__init__(config)
        self.options = config
        self.symbol_of = {
            BarType.from_str(f"{one}-{config.bar_spec}"): one.symbol.value for one in config.instrument_ids
        }
        self.instrument_of = {one.symbol.value: one for one in config.instrument_ids}
        self._has_markers = config.deadline_secs is None
        self._offset = int(config.day_offset_hours * 3600e9)
        self._bars: list[Bar] = []
        self._day: int | None = None  # of the bars being assembled, or of the last ones taken
        self._arrived: set[str] = set()
        self._history: list[Bar] = []
        self._history_ends: int | None = None
        self._awaited_responses = 0
        self._decided_at = 0
        self._opening: dict[str, Quote] = {}
        self._opened: dict[str, float] = {}
        self._last_bar: dict[str, Bar] = {}
        self._tick_prices: dict[str, float] = {}
        self._closing: dict[str, Quote] = {}
        self._alerts = 0
        self._saved: dict[str, Any] | None = None
        self._release_interrupts: Callable[[], Any] = lambda: None

    @guarded
    def on_start(self) -> None:
        self._release_interrupts = keep_interrupts(self)
        if not self.routes:
            self._set_up_desk()
        for bar_type in self.symbol_of:
            self.subscribe_bars(bar_type)
        self.subscribe_data(MARKER) if self._has_markers else self._subscribe_ticks()
        if self.options.warmup_days:
            start = self.clock.utc_now() - datetime.timedelta(self.options.warmup_days)
            self._awaited_responses = len(self.symbol_of)
            for bar_type in self.symbol_of:
                self.request_bars(bar_type, start)

    def on_stop(self) -> None:
        self._release_interrupts()
        if self.failure is not None:
            raise self.failure

    def on_save(self) -> dict[str, bytes]:
        if not self.idle:
            raise RunError("the strategy cannot be saved while its orders are being filled")
        return {STATE_KEY: pack({"desk": self.desk.get_state(), "decided_at": self._decided_at})}

    def on_load(self, state: dict[str, bytes]) -> None:
        if STATE_KEY in state:
            self._saved = unpack(state[STATE_KEY])
            if self.routes:
                self._load()

    def on_bar(self, bar: Bar) -> None:
        if self._has_markers:  # the hot path of every backtest
            self._bars.append(bar)
        else:
            self._on_plain_bar(bar)

    @guarded
    def on_data(self, data: Any) -> None:
        marker = data.data
        if isinstance(marker, SessionOpen):
            self.run_job(self.desk.open(self._day_of(marker.ts_event), marker.quotes))
        elif isinstance(marker, SessionClose) and self._bars:
            closes = self._take_closes()._replace(quoted=marker.quoted)
            self.run_job(self.desk.close(closes, marker.quotes, marker.rolled))

    @guarded
    def on_historical_bars(self, bars: Sequence[Bar]) -> None:
        self._history += bars
        self._history_ends = max([self._history_ends or 0, *(self._day_of(bar.ts_event) for bar in bars)])
        self._awaited_responses -= 1
        if not self._awaited_responses:
            history, self._history = self._history, []
            for bar in sorted(history, key=lambda bar: bar.ts_event):
                self._assemble(bar, live=False)
            self._arm_checks()

    @guarded
    def on_trade(self, trade: TradeTick) -> None:
        self._on_price(trade.instrument_id, trade.ts_event, trade.price.as_double(), 0.0)

    @guarded
    def on_quote(self, quote: QuoteTick) -> None:
        bid, ask = quote.bid_price.as_double(), quote.ask_price.as_double()
        self._on_price(quote.instrument_id, quote.ts_event, (bid + ask) / 2, (ask - bid) / 2)

    def check_fill(self, order: Order, price: float) -> None:
        quote = self._closing.get(order.symbol)
        if quote and price == self._tick_prices.get(order.symbol) and abs(price - quote.price) > 2 * quote.slippage:
            raise RunError(
                f"{order.symbol} filled at {price}, an old tick, and not at the close of {quote.price}: "
                "give the venue bar_execution=True, or send an opening tick every session"
            )

    def _set_up_desk(self) -> None:
        settings, multipliers = self.options.settings, {}
        for symbol, one in self.instrument_of.items():
            if (instrument := self.cache.instrument(one)) is None:
                raise InputError(f"the instrument {one} is not in the engine's cache")
            multipliers[symbol] = instrument.multiplier.as_double() * (instrument.type_name == "FuturesContract")
        futures = all(multipliers.values())
        if any(multipliers.values()) and not futures:
            raise InputError("instrument_ids mixes futures with other instruments: give each kind its own strategy")
        inputs = Inputs(settings)
        load_tables(inputs)
        self.desk = Desk(
            Pipeline(settings, inputs.tables, futures=futures), multipliers if futures else None, inputs.rate
        )
        for sizer, book in self.desk.books.items():
            self.routes[sizer] = self.instrument_of
            book.foreign_venue, book.venue_cash = True, self._venue_cash
        self._load()

    def _load(self) -> None:
        if self._saved:
            self.desk.set_state(self._saved["desk"])
            self._day, self._decided_at, self._saved = self.desk.day, self._saved["decided_at"], None
            self._arrived = set(self.instrument_of)

    def _venue_cash(self) -> float:
        venues = {one.venue for one in self.options.instrument_ids}
        first = self.options.instrument_ids[0]
        account, instrument = self.cache.account_for_venue(first.venue), self.cache.instrument(first)
        if len(venues) > 1 or account is None or instrument is None or account.account_type != AccountType.CASH:
            return math.inf
        free = account.balance_free(instrument.quote_currency)
        return float(free.as_double()) if free else 0.0

    def _subscribe_ticks(self) -> None:
        for one in self.options.instrument_ids:
            self.subscribe_trades(one)
            self.subscribe_quotes(one)

    def _day_of(self, nanos: int) -> int:
        return (nanos + self._offset) // NANOS_PER_DAY

    def _take_closes(self) -> Closes:
        bars, self._bars = self._bars, []
        symbol_of = self.symbol_of
        closes = np.array([bar.close.as_double() for bar in bars])
        return Closes(self._day_of(bars[0].ts_event), [symbol_of[bar.bar_type] for bar in bars], closes)

    @guarded
    def _on_plain_bar(self, bar: Bar) -> None:
        if self._awaited_responses > 0:
            self._history.append(bar)
        else:
            self._assemble(bar, live=True)

    def _assemble(self, bar: Bar, live: bool) -> None:
        day, symbol = self._day_of(bar.ts_event), self.symbol_of[bar.bar_type]
        if self._day is None or day > self._day:
            self._close_session(stale=True)
            self._day, self._arrived = day, set()
        elif day < self._day or symbol in self._arrived or not self._bars:
            self._refuse(bar, symbol, day, live)
            return
        self._bars.append(bar)
        self._arrived.add(symbol)
        if live and len(self._bars) == 1:
            self._arm_checks()
        elif live and len(self._arrived) >= self.desk.market.live and self._is_complete():
            self._alert(0, self._close_if_complete)

    def _refuse(self, bar: Bar, symbol: str, day: int, live: bool) -> None:
        """A bar sent again changes nothing. One that missed its session is lost, which no backtest may hide."""
        if day == self._day and symbol not in self._arrived and live:
            problem = f"the bar of {symbol} for {date_of(day)} came after its session was decided: raise deadline_secs"
            if bar.ts_init == self.clock.timestamp_ns():
                raise RunError(problem)
            self.log.warning(problem)
        self.desk.pipeline.counts["late_or_repeated_bars"] += live

    def _arm_checks(self) -> None:
        self._alert(0, self._close_if_complete)
        self._alert(self.options.deadline_secs or 0, partial(self._close_at_deadline, self._day))

    def _alert(self, seconds: float, action: Callable[[], None]) -> None:
        """In a backtest an alert for the present fires after all of the present's data."""
        self._alerts += 1
        moment = self.clock.timestamp_ns() + int(seconds * 1e9)
        self.clock.set_time_alert_ns(f"{self.strategy_id}-{self._alerts}", moment, lambda _: action(), allow_past=True)

    def _is_complete(self) -> bool:
        market = self.desk.market
        delisted = market.slot.keys() - market.live_symbols()
        return self._arrived >= self.instrument_of.keys() - delisted

    @guarded
    def _close_if_complete(self) -> None:
        if self._is_complete():
            self._close_session()

    @guarded
    def _close_at_deadline(self, day: int | None) -> None:
        if day == self._day:
            self._close_session()

    def _close_session(self, stale: bool = False) -> None:
        """`stale` says that the venue has moved on to a later date, so this session's closes no longer trade."""
        if not self._bars:
            return
        self._decided_at = max(bar.ts_event for bar in self._bars)
        bars = {self.symbol_of[bar.bar_type]: bar for bar in self._bars}
        self.run_job(self._closing_job(self._take_closes(), bars, stale))

    def _closing_job(self, closes: Closes, bars: dict[str, Bar], stale: bool) -> Batches:
        self._last_bar |= bars
        is_history = self._history_ends is not None and closes.day <= self._history_ends
        books = self.desk.all_books
        involved = {symbol for book in books if book.waiting for symbol in (*book.waiting, *book.ledger.positions)}
        self._closing = {
            symbol: self._bar_quote(bars[symbol])
            for symbol in involved - self._opened.keys()
            if not stale and symbol in bars and bars[symbol].volume.as_double() >= LEAST_BAR_VOLUME
        }
        yield from self.desk.close(closes, self._closing, may_trade=not is_history)
        self._closing, self._opened = {}, {}

    def _bar_quote(self, bar: Bar) -> Quote:
        close = bar.close.as_double()
        instrument = self.cache.instrument(bar.bar_type.instrument_id)
        assert instrument is not None
        return Quote(close, close, bar.volume.as_double(), instrument.price_increment.as_double())

    def _on_price(self, instrument_id: InstrumentId, moment: int, price: float, half_spread: float) -> None:
        symbol = instrument_id.symbol.value
        self._tick_prices[symbol] = price
        if moment <= self._decided_at or self._bars or symbol in self._opened:
            return
        if any(book.waiting for book in self.desk.all_books):
            if not self._opening:
                self._alert(0, partial(self._open_session, self._day_of(moment)))
            volume = self._last_bar[symbol].volume.as_double() if symbol in self._last_bar else math.inf
            self._opening[symbol] = Quote(price, price, volume, half_spread)

    @guarded
    def _open_session(self, day: int) -> None:
        quotes, self._opening = self._opening, {}
        self._opened |= dict.fromkeys(quotes, 0.0)
        self.run_job(self.desk.open(day, quotes))
