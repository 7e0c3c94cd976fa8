"""The strategy: daily bars in, orders out."""

import datetime
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from nautilus_trader.model import AccountType, Bar, ClientId, QuoteTick, TradeTick

from conformal_nt.data.inputs import Inputs, load_tables
from conformal_nt.errors import InputError, RunError
from conformal_nt.pipeline.desk import Desk
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.state import pack, unpack
from conformal_nt.strategies.execution import DeskStrategy
from conformal_nt.strategies.failures import guarded, keep_interrupts
from conformal_nt.strategies.markers import MARKER, SessionClose, SessionOpen
from conformal_nt.strategies.plain_feed import PlainFeed

if TYPE_CHECKING:
    from conformal_nt.report.run import Run

STATE_KEY = "conformal-nt"
NO_CLIENT = ClientId("CATALOG")


class ConformalStrategy(DeskStrategy):
    """Assembles each session's bars, decides once, and trades at the first price that follows.

    That price is a later tick where the feed has ticks, and the next close where it has only bars. Call
    `raise_if_failed` after a run.
    """

    def on_reset(self) -> None:
        super().on_reset()
        self._inputs = Inputs(self.options.settings)
        self._plain: PlainFeed | None = None
        self._bars: list[Bar] = []  # up to the next marker, or until history has arrived
        self._awaited_responses = 0
        self._asked_the_catalog = False
        self._saved: dict[str, Any] = {"decided_at": 0}
        self._release_interrupts: Callable[[], Any] = lambda: None

    def on_start(self) -> None:
        options = self.options
        if not self.routes:
            self._set_up_desk()
        if "desk" in self._saved:
            self.desk.set_state(self._saved.pop("desk"))
        for bar_type in self.symbol_of:
            self.subscribe_bars(bar_type)
        if options.deadline_secs is None:
            self.subscribe_data(MARKER)
        else:
            self._plain = self._plain or PlainFeed(self, options.deadline_secs, self._saved["decided_at"])
            for one in options.instrument_ids:
                self.subscribe_trades(one)
                self.subscribe_quotes(one)
            if options.warmup_days:
                self._request_history()
        self._release_interrupts = keep_interrupts(self)

    def on_stop(self) -> None:
        self._release_interrupts()

    def on_save(self) -> dict[str, bytes]:
        if not self.idle:
            raise RunError("the strategy cannot be saved while its orders are being filled")
        decided_at = self._plain.decided_at if self._plain else 0
        return {STATE_KEY: pack({"desk": self.desk.get_state(), "decided_at": decided_at})}

    def on_load(self, state: dict[str, bytes]) -> None:
        if self.routes:
            raise RunError("load a saved state before the strategy starts")
        if STATE_KEY in state:
            self._saved = unpack(state[STATE_KEY])

    def on_bar(self, bar: Bar) -> None:
        if self._plain is None:  # the hot path of every backtest
            self._bars.append(bar)
        else:
            self._on_plain_bar(self._plain, bar)

    @guarded
    def on_data(self, data: Any) -> None:
        marker = data.data
        if isinstance(marker, SessionOpen):
            self.run_job(self.desk.open(self.day_of(marker.ts_event), marker.quotes))
        elif isinstance(marker, SessionClose) and self._bars:
            bars, self._bars = self._bars, []
            self.run_job(self.desk.close(self.closes_of(bars, marker.quoted), marker.quotes, marker.rolled))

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
        from conformal_nt.analysis.results import Findings

        self.raise_if_failed()
        findings = Findings("strategy", self._inputs, self.desk.pipeline, self.desk.journal)
        findings.add_books()
        return findings.finish({})

    def check_fill(self, symbol: str, price: float) -> None:
        if self._plain:
            self._plain.check_fill(symbol, price)

    @guarded
    def _on_plain_bar(self, plain: PlainFeed, bar: Bar) -> None:
        if not self._awaited_responses:
            plain.take_bar(bar)
            return
        self._bars.append(bar)
        if not self._asked_the_catalog and plain.is_replayed(bar):
            # A backtest's venue never answers for the dates that a catalog lacks, as before a listing. A request
            # that names no real client is served by the catalog alone.
            self._asked_the_catalog = True
            self._request_history(NO_CLIENT)
        plain.alert(plain.deadline_secs, self._require_history)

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

    def _set_up_desk(self) -> None:
        settings, multipliers = self.options.settings, {}
        instruments = {one.symbol.value: one for one in self.options.instrument_ids}
        for symbol, one in instruments.items():
            if (instrument := self.cache.instrument(one)) is None:
                raise InputError(f"the instrument {one} is not in the engine's cache")
            multipliers[symbol] = instrument.multiplier.as_double() * (instrument.type_name == "FuturesContract")
        futures = all(multipliers.values())
        if any(multipliers.values()) and not futures:
            raise InputError("instrument_ids mixes futures with other instruments: give each kind its own strategy")
        inputs = self._inputs
        load_tables(inputs)
        for name, table in (("predictions", inputs.tables.predictions), ("features", inputs.tables.features)):
            if table is not None and instruments.keys().isdisjoint(table["symbol"].unique()):
                raise InputError(f"no symbol of the {name}, such as {table['symbol'][0]}, is among instrument_ids")
        pipeline = Pipeline(settings, inputs.tables, futures=futures)
        self.desk = Desk(pipeline, multipliers if futures else None, inputs.rate)
        for sizer, book in self.desk.books.items():
            self.routes[sizer] = instruments
            book.foreign_venue, book.venue_cash = True, self._venue_cash

    def _venue_cash(self) -> float:
        first, *others = self.options.instrument_ids
        account, instrument = self.cache.account_for_venue(first.venue), self.cache.instrument(first)
        is_one_cash_account = account and account.account_type == AccountType.CASH
        if not (account and instrument and is_one_cash_account) or any(one.venue != first.venue for one in others):
            return math.inf
        free = account.balance_free(instrument.quote_currency)
        return float(free.as_double()) if free else 0.0
