"""A short-lived `LiveNode` with the user's clients, driven one step at a time."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

from nautilus_trader.common import Environment
from nautilus_trader.live import LiveExecutionEngineConfig, LiveNode, LiveRiskEngineConfig
from nautilus_trader.model import (
    ClientOrderId,
    InstrumentId,
    OmsType,
    OrderFilled,
    OrderSide,
    Quantity,
    StrategyId,
    TimeInForce,
    TraderId,
)
from nautilus_trader.trading import Strategy, StrategyConfig

from conformal_nt.engine.conventions import QUIET, SMALL_CACHE, UNMARKED
from conformal_nt.errors import InputError, RunError
from conformal_nt.execution.connection import ConnectFunction
from conformal_nt.execution.record import Execution, Intent, State

POLL_SECONDS = 0.01
WIDEST_SPREAD = 0.05
STATES: dict[str, State] = {
    "INITIALIZED": "unknown",
    "SUBMITTED": "unknown",
    "FILLED": "filled",
    "DENIED": "refused",
    "REJECTED": "refused",
    "CANCELED": "cancelled",
    "EXPIRED": "cancelled",
    "VOIDED": "cancelled",
}
# The engine, and some brokers, call an order rejected when they only lost sight of it.
NO_ANSWER = re.compile(r"time[ _d-]*out|not_found_at_venue", re.IGNORECASE)


class Answer(NamedTuple):
    """What the broker says of one order."""

    state: State
    reason: str
    fills: list[Execution]


class Broker:
    """The node runs only during `wait`, so nothing changes between two reads.

    `positions` and `busy`, the instruments with an open order, are as the broker reported them at the start.
    """

    def __init__(self, function: ConnectFunction, runner: asyncio.Runner, engine: Any, claimed: list[str]) -> None:
        self.function, self.runner = function, runner
        self.asked = time.time()
        builder = (
            LiveNode.builder("conformal-nt", TraderId("MIRROR-001"), Environment.LIVE)
            .with_logging(QUIET)  # adapters log their requests
            .with_cache_config(SMALL_CACHE)
            .with_portfolio_config(UNMARKED)
            .with_exec_engine_config(engine)
            # Its checks need a quote, which a closed market does not give. Sizes are checked before they get here.
            .with_risk_engine_config(LiveRiskEngineConfig(bypass=True))
            .with_delay_post_stop_secs(0)
            .with_delay_shutdown_secs(0)
        )
        self.named = function.add_clients(builder)
        self.strategy = Strategy(
            StrategyConfig(
                StrategyId("MIRROR-001"),
                oms_type=OmsType.NETTING,
                external_order_instrument_ids=[InstrumentId.from_str(name) for name in claimed],
            )
        )
        self.node = self._guarded("the broker's clients could not be made", builder.build)
        self.node.add_strategy(self.strategy)
        self.handle, self.cache = self.node.handle(), self.node.cache
        self.running = runner.get_loop().create_task(self._run())
        self.instruments: dict[str, Any] = {}
        self.positions: dict[str, Decimal] = defaultdict(Decimal)
        self.busy: set[str] = set()

    def start(self) -> None:
        self.wait(lambda: self.handle.is_running, float("inf"))  # the node has its own time limits
        self.instruments = {str(instrument.id): instrument for instrument in self.cache.instruments()}
        if not self.instruments:
            raise InputError(f"{self.function.path} gave the node no instruments: add a data client that loads them")
        self.busy = {str(order.instrument_id) for order in self.cache.orders_open()}
        for position in self.cache.positions_open():
            self.positions[str(position.instrument_id)] += position.quantity.as_decimal() * (-1) ** position.is_short
        for name, instrument in self.instruments.items():
            # A spot exchange reports coins in the wallet, and no positions.
            wallet = self.cache.account_for_venue(instrument.venue) if instrument.type_name == "CurrencyPair" else None
            if wallet is not None and (coins := wallet.balance_total(instrument.base_currency)) is not None:
                self.positions[name] = coins.as_decimal()

    def stop(self) -> None:
        self.handle.stop()
        self.runner.run(asyncio.wait((self.running,)))
        self.running.exception()  # if it mattered, `wait` has raised it
        self.node.dispose()
        del self.node, self.running, self.strategy, self.cache, self.handle  # a thread has room for one node

    def wait(self, is_over: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not is_over() and time.monotonic() < deadline:
            self.runner.run(asyncio.wait((self.running,), timeout=POLL_SECONDS))
            if self.running.done():
                self._guarded("the connection to the broker failed", self.running.result)
                raise RunError("the connection to the broker failed: check its address, the keys and the network")

    def quotes(self, instruments: Iterable[str], seconds: float) -> dict[str, float]:
        """The middle of each quote that arrives in time."""
        ids = [self.instruments[name].id for name in instruments]
        for one in ids:
            self.strategy.subscribe_quotes(one)
        self.wait(lambda: all(map(self.cache.has_quote_ticks, ids)), seconds)
        prices = {}
        for quote in filter(None, map(self.cache.quote, ids)):
            bid, ask = quote.bid_price.as_double(), quote.ask_price.as_double()
            if bid > 0 and abs(ask - bid) < WIDEST_SPREAD * bid:
                prices[str(quote.instrument_id)] = (bid + ask) / 2
        return prices

    def send(self, intent: Intent, *, reduces: bool) -> None:
        instrument = self.instruments[intent.instrument]
        order = self.strategy.order_factory.market(
            instrument.id,
            OrderSide.BUY if intent.quantity > 0 else OrderSide.SELL,
            Quantity.from_decimal_dp(abs(intent.quantity), instrument.size_precision),
            TimeInForce.DAY if instrument.type_name in ("Equity", "FuturesContract") else TimeInForce.GTC,
            # Only so does a derivatives exchange close a position that is under its least value.
            reduce_only=reduces and instrument.type_name in ("CryptoPerpetual", "CryptoFuture"),
            client_order_id=ClientOrderId(intent.id),
        )
        self.strategy.submit_order(order)
        self.runner.run(asyncio.sleep(POLL_SECONDS))  # lets it leave, and paces the orders

    def answer(self, intent: Intent) -> Answer | None:
        """None if the broker has said nothing of it."""
        if (order := self.cache.order(ClientOrderId(intent.id))) is None:
            return None
        state, events = STATES.get(order.status.name, "open"), order.events()
        reason = str(getattr(events[-1], "reason", None) or "")
        if order.status.name == "REJECTED" and NO_ANSWER.search(reason):
            state = "unknown"
        fills = [self._execution(intent, event) for event in events if isinstance(event, OrderFilled)]
        return Answer(state, self.function.redacted(reason) if reason else "", fills)

    async def _run(self) -> None:
        await self.node.run_async()  # which must be called from within the loop

    def _execution(self, intent: Intent, event: OrderFilled) -> Execution:
        instrument, price = self.instruments[intent.instrument], event.last_px.as_double()
        fee, currency, units = 0.0, instrument.quote_currency, Decimal(0)
        if commission := event.commission:
            if instrument.type_name == "CurrencyPair" and commission.currency == instrument.base_currency:
                fee, units = commission.as_double() * price, commission.as_decimal()
            else:
                fee, currency = commission.as_double(), commission.currency
        quantity = event.last_qty.as_decimal().copy_sign(intent.quantity)
        return Execution(intent.id, str(event.trade_id), quantity, price, fee, currency.code, units)

    def _guarded[T](self, what: str, call: Callable[[], T]) -> T:
        try:
            return call()
        except Exception as error:
            failure = self.function.redacted(str(error))
        raise RunError(f"{what}: {failure}")  # outside the handler, so that it is not chained


@contextmanager
def connected(function: ConnectFunction, claimed: list[str], *, orders_since: float | None = None) -> Iterator[Broker]:
    """A node with the broker's positions; or, given a time, with its orders since then and no true positions.

    One node cannot give both. The engine builds positions from whatever fills it is shown, so a sale without its
    purchase would look like a short, and a purchase before a split would stop it from starting.
    """
    minutes = 0 if orders_since is None else max(int(time.time() - orders_since) // 60, 0) + 10
    engine = LiveExecutionEngineConfig(
        reconciliation=True,
        reconciliation_lookback_mins=minutes,
        filter_position_reports=orders_since is not None,
        inflight_check_interval_ms=0,  # or it would reject an order for being slow
    )
    with asyncio.Runner() as runner:
        broker = Broker(function, runner, engine, claimed)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()
