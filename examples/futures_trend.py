"""A futures trend book: long what has risen, short what has fallen, at twice the account's value."""

import polars as pl

import conformal_nt

# Made-up contracts that roll every quarter, each time to one that is a point dearer.
prices = conformal_nt.simulate_bars(12, 900, churn=0)
quarter = pl.col("timestamp").dt.strftime("%YQ%q")
bars = prices.select(
    "timestamp", "symbol", contract=quarter, close=pl.col("close") + quarter.rank("dense"), backadj_close="close"
)
contracts = bars.select(pl.col("symbol").unique(), multiplier=100)

# The forecast for the next week is a fiftieth of the last half year's move.
trend = (pl.col("backadj_close").diff(126) / pl.col("close")).over("symbol")
predictions = bars.select("timestamp", "symbol", prediction=trend / 50).drop_nulls()

run = conformal_nt.compare(
    bars,
    contracts=contracts,
    predictions=predictions,
    horizon=5,
    selection="sign",
    top_k=12,
    gross=2,
    cash=10_000_000,
    risk_free=0.03,
    sizers=["equal", "inverse-width"],
)
print(run.performance.filter(basis="net").select("sizer", "sharpe", "volatility", "avg_exposure", "avg_net_exposure"))
print(run.fills.group_by("reason", maintain_order=True).agg(pl.len(), pl.sum("fee")))
print(run.verdict)
