"""Sessions through a real `LiveNode`, with a Python data client and the sandbox execution client."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from nautilus_trader.adapters.sandbox import SandboxExecutionClientConfig, SandboxExecutionClientFactory
from nautilus_trader.common import Environment
from nautilus_trader.config import DataClientConfig
from nautilus_trader.live import LiveNode, LiveRiskEngineConfig
from nautilus_trader.live.clients import DataClientFactory, MarketDataClient
from nautilus_trader.model import OmsType, TraderId

from conformal_nt.data.panel import Session
from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.errors import RunError
from conformal_nt.pipeline.desk import Desk
from conformal_nt.simulator.accounts import USD
from conformal_nt.simulator.engine_settings import ORDER_RATE, QUIET, SMALL_CACHE, UNMARKED, without_pandas
from conformal_nt.simulator.feed import CLOSE, SessionFeed
from conformal_nt.strategies.execution import RESTORE_TAG
from conformal_nt.strategies.markers import SessionOpen
from conformal_nt.trading.book import Order

PATIENCE_SECONDS = 30


def run_node(desk: Desk, symbols: list[str], sessions: Iterable[Session], commit: Callable[[Session], None]) -> None:
    """Restore the desk's positions in a fresh sandbox, play `sessions`, and call `commit` after each."""
    asyncio.run(_Player(SessionFeed(desk, symbols), sessions, commit).run())


class _Client(MarketDataClient):
    """Sends what it is handed. A subscription reaches it only after `on_start` has returned, so any one says go."""

    instruments: list[Any]
    subscribed: asyncio.Event

    async def _connect(self) -> None:
        for instrument in self.instruments:
            self._handle_instrument(instrument)

    async def _subscribe_bars(self, command: Any) -> None:
        self.subscribed.set()

    async def _unsubscribe_bars(self, command: Any) -> None:
        """Nothing is sent unasked."""

    async def _disconnect(self) -> None:
        """There is no connection."""

    def send(self, events: list[Any]) -> None:
        for event in events:
            self._handle_data(event)


class _Player:
    def __init__(self, feed: SessionFeed, sessions: Iterable[Session], commit: Callable[[Session], None]) -> None:
        self.feed, self.sessions, self.commit = feed, sessions, commit
        self.desk, self.strategy, (self.account,) = feed.desk, feed.strategy, feed.accounts
        self.subscribed, self.settled = asyncio.Event(), asyncio.Event()
        self.strategy.on_idle = self.settled.set
        self.client: _Client

    async def run(self) -> None:
        with without_pandas():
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
        player, account, desk = self, self.account, self.desk

        class Factory(DataClientFactory):
            @staticmethod
            def create(*, name: str, config: DataClientConfig, cache: Any, clock: Any) -> _Client:
                client = player.client = _Client(
                    name=name, config=config, cache=cache, clock=clock, venue=account.venue
                )
                client.instruments, client.subscribed = list(map(account.instrument, account.ids)), player.subscribed
                return client

        _, equity = account.book.ledger.mark(desk.market.marks, desk.market.slot)
        sandbox = SandboxExecutionClientConfig(
            account.venue, [account.balance(equity)], base_currency=USD, oms_type=OmsType.NETTING,
            account_type=account.account_type, bar_execution=False, fee_model=account.fees,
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
        await self._wait(self.subscribed)
        await self._restore()
        for session in self.sessions:
            if opening := self.feed.opening(session):
                await self._settle(self.client.send, opening)
            await self._settle(self.client.send, self.feed.closing(session))
            self.account.reconcile(cache)
            self.commit(session)

    async def _restore(self) -> None:
        """The sandbox starts flat, so buy the positions back at their last marks, free and off our books."""
        desk, positions = self.desk, self.account.book.ledger.positions
        if positions and desk.day is not None:
            moment = desk.day * NANOS_PER_DAY + CLOSE
            quotes = {symbol: desk.last_quote(symbol) for symbol in positions}
            ticks = self.feed.ticks(self.account, set(positions), quotes, moment)
            await self._settle(self.client.send, [*ticks, SessionOpen(moment).as_data()])
            orders = [Order(symbol, quantity, 0.0, RESTORE_TAG) for symbol, quantity in positions.items()]
            await self._settle(self.strategy.run_job, iter([(sizer, orders) for sizer in desk.books]))

    async def _settle[T](self, start: Callable[[T], None], work: T) -> None:
        self.settled.clear()
        start(work)
        await self._wait(self.settled)
        self.strategy.raise_if_failed()

    @staticmethod
    async def _wait(event: asyncio.Event) -> None:
        # Counted in short waits, so that a long model fit, which blocks the loop, uses up only one.
        for _ in range(PATIENCE_SECONDS):
            try:
                await asyncio.wait_for(event.wait(), 1)
            except TimeoutError:
                continue
            return
        raise RunError(f"the live node did not answer for {PATIENCE_SECONDS} seconds")
