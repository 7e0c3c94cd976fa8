"""The presets against DtACI and against HAR volatility with filtered historical simulation.

python -m benchmarks.intervals                                  a simulated market
python -m benchmarks.intervals BARS PREDICTIONS --horizon 21    your own
"""

import argparse

import numpy as np
import polars as pl

import conformal_nt
from conformal_nt.conformal import preset

WARM_UP = 252  # each symbol's first predictions are not scored
LEAST_SYMBOL_ROWS = 750
HAR_SPANS = (1, 5, 21, 252)
REFIT_EVERY, REQUANTILE_EVERY = 252, 21
CALIBRATORS = {
    "adaptive": {"name": "adaptive"},
    "adaptive, no feedback": {"name": "adaptive", "level": "fixed"},
    "adaptive, DtACI": {"name": "adaptive", "level": "dtaci"},
    "DtACI": {"name": "aci", "level": "dtaci"},
    "aci": {"name": "aci"},
    "mondrian-aci": {"name": "mondrian-aci"},
    "mondrian": {"name": "mondrian"},
    "split": {"name": "split"},
}
KEYS = ["timestamp", "symbol"]


def daily_returns(bars: pl.DataFrame) -> pl.DataFrame:
    if "backadj_close" in bars.columns:
        change = pl.col("backadj_close").diff() / pl.col("close").abs().shift()
    else:
        change = pl.col("adj_close" if "adj_close" in bars.columns else "close").pct_change()
    returns = bars.sort(KEYS).select(*KEYS, change=change.over("symbol")).filter(pl.col("change").is_finite())
    return returns.with_columns(session=pl.col("timestamp").rank("dense").cast(pl.Int64))


def har_volatility(returns: pl.DataFrame, horizon: int) -> pl.DataFrame:
    """One regression for the panel, of the log of the coming mean absolute return on the logs of past ones.

    It is Corsi's day, week and month, with a year added to carry each symbol's own level, refitted yearly on the
    rows whose horizon has passed.
    """
    size, cushion = pl.col("change").abs(), pl.col("cushion")
    # A flat day has no logarithm, and a frozen quote must not look riskless.
    usual = returns.with_columns(usual=size.rolling_mean(HAR_SPANS[-1], min_samples=21).over("symbol"))
    returns = usual.drop_nulls("usual").with_columns(cushion=0.1 * pl.col("usual").median().over("timestamp") + 1e-9)
    features = [f"past_{span}" for span in HAR_SPANS]
    rows = returns.with_columns(
        *(
            (size.rolling_mean(span, min_samples=1) + cushion).log().over("symbol").alias(name)
            for name, span in zip(features, HAR_SPANS, strict=True)
        ),
        coming=(size.rolling_mean(horizon).shift(-horizon) + cushion).log().over("symbol"),
        known_at=pl.col("session").shift(-horizon).over("symbol"),
    ).drop_nulls(features)
    design = np.column_stack([np.ones(rows.height), rows.select(features).to_numpy()])
    session, known_at, coming = (rows[name].to_numpy() for name in ("session", "known_at", "coming"))
    volatility = np.full(rows.height, np.nan)
    for start in range(REFIT_EVERY, session.max() + 1, REFIT_EVERY):
        if (past := known_at < start).any():
            slopes = np.linalg.lstsq(design[past], coming[past])[0]
            year = (session >= start) & (session < start + REFIT_EVERY)
            volatility[year] = np.exp(design[year] @ slopes)
    return rows.select(*KEYS, "session", volatility=volatility).drop_nans("volatility")


def har_intervals(forecasts: pl.DataFrame, returns: pl.DataFrame, horizon: int, coverage: float) -> pl.DataFrame:
    """Today's volatility times the quantiles of every resolved error over the volatility of its own day.

    As in `adaptive`, the forecast's own size is added in quadrature: it is all of a cash-like fund's error.
    """
    rows = forecasts.join(har_volatility(returns, horizon), on=KEYS)
    rows = rows.with_columns(volatility=(horizon * pl.col("volatility") ** 2 + pl.col("prediction") ** 2).sqrt())
    session = rows["session"].to_numpy()
    errors = ((rows["actual"] - rows["prediction"]) / rows["volatility"]).to_numpy()
    quantiles = np.full((rows.height, 2), [-np.inf, np.inf])
    for start in range(session.min(), session.max() + 1, REQUANTILE_EVERY):
        resolved = errors[(session + horizon < start) & np.isfinite(errors)]
        if len(resolved):
            month = (session >= start) & (session < start + REQUANTILE_EVERY)
            quantiles[month] = np.quantile(resolved, [(1 - coverage) / 2, (1 + coverage) / 2])
    lower, upper = (rows["prediction"] + rows["volatility"] * side for side in quantiles.T)
    return rows.select(*KEYS, lower=lower, upper=upper)


def figures(forecasts: pl.DataFrame, intervals: pl.DataFrame, returns: pl.DataFrame, coverage: float) -> dict:
    """An interval that is missing or unbounded counts as a miss, and has no score."""
    actual, lower, upper = pl.col("actual"), pl.col("lower"), pl.col("upper")
    market = returns.group_by("timestamp").agg(pl.col("change").mean()).sort("timestamp")
    bounded = (upper - lower).is_finite().fill_null(False)
    rows = (
        forecasts.sort(KEYS)
        .filter(pl.int_range(pl.len()).over("symbol") >= WARM_UP, actual.is_finite())
        .join(intervals.select(*KEYS, "lower", "upper"), on=KEYS, how="left")
        .join(market.select("timestamp", turbulence=pl.col("change").rolling_std(21)), on="timestamp")
        .with_columns(hit=100.0 * (bounded & actual.is_between(lower, upper)))
    )
    if rows.is_empty():
        raise SystemExit(f"no symbol has more than {WARM_UP} predictions with an outcome")
    calm, stormy = (rows.unique("timestamp")["turbulence"].quantile(third) for third in (1 / 3, 2 / 3))
    regime = (pl.col("turbulence") > calm).cast(pl.Int8) + (pl.col("turbulence") > stormy).cast(pl.Int8)

    def gap(key: pl.Expr, least_rows: int) -> float | None:
        groups = rows.group_by(key).agg(pl.col("hit").mean(), pl.len()).filter(pl.col("len") >= least_rows)
        return (groups["hit"] - 100 * coverage).abs().max()

    shortfall = (lower - actual).clip(0) + (actual - upper).clip(0)
    return {
        "coverage": rows["hit"].mean(),
        "missed below": 100 * rows.select((actual < lower).mean()).item(),
        "regime gap": gap(regime, 1),
        "symbol gap": gap(pl.col("symbol"), LEAST_SYMBOL_ROWS),
        "score": 100 * rows.filter(bounded).select((upper - lower + 2 / (1 - coverage) * shortfall).mean()).item(),
    }


def simulated(horizon: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Ten years of 30 symbols, with forecasts that know nothing."""
    bars = conformal_nt.simulate_bars(30, 2520)
    noise = np.random.default_rng(0).normal(3e-4 * horizon, 0.001 * horizon**0.5, bars.height)
    predictions = bars.select(*KEYS, prediction=noise).filter(pl.col("timestamp").rank("dense") > 2 * REFIT_EVERY)
    return bars, predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bars", nargs="?")
    parser.add_argument("predictions", nargs="?")
    parser.add_argument("--horizon", type=int, default=21)
    parser.add_argument("--coverage", type=float, nargs="+", default=[0.9, 0.99])
    given = parser.parse_args()
    if given.bars and not given.predictions:
        parser.error("give both the bars and the predictions, or neither")
    horizon = given.horizon
    bars, predictions = (given.bars, given.predictions) if given.bars else simulated(horizon)
    returns = daily_returns(conformal_nt.read_bars(bars, futures=None).frame)

    for coverage in given.coverage:
        issued = {}
        for label, parts in CALIBRATORS.items():
            calibrator = preset(horizon=horizon, coverage=coverage, **parts)
            run = conformal_nt.calibrate(predictions, bars, horizon=horizon, coverage=coverage, calibrator=calibrator)
            issued[label] = run.intervals
        forecasts = issued["adaptive"].select(*KEYS, "prediction", "actual")
        issued["HAR, filtered historical simulation"] = har_intervals(forecasts, returns, horizon, coverage)
        table = [{"method": label} | figures(forecasts, one, returns, coverage) for label, one in issued.items()]
        print(f"\nAt {coverage:.0%}, horizon {horizon}. All in per cent; a lower score is better.")
        with pl.Config(
            tbl_formatting="ASCII_MARKDOWN", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True,
            tbl_rows=-1, tbl_width_chars=120, fmt_str_lengths=40, float_precision=2,
        ):  # fmt: skip
            print(pl.DataFrame(table).sort("score"), flush=True)


if __name__ == "__main__":
    main()
