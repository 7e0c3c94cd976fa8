"""Whether the forecasts rank returns."""

import math
from typing import Any

import polars as pl

from conformal_nt.analysis.hac import variance_of_sum

LEAST_SYMBOLS = 10
LEAKING_IC = 0.2


def rank_ic(intervals: pl.DataFrame, horizon: int) -> dict[str, Any]:
    """The daily Spearman correlation of `prediction` with `actual`, on dates with at least ten symbols."""
    daily = (
        intervals.select("timestamp", "prediction", "actual")
        .drop_nulls()
        .group_by("timestamp", maintain_order=True)
        .agg(ic=pl.corr("prediction", "actual", method="spearman"), symbols=pl.len())
        .filter(pl.col("symbols") >= LEAST_SYMBOLS, pl.col("ic").is_finite())["ic"]
        .to_numpy()
    )
    count = len(daily)
    if count < 3:
        return {"mean": None, "hac_t": None, "lags": None, "share_positive": None, "dates": count}
    lags = max(horizon - 1, math.floor(4 * (count / 100) ** (2 / 9)))
    mean = float(daily.mean())
    error = math.sqrt(float(variance_of_sum(daily - mean, lags)) / count / (count - 1))
    t = mean / error if error else math.copysign(math.inf, mean)
    return {"mean": mean, "hac_t": t, "lags": lags, "share_positive": float((daily > 0).mean()), "dates": count}


def describe_signal(ic: dict[str, Any]) -> tuple[bool, str]:
    """Whether to warn, and what to say."""
    if ic["mean"] is None:
        return True, f"Whether the forecasts rank returns cannot be measured with under {LEAST_SYMBOLS} symbols."
    figures = "mean rank IC {mean:.3f}, Newey-West t {hac_t:.1f}, positive on {share_positive:.0%} of dates".format(
        **ic
    )
    if abs(ic["mean"]) > LEAKING_IC and abs(ic["hac_t"]) >= 2:
        return True, f"Probable leakage: the forecasts rank returns implausibly well ({figures}). Trust nothing below."
    if ic["hac_t"] >= 2:
        return False, f"The forecasts rank returns ({figures})."
    return (
        True,
        f"The forecasts do not rank returns ({figures}), so the basket has no proven edge.",
    )
