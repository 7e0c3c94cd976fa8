"""Whether the forecasts rank returns."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import Cells, dates
from conformal_nt.analysis.hac import slow_wave_test, variance_of_sum
from conformal_nt.arrays import Floats, known

LEAST_SYMBOLS = 10
LEAKING_IC = 0.2
QUANTILES = 5


class Signal(NamedTuple):
    published: dict[str, Any]
    """The mean IC and its Newey-West t, as they are usually published: on every date from `--start`."""
    tested: dict[str, Any]
    """The window's mean IC, a test of the right size, and what to say."""
    tables: dict[str, pl.DataFrame]


def measure_signal(cells: Cells, until_row: int | None = None) -> Signal:
    """The IC is the daily Spearman correlation of forecast and outcome, on dates with at least ten members."""
    usable = cells.issued & known(cells.actual) & cells.member & (cells.row >= cells.start_row)
    if until_row is not None:
        usable &= cells.row < until_row
    rank = pl.col("prediction").rank().over("row")
    ranked = pl.DataFrame({name: getattr(cells, name)[usable] for name in ("row", "prediction", "actual")}).select(
        "row", "actual", rank=rank, symbols=pl.len().over("row")
    )
    daily = (
        ranked.filter(pl.col("symbols") >= LEAST_SYMBOLS)
        .group_by("row", maintain_order=True)
        .agg(ic=pl.corr("rank", "actual", method="spearman"))
        .filter(pl.col("ic").is_finite())
    )
    in_window = pl.col("row") >= cells.first_row
    windowed = daily.filter(in_window)
    spacing = float(np.median(np.diff(windowed["row"]))) if windowed.height > 1 else 1.0
    tables = {
        "ic_by_year": windowed.select("ic", year=dates(cells.days[windowed["row"]]).dt.year())
        .group_by("year", maintain_order=True)
        .agg(pl.mean("ic"), dates=pl.len()),
        "quantiles": _by_quantile(ranked.filter(in_window, pl.col("symbols") >= QUANTILES)),
    }
    tested = judge_signal(windowed["ic"].to_numpy(), math.ceil(cells.horizon / spacing), cells.horizon)
    return Signal(published_ic(daily["ic"].to_numpy(), cells.horizon), tested, tables)


def published_ic(daily: Floats, horizon: int) -> dict[str, Any]:
    count = len(daily)
    if count < 3:
        return {"mean": None, "hac_t": None, "lags": None, "share_positive": None, "dates": count}
    lags = max(horizon - 1, math.floor(4 * (count / 100) ** (2 / 9)))
    mean = float(daily.mean())
    error = math.sqrt(float(variance_of_sum(daily - mean, lags)) / count / (count - 1))
    t = mean / error if error else math.copysign(math.inf, mean)
    return {"mean": mean, "hac_t": t, "lags": lags, "share_positive": float((daily > 0).mean()), "dates": count}


def judge_signal(daily: Floats, overlap: int, horizon: int) -> dict[str, Any]:
    """`overlap` is how many consecutive dates share a label's returns."""
    usual, (t, needed) = published_ic(daily, horizon), slow_wave_test(daily, overlap)
    mean = usual["mean"]
    if mean is None:
        finding, text = (
            "unknown",
            f"Whether the forecasts rank returns cannot be measured with under {LEAST_SYMBOLS} symbols.",
        )
        return {"finding": finding, "warning": True, "text": text, "mean": None, "t": None, "t_needed": None}
    test = "too few horizons for a test" if math.isnan(t) else f"t {t:.1f} where {needed:.1f} is needed"
    figures = f"mean rank IC {mean:.3f}, {test}; Newey-West t {usual['hac_t']:.1f}"
    if abs(mean) > LEAKING_IC and abs(usual["hac_t"]) >= 2 and not abs(t) < needed:
        finding = "leakage"
        text = f"Probable leakage: the forecasts rank returns implausibly well ({figures}). Trust nothing below."
    elif t >= needed:
        finding, text = "skill", f"The forecasts rank returns ({figures})."
    elif t <= -needed:
        finding = "reversed"
        text = f"The forecasts rank returns the wrong way round: their IC is significantly negative ({figures})."
    else:
        finding, text = "none", f"The forecasts do not rank returns ({figures}), so the basket has no proven edge."
    return {"finding": finding, "warning": finding != "skill", "text": text, "mean": mean, "t": t, "t_needed": needed}


def _by_quantile(ranked: pl.DataFrame) -> pl.DataFrame:
    """Each fifth's mean outcome, each date counting once. The first has the lowest forecasts."""
    rows, rank, symbols, actual = (ranked[name].to_numpy() for name in ("row", "rank", "symbols", "actual"))
    cells = rows * QUANTILES + ((rank - 0.5) / symbols * QUANTILES).astype(np.int64)
    size = (rows.max(initial=0) + 1) * QUANTILES
    counts, sums = (np.bincount(cells, weights, size).reshape(-1, QUANTILES) for weights in (None, actual))
    table = {"quantile": np.arange(QUANTILES) + 1, "mean_return": (sums / np.maximum(counts, 1)).sum(axis=0)}
    dated = pl.DataFrame(table).with_columns(dates=pl.Series(np.count_nonzero(counts, axis=0), dtype=pl.UInt32))
    return dated.filter(pl.col("dates") > 0).with_columns(pl.col("mean_return") / pl.col("dates"))
