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
    if bars.filter(pl.col("timestamp") > predictions["timestamp"].max())["timestamp"].n_unique() > options["horizon"]:
        # The window would end early. A forecast at the last close keeps it open, and nothing can fill after that.
        last = bars.filter(timestamp=bars["timestamp"].max()).select("timestamp", "symbol", prediction=-1e-5)
        predictions = pl.concat([predictions, last])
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


def in_window(run, frame):
    first, last = (datetime.date.fromisoformat(run.summary["window"][end]) for end in ("first", "last"))
    return frame.filter(pl.col("timestamp").is_between(first, last))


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


def rescaled(bars, where, factor):
    """The bars with every price multiplied by `factor` in the rows where `where` holds."""
    prices = [name for name in ("open", "high", "low", "close") if name in bars.columns]
    return bars.with_columns(pl.when(where).then(pl.col(name) * factor).otherwise(name).alias(name) for name in prices)


def favouring(bars, *symbols):
    """Predictions that are positive for these symbols alone."""
    return bars.select(
        "timestamp", "symbol", prediction=pl.when(pl.col("symbol").is_in(symbols)).then(0.01).otherwise(-0.01)
    )


def with_actions(bars, seed, stated, rarity=1):
    """Bars as quoted around random splits and dividends, which columns state or only `adj_close` shows; and those."""
    rng, parts, events = np.random.default_rng(seed), [], {}
    for (symbol,), rows in bars.partition_by("symbol", as_dict=True).items():
        draw = rng.random(rows.height) * rarity
        draw[0] = 1
        ratio = np.where(draw < 0.02, rng.choice([2, 3, 1.5, 10, 0.1, 0.25], rows.height), 1.0)
        paid_share = np.where((draw >= 0.02) & (draw < 0.06), rng.uniform(0.002, 0.03, rows.height), 0.0)
        factor = np.cumprod(ratio / (1 - paid_share))
        quoted = rescaled(rows, pl.lit(True), pl.Series(1 / factor))
        dividend = np.roll(quoted["close"].to_numpy(), 1) * paid_share
        for row in (draw < 0.06).nonzero()[0].tolist():
            events[rows["timestamp"][row], symbol] = float(ratio[row]), float(dividend[row])
        quoted = quoted.with_columns(volume=pl.col("volume") * factor)
        shown = {"split": ratio, "dividend": dividend} if stated else {"adj_close": rows["close"] * 0.37}
        parts.append(quoted.with_columns(**shown))
    return pl.concat(parts).sort("timestamp", "symbol"), events


def signed_predictions(bars, seed=0):
    """Noise around zero, which keeps about half of its value for five sessions."""
    noise = np.random.default_rng(seed).normal(0, 0.01, bars.height)
    smooth = pl.col("noise").ewm_mean(half_life=5).over("symbol")
    return bars.with_columns(noise=noise).select("timestamp", "symbol", prediction=smooth)


def sectors(bars, count=3):
    symbols = bars["symbol"].unique().sort()
    return pl.DataFrame({"symbol": symbols, "group": [f"G{number % count}" for number in range(len(symbols))]})


def spells(bars):
    """A universe that S01 leaves, S02 joins, S03 leaves and joins again, and S04 is never in."""
    dates = bars["timestamp"].unique().sort()
    early, late = dates[len(dates) * 11 // 20], dates[len(dates) * 7 // 10]
    special = {"S01": [(None, early)], "S02": [(early, None)], "S03": [(None, early), (late, None)], "S04": []}
    rows = [
        (symbol, start or dates[0], end)
        for symbol in bars["symbol"].unique().sort()
        for start, end in special.get(symbol, [(None, None)])
    ]
    return pl.DataFrame(rows, {"symbol": pl.String, "start": pl.Date, "end": pl.Date}, orient="row")


def every_option(bars, folder):
    """A long-short book with each option of a study on. Its tables are files in `folder`."""
    terms = pl.DataFrame({"symbol": ["S00", "S05"], "shortable": [False, True], "borrow_bps": [None, 900]})
    tables = {"universe": spells(bars), "groups": sectors(bars), "instruments": terms}
    for name, frame in tables.items():
        frame.write_csv(folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in tables} | {
        "selection": "long-short",
        "buffer": 1.5,
        "tranches": 2,
        "gross": 1.6,
        "max_group_weight": 0.7,
        "min_traded_value": 4e7,
        "impact": 0.5,
        "borrow_bps": 200,
        "risk_free": 0.03,
        "target_vol": 0.08,
        "max_leverage": 1.5,
    }


def held(run, sizer="equal"):
    """Each rebalance's targets that are not zero, by date and symbol."""
    weights = only(run, "weights", sizer).filter(pl.col("weight") != 0)
    return {
        date: dict(rows.select("symbol", "weight").rows())
        for (date,), rows in weights.partition_by("timestamp", as_dict=True).items()
    }
