"""A broker with no sockets. It keeps its own books in SQLite, fills in part, refuses, answers late and reports late."""

import asyncio
import json
import os
import random
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from decimal import Decimal

from nautilus_trader import model
from nautilus_trader.config import DataClientConfig, ExecutionClientConfig
from nautilus_trader.live.clients import DataClientFactory, ExecutionClient, ExecutionClientFactory, MarketDataClient
from nautilus_trader.model import Currency, InstrumentId, Money, OrderSide, OrderStatus, Price, Quantity, Symbol

VARIABLE = "PYTHON_BROKER"
VENUE, ACCOUNT, USD = model.Venue("PY"), model.AccountId("PY-001"), Currency.from_str("USD")
LATER = 1e6  # seconds: until `catch_up`
SLIPPAGE, FEE = 0.001, 0.0005
DELAYS = ("fills_after", "answers_after", "order_lag", "fill_lag", "position_lag")


class Books:
    """`setup` has `prices` by symbol, and may have:

    - `terms`, by symbol: `kind` (stock, perpetual or spot), `step`, `multiplier`, `min_notional`, `max_quantity`.
    - `conduct`, by symbol or "*": `refusal`, `false_refusal`, `share` that fills, `deaf`, and any of `DELAYS`.
    - `longest_delay`, which makes the conduct random.
    - `named`, for the connect function to return, `quotes` and `failure`.
    """

    def __init__(self, path):
        self.path = path
        self.run("CREATE TABLE IF NOT EXISTS entries (kind TEXT, json TEXT)")

    def run(self, statement, *values):
        with closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def write(self, kind, entry):
        self.run("INSERT INTO entries VALUES (?, ?)", kind, json.dumps(entry))

    def read(self, kind):
        return [json.loads(text) for (text,) in self.run("SELECT json FROM entries WHERE kind = ?", kind)]

    def set(self, **setup):
        self.write("setup", setup)

    @property
    def setup(self):
        return {name: value for entry in self.read("setup") for name, value in entry.items()}

    @property
    def orders(self):
        """Every order that arrived, a second one with the same id included."""
        return self.read("order")

    def catch_up(self):
        """All that was late for the orders so far has now happened."""
        self.set(caught_up=time.time())

    def move(self, symbol, quantity):
        """A change with no order, such as a transfer or a split."""
        self.write("move", [symbol, str(quantity)])

    def has_passed(self, order, *delays):
        passed = time.time() >= order["time"] + sum(order.get(delay, 0) for delay in delays)
        return passed or order["time"] < self.setup.get("caught_up", 0)

    def positions(self, *lag):
        held = defaultdict(Decimal)
        for symbol, quantity in self.read("move"):
            held[symbol] += Decimal(quantity)
        for order in self.orders:
            if self.has_passed(order, "fills_after", *lag):
                held[order["symbol"]] += sum(
                    Decimal(fill["quantity"]) - Decimal(fill["coins"]) for fill in order["fills"]
                )
        return {symbol: quantity for symbol, quantity in held.items() if quantity}

    def terms(self, symbol):
        terms = self.setup.get("terms", {})
        return {"kind": "stock", "step": "1", "multiplier": "1"} | terms.get("*", {}) | terms.get(symbol, {})

    def take(self, name, symbol, quantity):
        """Decide an order's whole fate, and commit it. None if it never arrives."""
        setup, terms = self.setup, self.terms(symbol)
        conduct = setup.get("conduct", {}).get(symbol, setup.get("conduct", {}).get("*", {}))
        if longest := setup.get("longest_delay"):
            conduct = {delay: random.choice((0, random.uniform(0, longest))) for delay in DELAYS}
            conduct |= random.choice(({}, {}, {"share": 0.6}, {"refusal": "no locate"}))
        if conduct.get("deaf"):
            return None
        step, price = (
            Decimal(terms["step"]),
            round(setup["prices"][symbol] * (1 + SLIPPAGE * (-1) ** (quantity < 0)), 4),
        )
        filled = 0 if conduct.get("refusal") else quantity * Decimal(str(conduct.get("share", 1))) // step * step
        first, fills = filled / 2 // step * step if filled else 0, []
        for part in filter(None, (first, filled - first)):
            coins = (part * Decimal("0.001")).quantize(Decimal("1e-8")) if terms["kind"] == "spot" and part > 0 else 0
            fee = round(abs(float(part)) * float(terms["multiplier"]) * price * FEE, 2)
            fills.append({"id": f"T-{name}-{len(fills)}", "quantity": str(part), "fee": fee, "coins": str(coins)})
        order = {"id": name, "symbol": symbol, "quantity": str(quantity), "price": price, "time": time.time()}
        order |= conduct | {"fills": fills, "filled": str(filled)}
        self.write("order", order)
        return order

    def instrument(self, symbol):
        terms, name = self.terms(symbol), InstrumentId(Symbol(symbol), VENUE)
        tick, step = Price.from_str("0.0001"), Quantity.from_str(terms["step"])
        if terms["kind"] == "stock":
            return model.Equity(name, Symbol(symbol), Currency.from_str(terms.get("currency", "USD")), 4, tick, 0, 0)
        coin, sizes = Currency.from_str(terms.get("coin", "BTC")), (4, step.precision, tick, step, 0, 0)
        if terms["kind"] == "spot":
            return model.CurrencyPair(name, Symbol(symbol), coin, USD, *sizes)
        return model.CryptoPerpetual(
            name, Symbol(symbol), coin, USD, USD, terms.get("inverse", False), *sizes,
            multiplier=Quantity.from_str(terms["multiplier"]),
            min_notional=Money(terms["min_notional"], USD) if "min_notional" in terms else None,
            max_quantity=Quantity.from_str(terms["max_quantity"]) if "max_quantity" in terms else None,
        )  # fmt: skip


class Data(MarketDataClient):
    def __init__(self, books, **parts):
        super().__init__(venue=VENUE, **parts)
        self.books = books

    async def _connect(self):
        for symbol in self.books.setup["prices"]:
            self._handle_instrument(self.books.instrument(symbol))

    async def _disconnect(self):
        """There is no connection."""

    async def _subscribe_quotes(self, command):
        if not self.books.setup.get("quotes", True):
            raise NotImplementedError
        symbol = command.instrument_id.symbol.value
        price, size = Price(self.books.setup["prices"][symbol], 4), self.books.instrument(symbol).make_qty(1000)
        self._handle_data(
            model.QuoteTick(command.instrument_id, price, price, size, size, time.time_ns(), time.time_ns())
        )


class Execution(ExecutionClient):
    """Like most brokers, it reports only the orders of the period asked for, and no position that is flat."""

    def __init__(self, books, **parts):
        kinds = {"account_type": model.AccountType.MARGIN, "oms_type": model.OmsType.NETTING}
        super().__init__(venue=VENUE, account_id=ACCOUNT, **kinds, **parts)
        self.books = books

    async def _connect(self):
        money = [Money(1e9, USD)] + [
            Money(float(quantity), self.books.instrument(symbol).base_currency)
            for symbol, quantity in self.books.positions("position_lag").items()
            if self.books.terms(symbol)["kind"] == "spot"
        ]
        balances = [model.AccountBalance(one, Money(0, one.currency), one) for one in money]
        self.generate_account_state(balances, [], True, time.time_ns())

    async def _disconnect(self):
        """There is no connection."""

    async def _submit_order(self, command):
        order = self.cache.order(command.client_order_id)
        self.generate_order_submitted(order)
        quantity = order.quantity.as_decimal() * (1 if order.is_buy else -1)
        if taken := self.books.take(str(order.client_order_id), order.instrument_id.symbol.value, quantity):
            self.create_task(self._answer(order, taken))

    async def _answer(self, order, taken):
        await asyncio.sleep(taken.get("answers_after", 0))
        if reason := taken.get("refusal") or taken.get("false_refusal"):
            self.generate_order_rejected(order, reason, time.time_ns(), False)
            return
        venue_id = model.VenueOrderId(f"V-{taken['id']}")
        self.generate_order_accepted(order, venue_id, time.time_ns())
        await asyncio.sleep(taken.get("fills_after", 0))
        for fill in self._fills(taken):
            self.generate_order_filled(
                order, venue_id, None, fill.trade_id, fill.last_qty, fill.last_px, USD, fill.commission,
                fill.liquidity_side, time.time_ns(),
            )  # fmt: skip
        if Decimal(taken["filled"]) != Decimal(taken["quantity"]):
            self.generate_order_canceled(order, venue_id, time.time_ns())

    async def _generate_order_status_reports(self, command):
        if failure := self.books.setup.get("failure"):
            raise ConnectionError(failure)
        reports = []
        for order in self.books.orders:
            is_over = bool(order.get("refusal")) or self.books.has_passed(order, "fills_after", "order_lag")
            if self.books.has_passed(order, "order_lag") and (not is_over or _is_asked_for(order, command)):
                reports.append(self._report(order, is_over))
        return reports

    async def _generate_fill_reports(self, command):
        orders = [order for order in self.books.orders if self.books.has_passed(order, "fills_after", "fill_lag")]
        return [fill for order in orders if _is_asked_for(order, command) for fill in self._fills(order)]

    async def _generate_position_status_reports(self, command):
        reports, now = [], time.time_ns()
        for symbol, quantity in self.books.positions("position_lag").items():
            if self.books.terms(symbol)["kind"] != "spot":
                instrument, price = self.books.instrument(symbol), Decimal(f"{self.books.setup['prices'][symbol]:.4f}")
                side = model.PositionSide.LONG if quantity > 0 else model.PositionSide.SHORT
                size = instrument.make_qty(float(abs(quantity)))
                reports.append(
                    model.PositionStatusReport(ACCOUNT, instrument.id, side, size, now, now, avg_px_open=price)
                )
        return reports

    def _report(self, order, is_over):
        instrument, stamp = self.books.instrument(order["symbol"]), int(order["time"] * 1e9)
        quantity, filled = Decimal(order["quantity"]), Decimal(order["filled"]) if is_over else 0
        status = OrderStatus.FILLED if filled == quantity else OrderStatus.CANCELED if is_over else OrderStatus.ACCEPTED
        return model.OrderStatusReport(
            ACCOUNT, instrument.id, model.VenueOrderId(f"V-{order['id']}"), _side(quantity), model.OrderType.MARKET,
            model.TimeInForce.GTC, OrderStatus.REJECTED if order.get("refusal") else status,
            instrument.make_qty(float(abs(quantity))), Quantity(float(abs(filled)), instrument.size_precision),
            stamp, stamp, stamp, client_order_id=model.ClientOrderId(order["id"]),
            avg_px=Decimal(str(order["price"])) if filled else None, cancel_reason=order.get("refusal"),
        )  # fmt: skip

    def _fills(self, order):
        instrument, stamp = self.books.instrument(order["symbol"]), int(order["time"] * 1e9)
        for fill in order["fills"]:
            quantity, coins = Decimal(fill["quantity"]), float(fill["coins"])
            yield model.FillReport(
                ACCOUNT, instrument.id, model.VenueOrderId(f"V-{order['id']}"), model.TradeId(fill["id"]),
                _side(quantity), instrument.make_qty(float(abs(quantity))), Price(order["price"], 4),
                Money(coins, instrument.base_currency) if coins else Money(fill["fee"], USD),
                model.LiquiditySide.TAKER, stamp, stamp, client_order_id=model.ClientOrderId(order["id"]),
            )  # fmt: skip


def _side(quantity):
    return OrderSide.BUY if quantity > 0 else OrderSide.SELL


def _is_asked_for(order, command):
    start = command.start
    return start is None or order["time"] >= (start / 1e9 if isinstance(start, int) else start.timestamp())


def connect(builder):
    books = Books(os.environ[VARIABLE])

    class DataFactory(DataClientFactory):
        @staticmethod
        def create(**parts):
            return Data(books, **parts)

    class ExecutionFactory(ExecutionClientFactory):
        @staticmethod
        def create(**parts):
            return Execution(books, **parts)

    builder.add_data_client("PY", DataFactory, DataClientConfig())
    builder.add_exec_client("PY", ExecutionFactory, ExecutionClientConfig())
    return books.setup.get("named")
