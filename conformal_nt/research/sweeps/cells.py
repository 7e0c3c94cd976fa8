"""What a sweep's worker does."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.analysis.nothing_traded import require_forecasts
from conformal_nt.analysis.performance import Periods, measures
from conformal_nt.analysis.significance import compare_sizers
from conformal_nt.data.inputs import load_inputs
from conformal_nt.errors import InputError
from conformal_nt.research.replay import replay
from conformal_nt.research.study import run_study
from conformal_nt.settings.run import Settings


def forecast(bars: Any, settings: Settings) -> pl.DataFrame:
    """A model's walk-forward predictions, for every cell that uses that model on these bars."""
    inputs = load_inputs(bars, settings)
    matrix = SessionMatrix(*replay(settings, inputs.panel, inputs.tables))
    require_forecasts(matrix, settings)
    return matrix.intervals().select("timestamp", "symbol", "prediction", "fold")


def trials(mode: str, bars: Any, variants: list[Settings], holdout: int | None) -> list[list[dict[str, Any]]]:
    """Each variant's trials, one per sizer. A study's variants differ only in costs, and share one pass."""
    inputs = load_inputs(bars, variants[0], mode)
    if mode == "compare":
        from conformal_nt.research.compare import run_comparison

        findings = run_comparison(inputs)
    else:
        findings = run_study(inputs)
    assert findings.sizers
    periods, matrix = findings.sizers.periods, findings.matrix
    chosen = np.ones(len(periods.days), bool) if holdout is None else periods.days < holdout
    seen = np.ones(len(matrix.days), bool) if holdout is None else matrix.days < holdout
    if holdout is not None:
        # A label that starts before the holdout and ends in it belongs to neither side.
        seen[max(seen.sum() - matrix.horizon, 0) :] = False
        chosen &= np.isin(periods.days, matrix.days[seen]) | (mode == "compare")
        if min(chosen.sum(), (periods.days >= holdout).sum()) < 3:
            raise InputError("--holdout must leave at least three periods of trading on each side")
    coverage = Coverage(matrix, variants[0].coverage)
    covered = float(coverage.hit[seen].sum() / (coverage.judged[seen].sum() or np.nan))

    results = []
    for settings in variants:
        if mode == "study":
            periods = dataclasses.replace(periods, cost=settings.cost_rate * periods.traded)
        later = None if holdout is None else periods.where(periods.days >= holdout)
        results.append([trial | {"coverage": covered} for trial in _measure(periods.where(chosen), later)])
    return results


def _measure(periods: Periods, later: Periods | None) -> list[dict[str, Any]]:
    tested = compare_sizers(periods, pl.DataFrame(schema={"sharpe": pl.Float64}))
    rows = []
    for column, sizer in enumerate(periods.sizers):
        excess = periods.excess[:, column]
        standard = (excess - excess.mean()) / (excess.std() or np.nan)
        against = tested.filter(sizer=sizer).head(1).select("baseline", "difference", "p_value").to_dicts()
        rows.append(
            {"sizer": sizer, "periods": len(excess), "per_year": periods.per_year}
            | measures(periods.net[:, column], periods.risk_free, periods.per_year)
            | {"skew": float(np.mean(standard**3)), "kurtosis": float(np.mean(standard**4))}
            | (against[0] if against else dict.fromkeys(("baseline", "difference", "p_value")))
            | {
                "holdout": later
                and measures(later.net[:, column], later.risk_free, later.per_year)
                | {"periods": len(later.days), "per_year": later.per_year}
            }
        )
    return rows
