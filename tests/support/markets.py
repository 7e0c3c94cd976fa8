"""Small markets whose right answers can be worked out on paper."""

import datetime
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl

import conformal_nt
from conformal_nt.conformal import Calibrator

QUICK = {"horizon": 5, "top_k": 3, "min_train": 30}


def day(session):
    return np.busday_offset("2020-01-06", session).astype(datetime.date)


def table(**columns):
    """Each column maps symbols to one value a session. None in the first column means no row."""
    first = next(iter(columns.values()))
    rows = [
        {"timestamp": day(session), "symbol": symbol}
        | {name: None if (cell := values[symbol][session]) is None else float(cell) for name, values in columns.items()}
        for symbol, series in first.items()
        for session, value in enumerate(series)
        if value is not None
    ]
    return pl.DataFrame(rows, infer_schema_length=None).sort("timestamp", "symbol")


def ready_calibrator(horizon=1):
    """Bounded from the first session, so that a case needs no warm-up."""
    calibrator = Calibrator(horizon)
    calibrator.seed(np.linspace(0.01, 0.1, 999))
    return calibrator


def trade(bars, prediction, **options):
    defaults = {"horizon": 1, "top_k": 1, "cash": 10_000, "cost_bps": 0, "sizers": ["equal"], "drop_unmatched": True}
    options = defaults | options
    predictions = table(prediction=prediction).with_columns(pl.col("prediction") / 1e5)
    return conformal_nt.compare(
        bars, predictions=predictions, calibrator=ready_calibrator(options["horizon"]), **options
    )


def fills(run):
    return run.fills.select("timestamp", "symbol", "quantity", "price").rows()


def noisy_predictions(bars, horizon=5, seed=0, skill=0.0):
    """With `actual`, for bars that have no holes."""
    close = pl.col("close")
    noise = np.random.default_rng(seed).normal(0.002, 0.004, bars.height)
    labelled = bars.with_columns(actual=(close.shift(-horizon) / close - 1).over("symbol"), noise=noise)
    prediction = pl.col("noise") + skill * pl.col("actual")
    return labelled.drop_nulls("actual").select("timestamp", "symbol", "actual", prediction=prediction)


def as_futures(bars):
    """The same market as futures that roll every 40 sessions, at a step of one point."""
    number = (pl.col("timestamp").rank("dense") // 40).cast(pl.Int64)
    frame = bars.select(
        "timestamp", "symbol", close=pl.col("close") + number, backadj_close=pl.col("close") - 60, contract=number
    )
    symbols = bars["symbol"].unique().sort()
    return frame, pl.DataFrame({"symbol": symbols, "multiplier": np.resize([10.0, 50.0, 0.5], len(symbols))})


def only(run, name, sizer):
    frame = run.tables[name]
    return frame.filter(sizer=sizer) if "sizer" in frame.columns else frame


def write_registry(folder, labels):
    """A run log's registry, with one validation set for each hash in `labels`."""
    with closing(sqlite3.connect(folder / "registry.db")) as registry, registry:
        registry.execute("CREATE TABLE training_runs (training_hash, family, label, config_name)")
        registry.executemany("INSERT INTO training_runs VALUES (?, 'gbm', ?, 'c')", labels.items())
        for name, columns in (
            ("prediction_sets", "training_hash, 'validation' split"),
            ("prediction_metrics", "0.01 ic_mean"),
            ("fold_metrics", "0.01 ic"),
        ):
            registry.execute(
                f"CREATE TABLE {name} AS SELECT training_hash prediction_hash, {columns} FROM training_runs"
            )
