"""Sessions through a real `LiveNode`, with a Python data client and the sandbox execution client."""

import asyncio
from collections.abc import Callable
from typing import Any

from nautilus_trader.adapters.sandbox import SandboxExecutionClientConfig, SandboxExecutionClientFactory
from nautilus_trader.common import Environment
from nautilus_trader.config import DataClientConfig
from nautilus_trader.live import LiveNode, LiveRiskEngineConfig
from nautilus_trader.live.clients import DataClientFactory, MarketDataClient
from nautilus_trader.model import AccountType, OmsType, TraderId

from conformal_nt.data.panel import Panel
from conformal_nt.engine.conventions import ORDER_RATE, QUIET, SMALL_CACHE, UNMARKED
from conformal_nt.engine.own_loop import in_own_loop
from conformal_nt.engine.session_feed import SessionFeed
from conformal_nt.engine.simulated_strategy import SimulatedStrategy
from conformal_nt.engine.venues import MONEY
from conformal_nt.errors import RunError
from conformal_nt.market.bars import Bars
from conformal_nt.pipeline.trader import Trader

PATIENCE_SECONDS = 30


def run_sandbox(trader: Trader, panel: Panel, commit: Callable[[Bars], None]) -> None:
    """Play `panel` to a trader with one book, and call `commit` after each date."""
    in_own_loop(lambda: asyncio.run(_Player(SessionFeed(trader, panel), panel, commit).run()))


class _Client(MarketDataClient):
    """Sends what it is handed."""

    def __init__(self, instruments: list[Any], **engine_parts: Any) -> None:
        super().__init__(**engine_parts)
        self.instruments = instruments

    async def _connect(self) -> None:
        for instrument in self.instruments:
            self._handle_instrument(instrument)

    async def _disconnect(self) -> None:
        """There is no connection."""

    def send(self, events: list[Any]) -> None:
        for event in events:
            self._handle_data(event)


class _Player:
    def __init__(self, feed: SessionFeed, panel: Panel, commit: Callable[[Bars], None]) -> None:
        self.feed, self.panel, self.commit = feed, panel, commit
        (self.account,) = feed.accounts.values()
        self.settled = asyncio.Event()
        self.strategy = SimulatedStrategy(feed, self.settled.set)
        self.clients: list[_Client] = []

    async def run(self) -> None:
        node = self._node()
        handle, cache = node.handle(), node.cache
        running = asyncio.ensure_future(node.run_async())
        playing = asyncio.ensure_future(self._play(cache))
        try:
            await asyncio.wait((running, playing), return_when=asyncio.FIRST_COMPLETED)
        finally:
            finished = playing.done()
            playing.cancel()
            handle.stop()
            await asyncio.wait((running,))
            node.dispose()
        self.strategy.raise_if_failed()
        if not finished:
            raise RunError(f"the live node stopped early: {running.exception()}")
        playing.result()

    def _node(self) -> Any:
        account, clients = self.account, self.clients

        class Factory(DataClientFactory):
            @staticmethod
            def create(**engine_parts: Any) -> _Client:
                instruments = [account.instrument(symbol) for symbol in account.listings]
                clients.append(_Client(instruments, venue=account.venue, **engine_parts))
                return clients[-1]

        sandbox = SandboxExecutionClientConfig(
            account.venue, [account.balance], base_currency=MONEY, oms_type=OmsType.NETTING,
            account_type=AccountType.MARGIN, bar_execution=False, fee_model=account.fees,
        )  # fmt: skip
        node = (
            LiveNode.builder("conformal-nt", TraderId("PAPER-001"), Environment.SANDBOX)
            .with_logging(QUIET)
            .with_cache_config(SMALL_CACHE)
            .with_portfolio_config(UNMARKED)
            .with_risk_engine_config(LiveRiskEngineConfig(max_order_submit_rate=ORDER_RATE))
            .with_reconciliation(False)
            .with_delay_post_stop_secs(0)
            .with_delay_shutdown_secs(0)
            .add_data_client(account.venue.value, Factory, DataClientConfig())
            .add_simulated_exec_client(account.venue.value, SandboxExecutionClientFactory(), sandbox)
            .build()
        )
        node.add_strategy(self.strategy)
        return node

    async def _play(self, cache: Any) -> None:
        await self._settle()  # the strategy has started
        for bars in self.panel:
            for events in self.feed.events(bars):
                self.clients[-1].send(events)
                await self._settle()
            self.account.reconcile(cache)
            self.commit(bars)

    async def _settle(self) -> None:
        # Counted in short waits, so that a long model fit, which blocks the loop, uses up only one.
        for _ in range(PATIENCE_SECONDS):
            try:
                await asyncio.wait_for(self.settled.wait(), 1)
            except TimeoutError:
                continue
            self.settled.clear()
            self.strategy.raise_if_failed()
            return
        raise RunError(f"the live node did not answer for {PATIENCE_SECONDS} seconds")
