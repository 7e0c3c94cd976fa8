"""Open a paper account, and feed it a few days as cron would."""

import tempfile
from pathlib import Path

import polars as pl

import conformal_nt

market = conformal_nt.simulate_bars(12, 600, churn=0)
first_day, *later_days = market["timestamp"].unique().sort()[-4:]

with tempfile.TemporaryDirectory() as folder:
    account, bars = Path(folder, "account.db"), Path(folder, "bars.csv")
    market.filter(pl.col("timestamp") <= first_day).write_csv(bars)
    conformal_nt.paper_init(account, bars, sizer="inverse-width", top_k=5)
    print(conformal_nt.paper_status(account).orders)

    for day in later_days:
        market.filter(pl.col("timestamp") <= day).write_csv(bars)
        update = conformal_nt.paper_run(account)
        print(update.last_session, update.fills, "fills; equity", conformal_nt.paper_status(account).summary["equity"])
