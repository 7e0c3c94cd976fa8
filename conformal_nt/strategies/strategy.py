"""The strategy for a user's own engine: daily bars in, orders out."""

import time
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from nautilus_trader.model import Bar, OrderFilled, QuoteTick, TradeTick

from conformal_nt.assembly import make_trader
from conformal_nt.data.survey import require_settled
from conformal_nt.days import NANOS_PER_DAY, date_of
from conformal_nt.engine.guarded import GuardedStrategy, guarded
from conformal_nt.errors import InputError, RunError
from conformal_nt.execution.venue_terms import terms_of
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import in_doubt
from conformal_nt.pipeline.bounding import JournalBounds
from conformal_nt.pipeline.trader import Closing, Opening, Stage
from conformal_nt.state import pack, unpack
from conformal_nt.state.formats import STRATEGY_FORMAT
from conformal_nt.state.migrations.strategies import upgraded_strategy
from conformal_nt.strategies.config import ConformalStrategyConfig
from conformal_nt.strategies.engine_bars import cross_section
from conformal_nt.strategies.growing_tables import DATED, RunningChecks, awaits_forecasts, has_files, read_inputs
from conformal_nt.strategies.history_requests import HistoryRequests
from conformal_nt.strategies.incidents import LOG, Incident
from conformal_nt.strategies.markers import MARKER, SessionClose, SessionOpen
from conformal_nt.strategies.plain_feed import PlainFeed
from conformal_nt.strategies.reconciler import Reconciler
from conformal_nt.strategies.resumption import Resumption
from conformal_nt.strategies.sessions import Sessions
from conformal_nt.strategies.stamps import Stamps
from conformal_nt.strategies.venue_accounts import Accounts
from conformal_nt.strategies.venue_orders import Orders
from conformal_nt.trading.orders import Order
from conformal_nt.trading.sizes import FLAT

if TYPE_CHECKING:
    from conformal_nt.report.run import Run

STATE_KEY = "conformal-nt"


class ConformalStrategy(GuardedStrategy):
    """Assembles each session's bars, decides once, and trades at the first price that follows.

    That price is a later tick where the feed has ticks, and the next close where it has only bars. Call
    `raise_if_failed` or `results` after a run. `incidents` lists what went wrong without stopping it.
    """

    def __init__(self, config: ConformalStrategyConfig) -> None:
        self.options = config
        self._bar_types = {bar_type.standard() for bar_type in config.bar_types}
        super().__init__(config)

    def on_reset(self) -> None:
        super().on_reset()
        self.incidents: list[Incident] = []
        self._loaded: dict[str, bytes] = {}
        self._has_started = self._has_reconciled = self._has_logged_failure = self._is_damaged = False
        self._plain: PlainFeed | None = None
        self._history: HistoryRequests | None = None
        self._bars: list[Bar] = []  # up to the next marker, or until history has arrived
        self._decided_at = 0  # as it was loaded
        self._checks = RunningChecks()
        self._first_live_day: int | None = None
        self._may_lack_history = False  # from a live start until its first bar

    # What a user can ask

    @property
    def idle(self) -> bool:
        """Whether it has dealt with every session and price so far, and is not waiting for an order."""
        return not self._has_started or self._orders.idle

    @property
    def is_loaded(self) -> bool:
        return bool(self._loaded)

    @property
    def positions(self) -> dict[str, Decimal]:
        """The signed units that its ledger holds, by symbol."""
        return dict(self._orders.book.ledger.positions) if self._has_started else {}

    def results(self) -> "Run":
        """The tables and the report that `compare` would give for this strategy's own trading since it started."""
        from conformal_nt.strategies.as_run import run_of  # the report's libraries are slow to import

        self.raise_if_failed()
        if not self._has_started:
            raise RunError("the strategy has no results before it has started")
        self._bounds.catch_up()
        return run_of(self.trader, self._inputs, self.incidents)

    # The engine's handlers

    def on_start(self) -> None:
        try:
            if not self._has_started:
                self._set_up()
            self._subscribe()
        except Exception as error:
            self._keep_failure(error)
            raise
        super().on_start()

    def on_stop(self) -> None:
        if self._has_started and self.failure is None:
            self.call_guarded(self._finish_without_sending)
        super().on_stop()

    def on_save(self) -> dict[str, bytes]:
        if not self._has_reconciled:
            return self._loaded
        if self._is_damaged:
            raise RunError("a fault may have left the state half changed: keep the last state that was saved")
        plain = self._plain
        self._bounds.catch_up()
        state = {
            "format": STRATEGY_FORMAT,
            "trader": self.trader.get_state(),
            "loss_bound": self._bounds.bound.get_state(),
            "decided_at": plain.decided_at if plain else 0,
            "decided_on": self._resumption.last_decision,
            "bars": [bar.to_dict() for bar in (plain.bars.values() if plain else self._bars)],
            "orders": self._orders.get_state(),
            "holdings": self._reconciler.get_state(),
            "sessions": self._sessions.get_state(),
        }
        return {STATE_KEY: pack(state)}

    def on_load(self, state: dict[str, bytes]) -> None:
        if self._has_started:
            raise RunError("load a saved state before the strategy starts")
        if STATE_KEY in state:
            unpack(state[STATE_KEY])  # damaged bytes are refused here, and not at the start
            self._loaded = {STATE_KEY: state[STATE_KEY]}

    @guarded
    def on_bar(self, bar: Bar) -> None:
        if bar.bar_type.standard() not in self._bar_types:
            return
        plain, history = self._plain, self._history
        if plain and history and self._may_lack_history and not history.awaited:
            # The node may have started while a session was open, whose bar no subscription then sends.
            self._may_lack_history = False
            if plain.day is not None and self._sessions.between(plain.day, self.stamps.day_of(bar)):
                self._bars.append(bar)
                self._first_live_day = self.stamps.day_of(bar)
                history.request(plain.day * NANOS_PER_DAY)
                return
        if plain is None or (history and history.awaited):
            self._bars.append(bar)
        else:
            plain.take_bar(bar)

    @guarded
    def on_historical_bars(self, bars: Sequence[Bar]) -> None:
        if self._history:
            self._history.take(bars)

    @guarded
    def on_data(self, data: Any) -> None:
        marker = data.data
        if isinstance(marker, SessionOpen):
            self.take(Opening(self.session_at(marker.ts_event), marker.quotes, marker.actions))
        elif isinstance(marker, SessionClose) and (marker.bars or self._bars):
            bars, self._bars = self._bars, []
            section = marker.bars or self.cross_section(bars, marker)
            self.require_forecasts(section.day)
            self.take(Closing(section, marker.quotes))

    @guarded
    def on_trade(self, trade: TradeTick) -> None:
        self._take_price(trade, trade.price.as_double(), 0.0)

    @guarded
    def on_quote(self, quote: QuoteTick) -> None:
        bid, ask = quote.bid_price.as_double(), quote.ask_price.as_double()
        self._take_price(quote, (bid + ask) / 2, (ask - bid) / 2)

    @guarded
    def on_order_filled(self, event: OrderFilled) -> None:
        # An earlier fill is part of the positions that reconciling will find.
        if self._has_reconciled and event.instrument_id in self.options.instrument_ids:
            self._orders.take_fill(event)

    @guarded
    def on_order_denied(self, event: Any) -> None:
        self._orders.take_refusal(event, "denied")

    @guarded
    def on_order_rejected(self, event: Any) -> None:
        self._orders.take_refusal(event, "rejected")

    @guarded
    def on_order_canceled(self, event: Any) -> None:
        self._orders.take_refusal(event, "cancelled")

    @guarded
    def on_order_expired(self, event: Any) -> None:
        self._orders.take_refusal(event, "expired")

    @guarded
    def on_order_fill_voided(self, event: Any) -> None:
        raise RunError(
            f"the venue took back a fill of {event.instrument_id}: start again from the last saved state, with "
            "unexplained_positions='adopt'"
        )

    def fail(self, error: BaseException) -> None:
        # A Ctrl-C that came between two handlers is already the failure, and has cut nothing short.
        self._is_damaged = self._is_damaged or error is not self.failure
        self._keep_failure(error)
        super().fail(error)

    # What its parts ask of it

    def take(self, event: Opening | Closing, is_history: bool = False) -> None:
        self._reconcile()
        self._resumption.check(event, self._today(), is_history=is_history)
        self._orders.poll_unclaimed()
        if isinstance(event, Closing) and not is_history:
            self._orders.cancel_late_orders()
        if isinstance(event, Closing):
            self._checks.take(event.bars, self._inputs)
        self.trader.take(event)
        self._orders.advance()
        if isinstance(event, Closing):
            self._check_session()

    def report(self, kind: str, detail: str, symbol: str = "", quantity: Decimal = FLAT) -> None:
        incident = Incident(date_of(self._today()), kind, symbol, float(quantity), detail)
        self.incidents.append(incident)
        LOG.warning("%s", incident)
        self.log.warning(str(incident))

    def before_booking(self, order: Order, price: float) -> None:
        if plain := self._plain:
            plain.check_fill(order, price)
            book = self._orders.book
            if order.quantity * book.ledger.held(order.symbol) < 0 and book.plan.rules.max_volume_share is None:
                plain.reopen(book.plan.unfunded)  # they ticked first, and were waiting for this cash

    def session_at(self, moment: int) -> int:
        """The day that a trade at `moment` counts towards, which is never one whose close has been booked."""
        day, closed = self.stamps.day_at(moment), self.trader.day
        if Stage.MARK in self.trader.stages:
            return self.trader.today
        return day if closed is None else max(day, closed + 1)

    def is_current(self, day: int) -> bool:
        """Whether the closes of a past session are still the venue's last prices."""
        return self.stamps.is_live and self._sessions.between(day, self._today()) <= self._sessions.allowed_gap

    def cross_section(self, bars: list[Bar], marker: SessionClose | None = None) -> Bars:
        futures = self.trader.instruments.usual.settles_daily
        return cross_section(self.stamps.day_of(bars[0]), bars, marker, futures=futures)

    def has_forecasts(self, day: int) -> bool:
        """Live, a model may still be writing the session's predictions, and its file may be half written."""
        with suppress(InputError):
            return self._read_tables_for(day)
        return False

    def require_forecasts(self, day: int) -> None:
        if not self._read_tables_for(day):
            self.report("no forecasts", f"none had been written for {date_of(day)}, so that session decides nothing")

    # Starting

    def _set_up(self) -> None:
        options, settings = self.options, self.options.settings
        self.listed: dict[str, Any] = {one.symbol.value: self.cache.instrument(one) for one in options.instrument_ids}
        for one in options.instrument_ids:
            if self.listed[one.symbol.value] is None:
                raise InputError(f"the instrument {one} is not in the engine's cache")
        is_live = abs(self.clock.timestamp_ns() - time.time_ns()) < 60 * 10**9  # a backtest's clock is in the past
        dated = [role for role in DATED if role in settings.tables]
        self.stamps = Stamps(options.day_offset_hours, dated, is_live=is_live)
        self._inputs = read_inputs(settings, self.listed)
        self._tables_read_for: int | None = None
        self._accounts = Accounts(self.cache, self.listed.values())
        instruments = terms_of(self.listed, self._inputs, can_short=self._accounts.can_borrow)
        self._accounts.require_fit(settings)
        self.trader = make_trader(self._inputs, instruments, self._spendable_cash)
        self.trader.check_close = self._check_jumps
        self._sessions = Sessions(settings.calendar, options.max_gap_sessions)
        self._resumption = Resumption(self, self._sessions)
        self._reconciler = Reconciler(self, options.unexplained_positions)
        self._orders = Orders(self, options.order_timeout_secs, self._reconciler.is_apart)
        self._bounds = JournalBounds(self.trader, settings.risk_levels)
        if self.is_loaded:
            self._restore()
        if is_live:  # a backtest's account is always flat at the start, so there the check waits for the first session
            self._reconcile()
        if not self.is_loaded:
            self._accounts.require_capital(settings.cash)
        if options.deadline_secs is not None:
            self._plain = PlainFeed(self, options.deadline_secs, self._decided_at)
            if options.warmup_days:
                self._history = HistoryRequests(
                    self, options.bar_types, options.deadline_secs, self._catch_up, is_live=is_live
                )
        self._has_started = True

    def _restore(self) -> None:
        trader, (sizer,) = self.trader, self.trader.books
        futures = {symbol: one.multiplier for symbol, one in trader.instruments.items() if one.settles_daily}
        state = upgraded_strategy(
            unpack(self._loaded[STATE_KEY]), self.options.settings.to_json(), sizer, futures or None
        )
        if sizer not in state["trader"]["books"]:
            raise InputError(f"sizer: the saved strategy used {', '.join(state['trader']['books'])}, and not {sizer}")
        trader.set_state(state["trader"])
        self._bounds = JournalBounds(trader, self.options.settings.risk_levels, state["loss_bound"])
        self._orders.set_state(state["orders"])
        self._reconciler.set_state(state["holdings"])
        self._sessions.set_state(state["sessions"])
        self._decided_at, self._resumption.decided_on = state["decided_at"], state["decided_on"]
        if dropped := sorted(self.trader.books[sizer].ledger.positions.keys() - self.listed.keys()):
            raise InputError(f"instrument_ids leaves out {', '.join(dropped)}, which the saved strategy holds")
        for symbol in trader.books[sizer].plan.waiting - self.listed.keys():
            trader.books[sizer].plan.forget(symbol)
        bars = map(Bar.from_dict, state["bars"])
        self._bars = [bar for bar in bars if bar.bar_type.standard() in self._bar_types]

    def _reconcile(self) -> None:
        if not self._has_reconciled:
            self._reconciler.reconcile(self._orders, self._decided_at)
            self._orders.advance(may_send=False)  # the prices of a round that was cut short are gone
            self._has_reconciled = True

    def _subscribe(self) -> None:
        options, last_day = self.options, self.trader.day
        self._resumption.begin()
        self._may_lack_history = self.stamps.is_live
        for bar_type in options.bar_types:
            self.subscribe_bars(bar_type)
        if self._plain is None:
            self.subscribe_data(MARKER)
            return
        for one in options.instrument_ids:
            self.subscribe_trades(one)
            self.subscribe_quotes(one)
        if self._history:
            first_day = self._today() - options.warmup_days if last_day is None else last_day
            self._history.request(first_day * NANOS_PER_DAY)
        else:
            self._catch_up([])

    def _catch_up(self, history: list[Bar]) -> None:
        """Take in the past, and then the bars that were waiting for it."""
        assert self._plain
        if self._history and not history and self._plain.day is None:
            raise InputError("warmup_days asked for history, and neither a catalog nor a data client had any")
        if self._first_live_day is not None:
            history = [bar for bar in history if self.stamps.day_of(bar) < self._first_live_day]
        last_past_day = max(map(self.stamps.day_of, history), default=None)
        waiting, self._bars = self._bars, []
        covered = [bar for bar in waiting if last_past_day is not None and self.stamps.day_of(bar) < last_past_day]
        if history:
            self._plain.take_history(history + covered)
        for bar in waiting:
            self._plain.take_bar(bar)

    # Running

    def _take_price(self, tick: TradeTick | QuoteTick, price: float, half_spread: float) -> None:
        if self._plain and not (self._history and self._history.awaited):
            self._plain.take_price(tick.instrument_id.symbol.value, tick.ts_event, price, half_spread)

    def _check_session(self) -> None:
        if self.trader.day is not None:
            self._sessions.note(self.trader.day)
        self._reconciler.check_splits()

    def _check_jumps(self, *, is_last: bool = False) -> None:
        """A close that is set aside may yet prove a bad tick, unless no bar is to follow."""
        trader, judge = self.trader, self.trader.market.judge
        doubts = in_doubt(trader.journal.jumps) if judge.last else []
        # It is too late for "splits" to answer for a jump that shows only once it is undone, and has cost nothing.
        doubts = [
            jump for jump in doubts if (is_last or jump.verdict != "mixed") and (jump.is_unclear or not judge.policy)
        ]
        require_settled(doubts, "the strategy's bars", trader.instruments.usual.settles_daily)

    def _read_tables_for(self, day: int) -> bool:
        """Live, read the files afresh for each session. Says whether they have its forecasts."""
        if not (self.stamps.is_live and has_files(self.options.settings)) or self._tables_read_for == day:
            return True
        self._inputs = read_inputs(self._inputs.settings, self.listed, self._inputs.tables)
        self.trader.pipeline.user_data, self.trader.rate = self._inputs.tables, self._inputs.rate
        if awaits_forecasts(self._inputs, day):
            return False
        self._tables_read_for = day
        return True

    def _finish_without_sending(self) -> None:
        self._orders.stop_waiting("it was still open when the strategy stopped")
        if self._has_reconciled:
            self._orders.advance(may_send=False)
        if not self.stamps.is_live:  # the data has ended, and no deadline will come
            if self._history:
                self._history.require_answers()
            if self._plain:
                self._plain.close_session(stale=True)
            self._check_jumps(is_last=True)

    def _spendable_cash(self) -> float:
        free, book = self._accounts.free_cash(), self._orders.book
        reserved = self._orders.reserved_cash()
        return min(free, book.ledger.cash + book.plan.credit - reserved) if reserved else free

    def _today(self) -> int:
        return self.stamps.day_at(self.clock.timestamp_ns())

    def _keep_failure(self, error: BaseException) -> None:
        self.failure = self.failure or error
        if not self._has_logged_failure:
            # A node gives no handle on a strategy that it built from a config, and its own log may be off.
            self._has_logged_failure = True
            LOG.error("The strategy stopped, and its results are not valid.", exc_info=error)
            self.log.error(f"conformal-nt stopped: {error!r}")
