"""A user's own live node, with a feed and a broker that are plain Python and open no socket."""

import asyncio
import datetime
import gc
import traceback
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from decimal import Decimal

from nautilus_trader import model as m
from nautilus_trader.common import Environment
from nautilus_trader.config import DataClientConfig, ExecutionClientConfig
from nautilus_trader.live import BarsResponse, LiveExecutionEngineConfig, LiveNode
from nautilus_trader.live.clients import DataClientFactory, ExecutionClient, ExecutionClientFactory, MarketDataClient

from tests.support.engines import SILENT, USD, VENUE, equities

ACCOUNT = m.AccountId(f"{VENUE}-001")


def last_weekdays(count):
    """They end before today, so their bars are finished."""
    today = datetime.datetime.now(datetime.UTC).date()
    dates = (today - datetime.timedelta(back) for back in range(2 * count + 4, 0, -1))
    return [date for date in dates if date.weekday() < 5][-count:]


@dataclass
class World:
    """What outlives a node: the history that the feed serves, and the broker's books."""

    bars: object
    history: list = field(default_factory=list)
    page: int = 1000
    cash: float = 100_000.0
    positions: dict = field(default_factory=dict)
    prices: dict = field(default_factory=dict)
    received: list = field(default_factory=list)
    fills: list = field(default_factory=list)
    resting: list = field(default_factory=list)
    reports_fills: bool = False
    mishaps: dict = field(default_factory=dict)
    """For a symbol's next order: "half" fills that much and expires, "rest" stays open, "mute" fills unannounced,
    and "timeout" gets the rejection that the engine gives to an order with no answer."""


class Feed(MarketDataClient):
    async def _connect(self):
        for instrument in equities(self.world.bars):
            self._handle_instrument(instrument)

    async def _disconnect(self):
        self.subscribed = 0

    async def _subscribe_bars(self, command):
        self.subscribed += 1

    async def _request_bars(self, request):
        bars = [one for one in self.world.history if one.bar_type == request.bar_type]
        page = [bar for bar in bars if bar.ts_event >= request.start_ns][: self.world.page]
        self._note_prices(page)
        now = self.clock.timestamp_ns()
        self._handle_response(BarsResponse(self.client_id, request.bar_type, page, request.request_id, now))

    def send(self, bars):
        self._note_prices(bars)
        for bar in bars:
            self._handle_data(bar)

    def _note_prices(self, bars):
        self.world.prices |= {bar.bar_type.instrument_id.symbol.value: bar.close for bar in bars}


class Broker(ExecutionClient):
    async def _connect(self):
        self._report_cash()

    async def _disconnect(self):
        """There is no connection."""

    async def _submit_order(self, command):
        world, order, now = self.world, self.cache.order(command.client_order_id), self.clock.timestamp_ns()
        symbol, sign = order.instrument_id.symbol.value, 1 if order.is_buy else -1
        world.received.append((symbol, sign * int(order.quantity.as_double())))
        name, mishap = m.VenueOrderId(f"V{len(world.received)}"), world.mishaps.pop(symbol, None)
        self.generate_order_submitted(order)
        if mishap == "timeout":
            self.generate_order_rejected(order, "INFLIGHT_TIMEOUT", now, False)
            return
        self.generate_order_accepted(order, name, now)
        if mishap == "rest":
            world.resting.append((order.instrument_id, order.client_order_id, order.side, name, now, order.quantity))
            return
        size, price = int(order.quantity.as_double()) // (2 if mishap == "half" else 1), world.prices[symbol]
        world.positions[symbol] = world.positions.get(symbol, 0) + sign * size
        world.cash -= sign * size * price.as_double() + 1
        fill = (m.TradeId(name.value), m.Quantity(size, 0), price)
        world.fills.append((order.instrument_id, order.client_order_id, order.side, name, now, *fill))
        if mishap != "mute":
            self._report_cash()
            self.generate_order_filled(order, name, None, *fill, USD, m.Money(1, USD), m.LiquiditySide.TAKER, now)
        if mishap == "half":
            self.generate_order_expired(order, name, now)

    async def _cancel_order(self, command):
        order = self.cache.order(command.client_order_id)
        self.generate_order_canceled(order, order.venue_order_id, self.clock.timestamp_ns())

    async def _generate_order_status_reports(self, command):
        kind = (m.OrderType.MARKET, m.TimeInForce.GTC, m.OrderStatus.FILLED)
        waiting, none = (*kind[:2], m.OrderStatus.ACCEPTED), m.Quantity(0, 0)
        resting = [
            m.OrderStatusReport(ACCOUNT, one, name, side, *waiting, size, none, at, at, at, ours)
            for one, ours, side, name, at, size in self.world.resting
        ]
        return resting + [
            m.OrderStatusReport(
                ACCOUNT, one, name, side, *kind, size, size, at, at, at, ours, avg_px=price.as_decimal()
            )
            for one, ours, side, name, at, _, size, price in self._reported_fills()
        ]

    async def _generate_fill_reports(self, command):
        fee = (m.Money(1, USD), m.LiquiditySide.TAKER)
        return [
            m.FillReport(ACCOUNT, one, name, trade, side, size, price, *fee, at, at, ours)
            for one, ours, side, name, at, trade, size, price in self._reported_fills()
        ]

    async def _generate_position_status_reports(self, command):
        now, world = self.clock.timestamp_ns(), self.world
        return [
            m.PositionStatusReport(
                ACCOUNT, m.InstrumentId(m.Symbol(symbol), VENUE), m.PositionSide.LONG, m.Quantity(units, 0), now, now,
                avg_px_open=Decimal(str(world.prices[symbol])),
            )
            for symbol, units in world.positions.items()
            if units
        ]  # fmt: skip

    def _reported_fills(self):
        return self.world.fills if self.world.reports_fills else []

    def _report_cash(self):
        cash = m.Money(self.world.cash, USD)
        self.generate_account_state(
            [m.AccountBalance(cash, m.Money(0, USD), cash)], [], True, self.clock.timestamp_ns()
        )


class Running:
    def __init__(self, strategy, feed, task):
        self.strategy, self.feed, self.task = strategy, feed, task

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                self.strategy.raise_if_failed()
                assert not self.task.done()
                await asyncio.sleep(0.002)

    async def settled(self, day):
        await self.until(lambda: self.strategy.trader.day == day and self.strategy.idle)

    async def play(self, bars):
        """Send these bars a session at a time, and wait until each session has been dealt with."""
        for stamp in sorted({bar.ts_event for bar in bars}):
            self.feed.send([bar for bar in bars if bar.ts_event == stamp])
            await self.settled(stamp // (86_400 * 10**9))


@asynccontextmanager
async def live_node(strategy, world):
    feeds = []

    class Feeds(DataClientFactory):
        @staticmethod
        def create(**given):
            feeds.append(Feed(**given, venue=VENUE))
            feeds[0].world, feeds[0].subscribed = world, 0
            return feeds[0]

    class Brokers(ExecutionClientFactory):
        @staticmethod
        def create(**given):
            terms = {"account_type": m.AccountType.CASH, "oms_type": m.OmsType.NETTING, "base_currency": USD}
            broker = Broker(**given, venue=VENUE, account_id=ACCOUNT, **terms)
            broker.world = world
            return broker

    def build():
        return (
            LiveNode.builder("user", m.TraderId("USER-001"), Environment.LIVE)
            .with_logging(SILENT)
            .with_exec_engine_config(LiveExecutionEngineConfig(reconciliation_startup_delay_secs=0))
            .with_delay_post_stop_secs(0)
            .with_delay_shutdown_secs(0)
            .add_data_client(str(VENUE), Feeds, DataClientConfig())
            .add_exec_client(str(VENUE), Brokers, ExecutionClientConfig())
            .build()
        )

    try:
        node = build()
    except RuntimeError:  # an earlier node is garbage that has not been collected, which is slow to do every time
        gc.collect()
        node = build()
    node.add_strategy(strategy)
    handle, task = node.handle(), asyncio.ensure_future(node.run_async())
    running = Running(strategy, feeds[0], task)
    try:
        await running.until(lambda: feeds[0].subscribed == len(equities(world.bars)))
        yield running
    finally:
        handle.stop()
        await asyncio.gather(task, return_exceptions=True)
        node.dispose()
        # A thread can have only one node, and the traceback of a failed start would keep this one.
        if error := task.exception():
            traceback.clear_frames(error.__traceback__)
        del node
        running.task = task = error = None


def run_live(strategy, world, bars=(), saved=None, until=None):
    """One start of a node, which catches up to the date `until` and plays `bars`. Gives the state at its end."""

    async def run():
        async with live_node(strategy, world) as node:
            if until:
                await node.settled((until - datetime.date(1970, 1, 1)).days)
            await node.play(bars)
            return strategy.save()

    if saved:
        strategy.load(saved)
    return asyncio.run(run())
