"""A peer backtester replays a run's finished weights, one backtest per sizer. It fits and reports nothing.

python -m benchmarks.replay ml4t|nautilus RUN_DIR BARS.parquet
"""

import sys
from decimal import Decimal
from pathlib import Path

import polars as pl

CASH, RATE = 1_000_000, 0.0005
OHLC = ["open", "high", "low", "close"]


def ml4t(bars, plans):
    from ml4t.backtest import BacktestConfig, DataFeed, Engine, Strategy
    from ml4t.backtest.config import CommissionType

    class Follower(Strategy):
        def __init__(self, plan):
            self.plan = plan

        def on_data(self, timestamp, data, context, broker):
            if timestamp.date() in self.plan:
                broker.rebalance_to_weights({name: 0.99 * share for name, share in self.plan[timestamp.date()].items()})

    feed = bars.rename({"symbol": "asset"}).cast({"timestamp": pl.Datetime("us")})
    costs = BacktestConfig(initial_cash=CASH, commission_type=CommissionType.PERCENTAGE, commission_rate=RATE)
    for plan in plans:
        yield Engine(DataFeed(prices_df=feed), Follower(plan), costs).run().metrics["final_value"]


def nautilus(bars, plans):
    """With its default settings, bars only, and fills at the decision's close."""
    from nautilus_trader import backtest, common, execution, model, risk, trading

    dollars, venue = model.Currency.from_str("USD"), model.Venue("PEER")
    kinds = {name: model.BarType.from_str(f"{name}.PEER-1-DAY-LAST-EXTERNAL") for name in bars["symbol"].unique()}
    plenty = model.Quantity.from_int(10**9)
    stream = [
        model.Bar(kinds[name], *(model.Price(price, 4) for price in prices), plenty, nanos, nanos)
        for name, nanos, *prices in bars.select("symbol", pl.col("timestamp").dt.epoch("ns"), *OHLC).iter_rows()
    ]

    class Follower(trading.Strategy):
        def on_start(self):
            self.closes, self.shares = {}, {}
            for kind in kinds.values():
                self.subscribe_bars(kind)
            for date, weights in self.plan.items():
                nanos = pl.Series([date]).dt.epoch("ns").item()
                self.clock.set_time_alert_ns(str(date), nanos, lambda _, weights=weights: self.follow(weights))

        def on_bar(self, bar):
            self.closes[bar.bar_type] = bar.close

        def follow(self, weights):
            worth = float(self.portfolio.equity(venue)[dollars])
            for name, share in weights.items():
                wanted = int(worth * share / float(self.closes[kinds[name]]))
                if step := wanted - self.shares.get(name, 0):
                    side = model.OrderSide.SELL if step < 0 else model.OrderSide.BUY
                    size = model.Quantity.from_int(abs(step))
                    self.submit_order(self.order_factory.market(kinds[name].instrument_id, side, size))
                self.shares[name] = wanted

    for plan in plans:
        engine = backtest.BacktestEngine(
            backtest.BacktestEngineConfig(
                logging=common.LoggerConfig(stdout_level=common.LogLevel.ERROR),
                risk_engine=risk.RiskEngineConfig(max_order_submit_rate="100000/00:00:01"),
            )
        )
        fees = execution.MakerTakerFeeModel(*[Decimal(str(RATE))] * 2)
        money = [model.Money(CASH, dollars)]
        engine.add_venue(venue, model.OmsType.NETTING, model.AccountType.MARGIN, money, dollars, fee_model=fees)
        for kind in kinds.values():
            one = kind.instrument_id
            engine.add_instrument(model.Equity(one, one.symbol, dollars, 4, model.Price(0.0001, 4), 0, 0))
        follower = Follower()
        follower.plan = plan
        engine.add_data(stream)
        engine.add_strategy(follower)
        engine.run()
        yield float(engine.portfolio.equity(venue)[dollars])
        engine.dispose()


def main(peer, run, path):
    bars = pl.read_parquet(path).sort("timestamp", "symbol")
    if "adj_close" in bars.columns:
        bars = bars.with_columns(pl.col(OHLC) * pl.col("adj_close") / pl.col("close"))
    bars = bars.select(
        "timestamp", "symbol", "open", "close", pl.col("volume").cast(pl.Float64),
        high=pl.max_horizontal(OHLC), low=pl.min_horizontal(OHLC),
    )  # fmt: skip
    plans = [
        {date: dict(rows.select("symbol", "weight").rows()) for (date,), rows in weights.group_by("timestamp")}
        for weights in pl.read_parquet(Path(run, "weights.parquet")).partition_by("sizer")
    ]
    print([round(value) for value in {"ml4t": ml4t, "nautilus": nautilus}[peer](bars, plans)])


if __name__ == "__main__":
    main(*sys.argv[1:])
