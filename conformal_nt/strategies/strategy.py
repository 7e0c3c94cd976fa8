"""The strategy for a user's own engine: daily bars in, orders out."""

import datetime
import logging
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from nautilus_trader.model import AccountType, Bar, BarType, ClientId, QuoteTick, TradeTick

from conformal_nt.assembly import make_trader
from conformal_nt.data.inputs import Inputs, read_tables, use_tables
from conformal_nt.data.survey import require_settled
from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.errors import InputError, RunError
from conformal_nt.pipeline.bars import Bars
from conformal_nt.pipeline.jumps import suspects
from conformal_nt.pipeline.trader import Closing, Opening
from conformal_nt.state import pack, unpack
from conformal_nt.state.migrations.strategies import STRATEGY_FORMAT, upgraded_strategy
from conformal_nt.strategies.config import ConformalStrategyConfig
from conformal_nt.strategies.execution import ExecutingStrategy
from conformal_nt.strategies.failures import guarded
from conformal_nt.strategies.gateway import DirectGateway
from conformal_nt.strategies.instruments import terms_of
from conformal_nt.strategies.markers import MARKER, SessionClose, SessionOpen
from conformal_nt.strategies.plain_feed import PlainFeed
from conformal_nt.trading.orders import Order

if TYPE_CHECKING:
    from conformal_nt.report.run import Run

STATE_KEY = "conformal-nt"
NO_CLIENT = ClientId("CATALOG")


class ConformalStrategy(ExecutingStrategy):
    """Assembles each session's bars, decides once, and trades at the first price that follows.

    That price is a later tick where the feed has ticks, and the next close where it has only bars. Call
    `raise_if_failed` after a run.
    """

    def __init__(self, config: ConformalStrategyConfig) -> None:
        self.options = config
        daily = BarType.from_str(f"ANY.ANY-{config.bar_spec}")
        self.symbol_of = {
            BarType(one, daily.spec, daily.aggregation_source): one.symbol.value for one in config.instrument_ids
        }
        super().__init__(config)

    def on_reset(self) -> None:
        super().on_reset()
        self._inputs = Inputs(self.options.settings)
        self._has_started = self._has_logged_failure = self._asked_the_catalog = False
        self._plain: PlainFeed | None = None
        self._bars: list[Bar] = []  # up to the next marker, or until history has arrived
        self._awaited_responses = 0
        self._saved: dict[str, Any] | None = None

    def on_start(self) -> None:
        options = self.options
        if not self._has_started:
            self._set_up()
        for bar_type in self.symbol_of:
            self.subscribe_bars(bar_type)
        if self._plain is None:
            self.subscribe_data(MARKER)
        else:
            for one in options.instrument_ids:
                self.subscribe_trades(one)
                self.subscribe_quotes(one)
            if options.warmup_days:
                self._request_history()
        super().on_start()

    def on_save(self) -> dict[str, bytes]:
        if self._working:
            raise RunError("the strategy cannot be saved while its orders are being filled")
        decided_at = self._plain.decided_at if self._plain else 0
        return {
            STATE_KEY: pack({"format": STRATEGY_FORMAT, "trader": self.trader.get_state(), "decided_at": decided_at})
        }

    def on_load(self, state: dict[str, bytes]) -> None:
        if self._has_started:
            raise RunError("load a saved state before the strategy starts")
        if STATE_KEY in state:
            self._saved = unpack(state[STATE_KEY])

    @guarded
    def on_bar(self, bar: Bar) -> None:
        plain = self._plain
        if plain and not self._awaited_responses:
            plain.take_bar(bar)
            return
        self._bars.append(bar)
        if plain:
            if not self._asked_the_catalog and plain.is_replayed(bar):
                # A backtest's venue never answers for the dates that a catalog lacks, as before a listing. A request
                # that names no real client is served by the catalog alone.
                self._asked_the_catalog = True
                self._request_history(NO_CLIENT)
            plain.alert(plain.deadline_secs, self._require_history)

    @guarded
    def on_data(self, data: Any) -> None:
        marker = data.data
        if isinstance(marker, SessionOpen):
            self.take(Opening(self.day_of(marker.ts_event), marker.quotes, marker.actions))
        elif isinstance(marker, SessionClose) and (marker.bars or self._bars):
            bars, self._bars = self._bars, []
            self.take(Closing(marker.bars or self.cross_section(bars, marker), marker.quotes))

    @guarded
    def on_historical_bars(self, bars: Sequence[Bar]) -> None:
        plain = self._plain
        if plain is None or not self._awaited_responses:
            return
        self._bars += bars
        if bars:
            plain.history_ends = max(plain.history_ends or 0, self.day_of(max(bar.ts_event for bar in bars)))
        self._awaited_responses -= 1
        if not self._awaited_responses:
            if plain.history_ends is None:
                raise InputError("warmup_days asked for history, and neither a catalog nor a data client had any")
            history, self._bars = self._bars, []
            plain.take_history(history)

    @guarded
    def on_trade(self, trade: TradeTick) -> None:
        if self._plain:
            self._plain.take_price(trade.instrument_id.symbol.value, trade.ts_event, trade.price.as_double(), 0.0)

    @guarded
    def on_quote(self, quote: QuoteTick) -> None:
        bid, ask = quote.bid_price.as_double(), quote.ask_price.as_double()
        if self._plain:
            self._plain.take_price(quote.instrument_id.symbol.value, quote.ts_event, (bid + ask) / 2, (ask - bid) / 2)

    def results(self) -> "Run":
        """The tables and the report that `compare` would give for this strategy's own trading so far."""
        from conformal_nt.analysis.results import Results
        from conformal_nt.report.run import make_run

        self.raise_if_failed()
        results = Results(self._inputs, self.trader.pipeline, self.trader.journal, self.trader.instruments)
        results.add_books()
        return make_run("strategy", *results.finish({}))

    def fail(self, error: BaseException) -> None:
        if not self._has_logged_failure:
            # A node gives no handle on a strategy that it built from a config, and its own log may be off.
            self._has_logged_failure = True
            logging.getLogger("conformal_nt").error(
                "The strategy stopped, and its results are not valid.", exc_info=error
            )
            self.log.error(f"conformal-nt stopped: {error!r}")
        super().fail(error)

    def take(self, event: Opening | Closing) -> None:
        known_jumps = len(self.trader.journal.jumps)
        super().take(event)
        if len(self.trader.journal.jumps) > known_jumps:
            futures = any(one.settles_daily for one in self._instruments.values())
            require_settled(suspects(self.trader.journal.jumps), "the strategy's bars", futures)

    def check_fill(self, order: Order, price: float) -> None:
        if self._plain:
            self._plain.check_fill(order, price)

    @guarded
    def call_guarded(self, action: Callable[[], None]) -> None:
        action()

    def day_of(self, nanos: int) -> int:
        return (nanos + int(self.options.day_offset_hours * 3600e9)) // NANOS_PER_DAY

    def cross_section(self, bars: list[Bar], marker: SessionClose | None = None) -> Bars:
        """The engine's bars of one session, as the core takes them."""
        day, symbols = self.day_of(bars[0].ts_event), [self.symbol_of[bar.bar_type] for bar in bars]
        opened, high, low, close, volume = np.array(
            [(bar.open, bar.high, bar.low, bar.close, bar.volume) for bar in bars], np.float64
        ).T
        if not self._instruments[symbols[0]].settles_daily:
            return Bars(day, symbols, close, opened, high, low, volume)
        quoted = close if marker is None or marker.quoted is None else marker.quoted
        if len(quoted) != len(bars):
            raise RunError(f"the session's marker describes {len(quoted)} bars, and {len(bars)} arrived")
        offset, rolled = quoted - close, np.isin(symbols, marker.rolled if marker else ())
        return Bars(
            day,
            symbols,
            quoted,
            opened + offset,
            high + offset,
            low + offset,
            volume,
            backadj_close=close,
            rolled=rolled,
        )

    def _set_up(self) -> None:
        options, inputs = self.options, self._inputs
        listed = {one.symbol.value: self.cache.instrument(one) for one in options.instrument_ids}
        for one in options.instrument_ids:
            if listed[one.symbol.value] is None:
                raise InputError(f"the instrument {one} is not in the engine's cache")
        use_tables(inputs, read_tables(inputs))
        for name, table in (("predictions", inputs.tables.predictions), ("features", inputs.tables.features)):
            if table is not None and listed.keys().isdisjoint(table["symbol"].unique()):
                raise InputError(f"no symbol of the {name}, such as {table['symbol'][0]}, is among instrument_ids")
        self._instruments = terms_of(listed, inputs)
        self.trader, self.gateway = make_trader(inputs, self._instruments, self._venue_cash), DirectGateway(listed)
        decided_at = 0
        if self._saved:
            futures = {symbol: one.multiplier for symbol, one in self._instruments.items() if one.settles_daily}
            (sizer,) = self.trader.books
            saved = upgraded_strategy(self._saved, options.settings.to_json(), sizer, futures or None)
            self.trader.set_state(saved["trader"])
            decided_at = saved["decided_at"]
        if options.deadline_secs is not None:
            self._plain = PlainFeed(self, options.deadline_secs, decided_at)
        self._has_started = True

    def _request_history(self, client: ClientId | None = None) -> None:
        start = self.clock.utc_now() - datetime.timedelta(self.options.warmup_days)
        self._awaited_responses = len(self.symbol_of)
        for bar_type in self.symbol_of:
            self.request_bars(bar_type, start, client_id=client)

    def _require_history(self) -> None:
        if self._awaited_responses:
            raise RunError(
                f"warmup_days asked for history, and {self._awaited_responses} request(s) got no answer within "
                "deadline_secs: give the engine a catalog, or a data client that serves bars"
            )

    def _venue_cash(self) -> float:
        first, *others = self.options.instrument_ids
        account, instrument = self.cache.account_for_venue(first.venue), self.cache.instrument(first)
        is_one_cash_account = account and account.account_type == AccountType.CASH
        if not (account and instrument and is_one_cash_account) or any(one.venue != first.venue for one in others):
            return math.inf
        free = account.balance_free(instrument.quote_currency)
        return float(free.as_double()) if free else 0.0
