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
    # A trial must stand clear both of the benchmark and of its own beta times it: the first alone would reward
    # leverage in a rising market, and the second alone a fund that only earns interest.
    deflated = np.min([_deflated(trials, edge) for edge in range(2)], axis=0)
    rows = [
        {key: value for key, value in trial.items() if key not in ("holdout", "edges", "jumps")} | {"deflated": chance}
        for trial, chance in zip(trials, deflated.tolist(), strict=True)
    ]
    table = pl.DataFrame(rows, infer_schema_length=None).cast(
        {"p_value": pl.Float64, "difference": pl.Float64, "baseline": pl.String, "warnings": pl.List(pl.String)}
    )
    table = table.with_columns((pl.col("p_value") * cells).clip(upper_bound=1.0)).fill_nan(None)
    return table.sort("sharpe", descending=True, nulls_last=True, maintain_order=True)


def sweep_verdict(table: pl.DataFrame, holdout: dict[str, Any] | None) -> str:
    best = table.row(0, named=True)
    warnings = "".join(f"{warning} " for warning in best["warnings"])
    if best["sharpe"] is None:
        return f"{warnings}No trial has a Sharpe ratio."
    stands = "stands" if (best["deflated"] or 0) >= 1 - LEVEL else "does not stand"
    text = warnings + (
        f"The best of {table.height} trials is {best['sizer']} with {best['cell']}, at a Sharpe ratio of "
        f"{best['sharpe']:.2f}. Its return over the benchmark {stands} clear of the best that luck would give "
        f"(deflated: {best['deflated'] or 0:.0%}). "
    )
    ahead = table.filter(pl.col("p_value") <= LEVEL, pl.col("difference") > 0).height
    text += f"{ahead} trial(s) beat their baseline sizer" if ahead else "No sizer beats its baseline"
    text += " once all the cells are allowed for."
    if holdout and math.isfinite(holdout["sharpe"]):
        error = 1.96 * math.sqrt(holdout["per_year"] / holdout["periods"])
        text += (
            f" On the holdout, which the choice never saw, its Sharpe ratio is {holdout['sharpe']:.2f} ± {error:.2f}."
        )
    return text


def _deflated(trials: list[dict[str, Any]], edge: int) -> list[float]:
    """For each trial, the chance that its true edge exceeds the best that luck would give among this many.

    Bailey and López de Prado (2014), The Deflated Sharpe Ratio.
    """
    yearly = np.array([trial["edges"][edge]["ratio"] * math.sqrt(trial["per_year"]) for trial in trials])
    count, chances, best_of_many = int(np.isfinite(yearly).sum()), [], 0.0
    if count > 1:
        near, far = NORMAL.inv_cdf(1 - 1 / count), NORMAL.inv_cdf(1 - 1 / (count * math.e))
        best_of_many = (1 - np.euler_gamma) * near + np.euler_gamma * far
    spread = float(np.nanstd(yearly, ddof=1)) if count > 1 else 0.0
    for trial in trials:
        ratio, skew, kurtosis = trial["edges"][edge].values()
        variance = (1 - skew * ratio + (kurtosis - 1) / 4 * ratio**2) / max(trial["periods"] - 1, 1)
        if not variance > 0:
            chances.append(math.nan)
            continue
        # A few trials can lie close together by chance, so luck spreads them by at least one trial's own error.
        luck = best_of_many * max(spread / math.sqrt(trial["per_year"]), math.sqrt(variance))
        chances.append(NORMAL.cdf((ratio - luck) / math.sqrt(variance)))
    return chances
