"""Forecast with your own scikit-learn model and your own features. It is refitted on resolved labels only."""

import polars as pl
from sklearn.ensemble import RandomForestRegressor

import conformal_nt

bars = conformal_nt.simulate_bars(12, 900)

# A row's features must be known at that date's close.
features = bars.select(
    "timestamp",
    "symbol",
    week=pl.col("close").pct_change(5).over("symbol"),
    day_range=pl.col("high") / pl.col("low") - 1,
)
model = RandomForestRegressor(n_estimators=5, min_samples_leaf=200)

run = conformal_nt.compare(bars, features=features, model=model, horizon=5, top_k=5)
print(run.summary["signal"]["text"])
print(run.verdict)
