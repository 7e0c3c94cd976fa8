"""What a sweep's worker does."""

from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import Cells
from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.notes import jumps_that_counted
from conformal_nt.analysis.nothing_traded import require_forecasts
from conformal_nt.analysis.performance import Periods, beta_of, measures
from conformal_nt.analysis.signal import measure_signal
from conformal_nt.analysis.significance import compare_sizers
from conformal_nt.arrays import Floats
from conformal_nt.data.intake import load_inputs
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.research.replay import replay
from conformal_nt.research.study import run_study
from conformal_nt.settings.run import Settings


def forecast(bars: Any, settings: Settings) -> pl.DataFrame:
    """A model's walk-forward predictions, for every cell that uses that model on these bars."""
    cells = Cells(*replay(load_inputs(bars, settings)))
    require_forecasts(cells, settings)
    return cells.intervals().select("timestamp", "symbol", "prediction", "fold")


def trials(mode: str, bars: Any, variants: list[Settings], holdout: int | None) -> list[list[dict[str, Any]]]:
    """Each variant's trials, one per sizer. A study's variants differ only in costs, and share one pass."""
    inputs = load_inputs(bars, variants[0], mode)
    if mode == "compare":
        from conformal_nt.research.compare import run_comparison

        results = run_comparison(inputs, bounds_losses=False)
    else:
        results = run_study(inputs)
    periods, cells = results.periods, results.cells
    assert periods
    chosen, later, seen = np.ones(len(periods.days), bool), None, len(cells.days)
    if holdout is not None:
        # A period or a label that starts before the holdout and ends in it belongs to neither side.
        decided = (
            periods.days
            if mode == "compare"
            else results.tables["returns"]["timestamp"].unique().sort().to_physical().to_numpy()
        )
        chosen, later = periods.days < holdout, decided >= holdout
        seen = max(int(cells.days.searchsorted(holdout)) - cells.horizon, 0)
        if min(chosen.sum(), later.sum()) < 3:
            raise InputError(f"{option('holdout')} must leave at least three periods of trading on each side")
    coverage, signal = Coverage(cells, variants[0].coverage), measure_signal(cells, seen).tested
    shared = {
        "first": str(date_of(cells.days[cells.first_row])),
        "last": str(date_of(periods.days[chosen][-1])),
        "coverage": float(coverage.hits[:seen].sum() / (coverage.counts[:seen].sum() or np.nan)),
        "ic": signal["mean"],
        "warnings": [*([signal["text"]] if signal["finding"] in ("leakage", "reversed") else []), *results.warnings],
        "jumps": jumps_that_counted(results.journal.jumps),
    }
    costed = [periods.dearer_by(settings.cost_rate - variants[0].cost_rate) for settings in variants]
    return [
        [trial | shared for trial in measured_trials(one.where(chosen), None if later is None else one.where(later))]
        for one in costed
    ]


def measured_trials(periods: Periods, later: Periods | None = None) -> list[dict[str, Any]]:
    tested = compare_sizers(periods, pl.DataFrame(schema={"sharpe": pl.Float64}))
    rows = []
    for column, sizer in enumerate(periods.sizers):
        excess, benchmark_excess = periods.beside_the_benchmark(periods.net[:, column])
        beta = np.nan_to_num(beta_of(excess, benchmark_excess))
        against = tested.filter(sizer=sizer).head(1).select("baseline", "difference", "p_value").to_dicts()
        rows.append(
            {"sizer": sizer, "periods": len(periods.days), "per_year": periods.per_year}
            | measures(periods.net[:, column], periods)
            | (against[0] if against else dict.fromkeys(("baseline", "difference", "p_value")))
            | {
                "edges": [_moments(excess - share * benchmark_excess) for share in (1.0, beta)],
                "holdout": later
                and measures(later.net[:, column], later) | {"periods": len(later.days), "per_year": later.per_year},
            }
        )
    return rows


def _moments(returns: Floats) -> dict[str, float]:
    spread = float(returns.std()) or np.nan
    standard = (returns - returns.mean()) / spread
    return {
        "ratio": float(returns.mean() / spread),
        "skew": float(np.mean(standard**3)),
        "kurtosis": float(np.mean(standard**4)),
    }
