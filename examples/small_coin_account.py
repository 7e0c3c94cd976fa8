"""An account of 2,000 in coins that trade every day, with an exchange's size steps and least order."""

import polars as pl

import conformal_nt

coins = pl.DataFrame(
    {
        "symbol": ["S0", "S1", "S2", "S3", "S4", "S5"],
        "first_price": [60_000.0, 3000.0, 150.0, 0.5, 0.08, 0.00002],
        "size_step": [0.00001, 0.0001, 0.001, 0.1, 1, 1000],
        "min_notional": 5,
    }
)
bars = (
    conformal_nt.simulate_bars(6, 900, churn=0)
    .join(coins, on="symbol")
    .select(
        "symbol",
        timestamp=pl.date(2021, 1, 1) + pl.duration(days=pl.col("timestamp").rank("dense")),
        close=pl.col("first_price") * pl.col("close") / pl.col("close").sort_by("timestamp").first().over("symbol"),
    )
)

run = conformal_nt.compare(
    bars,
    instruments=coins.drop("first_price"),
    cash=2000,
    cost_bps=10,
    horizon=7,
    selection="rank",
    top_k=3,
    band=0.02,
    sizers=["equal", "inverse-width"],
)
print(run.positions.filter(sizer="inverse-width").tail(3))
print(run.performance.filter(basis="net").select("sizer", "sharpe", "avg_turnover", "ann_cost"))
print(run.verdict)
