"""One engine, one stream of sessions, and a venue for each sizer."""

import threading
from collections.abc import Iterable

from nautilus_trader.backtest import BacktestEngine, BacktestEngineConfig
from nautilus_trader.model import AccountType, ClientId, OmsType
from nautilus_trader.risk import RiskEngineConfig

from conformal_nt.data.panel import Panel
from conformal_nt.days import date_of
from conformal_nt.engine.conventions import ORDER_RATE, QUIET, SMALL_CACHE, UNMARKED, purge
from conformal_nt.engine.session_feed import SessionFeed
from conformal_nt.engine.simulated_strategy import SimulatedStrategy
from conformal_nt.engine.venues import MONEY
from conformal_nt.errors import RunError
from conformal_nt.market.bars import Bars
from conformal_nt.pipeline.trader import Trader

CLIENT = ClientId("FEED")

_ONE_AT_A_TIME = threading.Lock()  # a second engine in the process would silently stop the first from trading


def run_backtest(trader: Trader, panel: Panel, sessions: Iterable[Bars]) -> None:
    """Stream `sessions`, which are of `panel`, through the engine. The results are in the trader's journal."""
    config = BacktestEngineConfig(
        logging=QUIET,
        run_analysis=False,
        cache=SMALL_CACHE,
        portfolio=UNMARKED,
        risk_engine=RiskEngineConfig(max_order_submit_rate=ORDER_RATE),
    )
    feed = SessionFeed(trader, panel)
    with _ONE_AT_A_TIME:
        engine, strategy = BacktestEngine(config), SimulatedStrategy(feed)
        try:
            for account in feed.accounts.values():
                engine.add_venue(
                    account.venue, OmsType.NETTING, AccountType.MARGIN, [account.balance], MONEY,
                    fee_model=account.fees, bar_execution=False, use_message_queue=False,
                )  # fmt: skip
                for symbol in account.listings:
                    engine.add_instrument(account.instrument(symbol))
            engine.add_strategy(strategy)
            _stream(engine, strategy, feed, sessions)
            for account in feed.accounts.values():
                account.reconcile(engine.cache)
        finally:
            engine.end()
            engine.dispose()
        strategy.raise_if_failed()


def _stream(engine: BacktestEngine, strategy: SimulatedStrategy, feed: SessionFeed, sessions: Iterable[Bars]) -> None:
    trader, purged = feed.trader, 0
    for bars in sessions:
        is_session = trader.market.listings.is_session(bars.day, len(bars.symbols))
        for events in feed.events(bars):
            engine.add_data(events, CLIENT, validate=False, sort=True)
            engine.run(streaming=True)
            engine.clear_data()
            strategy.raise_if_failed()
        if is_session and trader.day != bars.day:
            raise RunError(f"the engine did not deliver the session of {date_of(bars.day)}")
        if len(trader.journal.fills) > purged:
            purged = len(trader.journal.fills)
            purge(engine.cache, strategy.clock.timestamp_ns())
