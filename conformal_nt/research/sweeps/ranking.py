"""A sweep's trials, best first, with allowance for how many there were."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.bootstrap import LEVEL

NORMAL = NormalDist()


def ranked(trials: list[dict[str, Any]], cells: int) -> pl.DataFrame:
    """Each p-value is already corrected within its cell; Bonferroni's factor carries it across the cells."""
    ratios = np.array([trial["sharpe"] for trial in trials], np.float64)
    luck = _expected_best(ratios[np.isfinite(ratios)])
    rows = [
        {key: value for key, value in trial.items() if key != "holdout"} | {"deflated": _deflated(trial, luck)}
        for trial in trials
    ]
    table = pl.DataFrame(rows, infer_schema_length=None).cast(
        {"p_value": pl.Float64, "difference": pl.Float64, "baseline": pl.String}
    )
    table = table.with_columns((pl.col("p_value") * cells).clip(upper_bound=1.0)).fill_nan(None)
    return table.sort("sharpe", descending=True, nulls_last=True, maintain_order=True)


def sweep_verdict(table: pl.DataFrame, holdout: dict[str, Any] | None) -> str:
    best = table.row(0, named=True)
    if best["sharpe"] is None:
        return "No trial has a Sharpe ratio."
    stands = "stands" if best["deflated"] >= 1 - LEVEL else "does not stand"
    text = (
        f"The best of {table.height} trials is {best['sizer']} with {best['cell']}: a Sharpe ratio of "
        f"{best['sharpe']:.2f}, which {stands} clear of the best that luck would give "
        f"(deflated Sharpe ratio {best['deflated']:.0%}). "
    )
    ahead = table.filter(pl.col("p_value") <= LEVEL, pl.col("difference") > 0).height
    text += f"{ahead} trial(s) beat their baseline sizer" if ahead else "No sizer beats its baseline"
    text += " once all the cells are allowed for."
    if holdout:
        error = 1.96 * math.sqrt(holdout["per_year"] / holdout["periods"])
        text += (
            f" On the holdout, which the choice never saw, its Sharpe ratio is {holdout['sharpe']:.2f} ± {error:.2f}."
        )
    return text


def _expected_best(ratios: np.ndarray) -> float:
    """Bailey and López de Prado (2014), The Deflated Sharpe Ratio."""
    count = len(ratios)
    if count < 2:
        return 0.0
    near, far = NORMAL.inv_cdf(1 - 1 / count), NORMAL.inv_cdf(1 - 1 / (count * math.e))
    return float(ratios.std(ddof=1) * ((1 - np.euler_gamma) * near + np.euler_gamma * far))


def _deflated(trial: dict[str, Any], luck: float) -> float:
    ratio, bar = (value / math.sqrt(trial["per_year"]) for value in (trial["sharpe"], luck))
    variance = 1 - trial["skew"] * ratio + (trial["kurtosis"] - 1) / 4 * ratio**2
    return NORMAL.cdf((ratio - bar) * math.sqrt((trial["periods"] - 1) / variance)) if variance > 0 else math.nan
