"""A user's own engine set-up, with none of the package's runner."""

from decimal import Decimal
from typing import NamedTuple

import polars as pl
from nautilus_trader import model as m
from nautilus_trader.backtest import BacktestEngine, BacktestEngineConfig
from nautilus_trader.common import LoggerConfig, LogLevel
from nautilus_trader.execution import MakerTakerFeeModel
from nautilus_trader.risk import RiskEngineConfig

from conformal_nt.strategies import ConformalStrategy, ConformalStrategyConfig
from tests.support.markets import QUICK, day, ready_calibrator

USD, VENUE, HOUR = m.Currency.from_str("USD"), m.Venue("XNAS"), 3600 * 10**9
SILENT = LoggerConfig(stdout_level=LogLevel.OFF)


def ids_of(bars):
    return [f"{symbol}.{VENUE}" for symbol in bars["symbol"].unique().sort()]


def in_cents(bars):
    return bars.with_columns(pl.col("open", "high", "low", "close").round(2), volume=1e9)


def equities(bars):
    ids = map(m.InstrumentId.from_str, ids_of(bars))
    return [m.Equity(one, one.symbol, USD, 2, m.Price(0.01, 2), 0, 0) for one in ids]


def as_future(equity):
    size, lot, kind = m.Quantity(10, 0), m.Quantity(1, 0), m.AssetClass.INDEX
    return m.FuturesContract(equity.id, equity.symbol, kind, "X", 0, 2**62, USD, 2, m.Price(0.01, 2), size, lot, 0, 0)


def events(bars, ticks=False, close_hour=lambda symbol: 21):
    made = []
    for row in bars.with_columns(pl.col("timestamp").dt.epoch("ns")).iter_rows(named=True):
        bar_type = m.BarType.from_str(f"{row['symbol']}.{VENUE}-1-DAY-LAST-EXTERNAL")
        prices = [m.Price(row[name], 2) for name in ("open", "high", "low", "close")]
        opened, closed = row["timestamp"] + 14 * HOUR, row["timestamp"] + close_hour(row["symbol"]) * HOUR
        if ticks:
            size, side = m.Quantity(1e9, 0), m.AggressorSide.NO_AGGRESSOR
            made.append(m.TradeTick(bar_type.instrument_id, prices[0], size, side, m.TradeId("1"), opened, opened))
        made.append(m.Bar(bar_type, *prices, m.Quantity(row["volume"], 0), closed, closed))
    return sorted(made, key=lambda event: event.ts_event)


def strategy_for(bars, options=None, **config):
    config = {"instrument_ids": ids_of(bars), "capital": 1e6, "options": QUICK | (options or {})} | config
    return ConformalStrategy(ConformalStrategyConfig(**config))


def backtest(
    bars,
    strategies,
    data=None,
    cash=1e6,
    fee="0.0005",
    risk=None,
    futures=False,
    margin=False,
    runs=1,
    held=None,
    **venue,
):
    """Returns the engine's own cash and positions by strategy at the end.

    `held` are the first strategy's positions from an earlier run, which it buys back at the first bars, off its books.
    """
    engine = BacktestEngine(BacktestEngineConfig(logging=SILENT, risk_engine=risk or RiskEngineConfig()))
    fees = MakerTakerFeeModel(Decimal(fee), Decimal(fee))
    account = m.AccountType.MARGIN if futures or margin else m.AccountType.CASH
    engine.add_venue(VENUE, m.OmsType.NETTING, account, [m.Money(cash, USD)], USD, fee_model=fees, **venue)
    for instrument in map(as_future, equities(bars)) if futures else equities(bars):
        engine.add_instrument(instrument)
    data = data or events(bars)
    if held:
        data = _restored(strategies[0], held, bars, data[0].ts_event - 24 * HOUR) + data
    engine.add_data(data)
    for strategy in strategies:
        engine.add_strategy(strategy)
    try:
        for _ in range(runs - 1):
            engine.run()
            engine.reset()
        engine.run()
        positions = [
            {
                one.instrument_id.symbol.value: round(one.signed_qty, 8)
                for one in engine.cache.positions_open(strategy_id=strategy.strategy_id)
            }
            for strategy in strategies
        ]
        return engine.cache.account_for_venue(VENUE).balance_total(USD).as_double(), positions
    finally:
        engine.dispose()


def _restored(strategy, held, bars, moment):
    """Ticks for a cent, on which the strategy's own order factory buys `held`."""
    on_trade = strategy.on_trade

    def buy(tick):
        if tick.ts_event > moment:
            return on_trade(tick)
        size = m.Quantity(held[tick.instrument_id.symbol.value], 0)
        return strategy.submit_order(strategy.order_factory.market(tick.instrument_id, m.OrderSide.BUY, size))

    strategy.on_trade = buy
    cent, size, side = m.Price(0.01, 2), m.Quantity(1e9, 0), m.AggressorSide.NO_AGGRESSOR
    ids = [one.id for one in equities(bars) if one.id.symbol.value in held]
    return [m.TradeTick(one, cent, size, side, m.TradeId("1"), moment, moment) for one in ids]


def trades(strategy):
    return (
        strategy.results()
        .fills.select("timestamp", "symbol", "quantity", pl.col("price").round(6))
        .sort("timestamp", "symbol")
    )


def small_market(sessions=12, prices=(100.0, 50.0, 20.0), dates=None):
    """Symbols A, B and C, whose closes rise by half a per cent a session."""
    dates = dates or [day(session) for session in range(sessions)]
    rows = [
        {"timestamp": date, "symbol": symbol, "close": round(price * (1 + 0.005 * number), 2)}
        for number, date in enumerate(dates)
        for symbol, price in zip("ABC", prices, strict=True)
    ]
    close = pl.col("close")
    return in_cents(pl.DataFrame(rows).with_columns(open=close * 0.998, high=close * 1.01, low=close * 0.99))


def picks(bars, *baskets):
    """Predictions that favour the symbols of one basket a session, such as "AB". The last basket stands."""
    number = {date: min(count, len(baskets) - 1) for count, date in enumerate(bars["timestamp"].unique().sort())}
    signs = [
        0.001 if symbol in baskets[number[date]] else -0.001 for date, symbol in bars["timestamp", "symbol"].rows()
    ]
    return bars.select("timestamp", "symbol", prediction=pl.Series(signs))


def picker(bars, *baskets, options=None, **config):
    """A strategy that decides on the first session and every fifth, and holds its basket equally."""
    usual = {"predictions": picks(bars, *baskets), "calibrator": ready_calibrator(), "horizon": 1, "schedule": 5}
    options = usual | {"top_k": 2} | (options or {})
    return strategy_for(bars, options, **{"capital": 100_000, "sizer": "equal"} | config)


class Books(NamedTuple):
    """The engine's own, at the end of a run."""

    equity: float
    positions: dict[str, float]
    fills: int


def run_engine(strategy, instruments, data, cash=100_000, account="CASH", oms="NETTING", risk=None, **venue):
    currency = instruments[0].quote_currency
    engine = BacktestEngine(BacktestEngineConfig(logging=SILENT, risk_engine=risk or RiskEngineConfig()))
    venue = {"fee_model": MakerTakerFeeModel(Decimal("0.0005"), Decimal("0.0005"))} | venue
    engine.add_venue(
        VENUE, m.OmsType.from_str(oms), m.AccountType.from_str(account), [m.Money(cash, currency)], **venue
    )
    for instrument in instruments:
        engine.add_instrument(instrument)
    for event in data:
        engine.add_data([event], m.ClientId("FEED") if isinstance(event, m.CustomData) else None, sort=False)
    engine.sort_data()
    engine.add_strategy(strategy)
    try:
        try:
            engine.run()
        finally:
            strategy.raise_if_failed()
        closes = {bar.bar_type.instrument_id: bar.close for bar in data if isinstance(bar, m.Bar)}
        positions = engine.cache.positions_open()
        equity = engine.cache.account_for_venue(VENUE).balance_total(currency).as_double()
        for position in positions:
            close = closes[position.instrument_id]
            worth = position.notional_value(close) if account == "CASH" else position.unrealized_pnl(close)
            equity += worth.as_double()
        fills = sum(isinstance(event, m.OrderFilled) for order in engine.cache.orders() for event in order.events())
        return Books(equity, {one.symbol.value: round(one.signed_qty, 8) for one in positions}, fills)
    finally:
        engine.dispose()


def assert_same_books(strategy, books, within=0.1):
    run = strategy.results()
    assert abs(run.equity["equity"][-1] - books.equity) < within
    assert run.fills.height == books.fills
    return run


def changed(bar, **fields):
    names = ("bar_type", "open", "high", "low", "close", "volume", "ts_event", "ts_init")
    return m.Bar(**{name: getattr(bar, name) for name in names} | fields)


def kinds(strategy):
    return [(incident.kind, incident.symbol) for incident in strategy.incidents]
