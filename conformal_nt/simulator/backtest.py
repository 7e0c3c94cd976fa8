"""One engine, one stream of bars, and a venue for each sizer."""

import threading
from collections.abc import Iterable
from typing import Any

from nautilus_trader.backtest import BacktestEngine, BacktestEngineConfig
from nautilus_trader.model import ClientId, OmsType
from nautilus_trader.risk import RiskEngineConfig

from conformal_nt.data.panel import Panel, Session
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.pipeline.desk import Desk
from conformal_nt.simulator.accounts import USD
from conformal_nt.simulator.engine_settings import ORDER_RATE, QUIET, SMALL_CACHE, UNMARKED, without_pandas
from conformal_nt.simulator.feed import SessionFeed

CLIENT = ClientId("FEED")


_ONE_AT_A_TIME = threading.Lock()  # a second engine in the process would silently stop the first from trading


def run_backtest(desk: Desk, panel: Panel, sessions: Iterable[Session]) -> None:
    """Stream `sessions`, which are of `panel`, through the engine. The results are in the desk's journal."""
    with _ONE_AT_A_TIME:
        _run(SessionFeed(desk, panel.symbols, panel.days[0]), sessions)


def _run(feed: SessionFeed, sessions: Iterable[Session]) -> None:
    config = BacktestEngineConfig(
        logging=QUIET,
        run_analysis=False,
        cache=SMALL_CACHE,
        portfolio=UNMARKED,
        risk_engine=RiskEngineConfig(max_order_submit_rate=ORDER_RATE),
    )
    with without_pandas():
        engine = BacktestEngine(config)
    try:
        for account in feed.accounts:
            balance = account.balance(account.book.ledger.cash)
            engine.add_venue(
                account.venue, OmsType.NETTING, account.account_type, [balance], USD,
                fee_model=account.fees, bar_execution=False,
            )  # fmt: skip
            for symbol in account.ids:
                engine.add_instrument(account.instrument(symbol))
        engine.add_strategy(feed.strategy)
        _stream(engine, feed, sessions)
        for account in feed.accounts:
            account.reconcile(engine.cache)
    finally:
        engine.end()
        engine.dispose()
        if feed.strategy.failure:
            feed.strategy.raise_if_failed()


def _stream(engine: BacktestEngine, feed: SessionFeed, sessions: Iterable[Session]) -> None:
    desk, cache, purged = feed.desk, engine.cache, 0

    def send(events: list[Any]) -> None:
        engine.add_data(events, CLIENT, validate=False, sort=True)
        engine.run(streaming=True)
        engine.clear_data()
        feed.strategy.raise_if_failed()

    for session in sessions:
        is_stray = desk.market.is_stray(len(session.symbols))
        if opening := feed.opening(session):
            send(opening)
        send(feed.closing(session))
        if desk.day != session.day and not is_stray:
            raise RunError(f"the engine did not deliver the session of {date_of(session.day)}")
        if len(desk.journal.fills) > purged:  # closed orders slow every later fill
            purged, now = len(desk.journal.fills), feed.strategy.clock.timestamp_ns()
            cache.purge_closed_orders(now)
            cache.purge_closed_positions(now)
            cache.purge_account_events(now)
