"""One small run of each kind."""

import polars as pl
import pytest

import conformal_nt
from tests.support.markets import QUICK, noisy_predictions

MARKUP = {"S00": "<script>", "S01": "</script><img src=x onerror=alert(1)>", "S02": '<a href="//x.test">x</a>'}
BROKER = {
    "sentences": ["The broker's book is 3.0% of equity away from the account's."],
    "positions": [{"symbol": "S03", "simulated_weight": 0.33, "broker_weight": 0.3, "broker_quantity": 1250.0}],
    "missed": [{"date": "2001-08-01", "symbol": "S04", "quantity": -40.0, "reason": "The market was closed."}],
}


@pytest.fixture(scope="session")
def long_short(market):
    """Three of its symbols are named with markup."""
    bars = market.with_columns(pl.col("symbol").replace(MARKUP))
    return conformal_nt.compare(bars, selection="long-short", sizers=["equal", "risk-budget"], **QUICK)


@pytest.fixture(scope="session")
def study(steady_market):
    return conformal_nt.study(noisy_predictions(steady_market), horizon=5, top_k=3)


@pytest.fixture(scope="session")
def one_tail(steady_market):
    return conformal_nt.calibrate(noisy_predictions(steady_market), horizon=5, tail="lower")


@pytest.fixture(scope="session")
def sweep(steady_market, tmp_path_factory):
    """Its forecasts leak."""
    folder = tmp_path_factory.mktemp("sweep")
    noisy_predictions(steady_market, skill=1.0).write_parquet(folder / "leaky.parquet")
    grid = {"mode": "study", "predictions": str(folder / "leaky.parquet"), "horizon": 5, "grid": {"top_k": [2, 3]}}
    return conformal_nt.sweep(grid, out=folder / "run", jobs=1)


@pytest.fixture(scope="session")
def paper(market, tmp_path_factory):
    """Three weeks old, with a broker."""
    folder = tmp_path_factory.mktemp("paper")
    market.write_parquet(folder / "bars.parquet")
    start = str(market["timestamp"].unique().sort()[-16])[:10]
    conformal_nt.paper_init(folder / "a.db", folder / "bars.parquet", sizer="equal", start=start, **QUICK)
    run = conformal_nt.paper_report(folder / "a.db")
    return conformal_nt.Run(run.summary | {"account": run.summary["account"] | {"broker": BROKER}}, run.tables)


@pytest.fixture(scope="session")
def risk(market, long_short):
    return conformal_nt.risk(long_short.weights, market.with_columns(pl.col("symbol").replace(MARKUP)))
