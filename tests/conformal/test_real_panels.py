"""The default calibrator's targets on six real markets, by the independent check."""

import runpy
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from conformal_nt.conformal import preset
from tests.conformal.sessions import forecasts_of, labels_of, run, stacked
from tests.support.shared import SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]

# Release 0.1.0's interval scores.
RELEASED = {
    0.9: {"etf": 0.2354, "futures": 0.1090, "crypto": 1.8883, "dax": 0.3875, "fx": 0.1008, "brazil": 0.5006},
    0.99: {"etf": 0.4980, "futures": 0.1846, "crypto": 5.4910, "dax": 0.7144, "fx": 0.2036, "brazil": 0.9518},
}


class Panel(NamedTuple):
    bars: pl.DataFrame
    predictions: pl.DataFrame
    horizon: int
    forecasts: list
    labels: np.ndarray
    cells: tuple[np.ndarray, np.ndarray]
    """The session and the slot of each row of `predictions`."""


@cache
def panel(name):
    bars, predictions = (
        pl.read_parquet(SHARED / "data" / name / f"{part}.parquet").sort("timestamp", "symbol")
        for part in ("bars", "predictions")
    )
    days, symbols = bars["timestamp"].unique().sort(), bars["symbol"].unique().sort()

    def cells(frame):
        return days.search_sorted(frame["timestamp"]).to_numpy(), symbols.search_sorted(frame["symbol"]).to_numpy()

    def wide(frame, value):
        table = np.full((len(days), len(symbols)), np.nan)
        table[cells(frame)] = frame.select(value.over("symbol")).to_series().to_numpy()
        return table

    horizon, previous = 5 if name == "futures" else 21, pl.col("close").shift()
    if name == "futures":
        returns = wide(bars, pl.col("backadj_close").diff() / previous.abs())
    else:
        returns = wide(bars, pl.col("adj_close" if "adj_close" in bars.columns else "close").pct_change())
    true_range = (pl.max_horizontal("high", previous) - pl.min_horizontal("low", previous)) / previous
    ranges = wide(bars, true_range) if "high" in bars.columns else None
    labels = np.where(np.isnan(wide(bars, pl.col("close"))), np.nan, labels_of(returns, horizon))
    labels[cells(predictions)] = predictions["actual"]
    forecasts = forecasts_of(wide(predictions, pl.col("prediction")), returns, ranges, floored=name != "futures")
    return Panel(bars, predictions, horizon, forecasts, labels, cells(predictions))


@cache
def intervals(name, coverage, tail="both"):
    given = panel(name)
    calibrator = preset("adaptive", given.horizon, coverage, tail=tail, curve=False)
    lower, upper = stacked(run(calibrator, given.forecasts, given.labels))
    return given.predictions.with_columns(lower=lower[given.cells], upper=upper[given.cells])


@cache
def figures(name, coverage):
    score = runpy.run_path(str(SHARED / "checks/score_intervals.py"))["score"]
    return score(intervals(name, coverage), panel(name).predictions, panel(name).bars, coverage)


@pytest.mark.parametrize(("coverage", "least_gain"), [(0.9, 0.025), (0.99, 0.08)])
def test_intervals_are_sharper_than_those_of_the_first_release_on_every_panel(coverage, least_gain):
    gains = [1 - figures(name, coverage)["interval_score"] / score for name, score in RELEASED[coverage].items()]
    assert min(gains) > 0
    assert median(gains) >= least_gain


def test_the_median_panel_is_even_by_regime_and_by_symbol():
    assert median(figures(name, 0.9)["regime_gap"] for name in RELEASED[0.9]) <= 1.4
    assert median(figures(name, 0.9)["symbol_gap"] for name in RELEASED[0.9]) <= 3.3


@pytest.mark.parametrize("name", ["etf", "futures"])
def test_funds_and_futures_hold_for_every_symbol_regime_and_year(name):
    found = figures(name, 0.9)
    assert 89.5 <= found["coverage"] <= 90.5
    assert found["regime_gap"] <= 1.0
    assert found["symbol_gap"] <= 2.5
    assert found["worst_year"] >= 85


@pytest.mark.parametrize("coverage", [0.9, 0.99])
@pytest.mark.parametrize("name", ["etf", "crypto", "dax", "fx", "brazil"])
def test_every_interval_is_bounded_from_the_first_and_none_falls_below_a_total_loss(name, coverage):
    issued = intervals(name, coverage)
    assert issued["upper"].is_finite().all()
    assert issued["lower"].min() >= -1


@pytest.mark.parametrize("name", ["etf", "futures"])
def test_a_lower_bound_at_99_is_breached_about_once_in_a_hundred(name):
    issued = intervals(name, 0.99, "lower")
    assert 0.008 <= (issued["actual"] < issued["lower"]).mean() <= 0.013


@pytest.mark.parametrize(("name", "top_k"), [("etf", 20), ("futures", 10)])
def test_the_basket_misses_below_little_more_than_its_share(name, top_k):
    rank = pl.col("prediction").rank("ordinal", descending=True).over("timestamp")
    basket = intervals(name, 0.9).filter(rank <= top_k, pl.col("prediction") > 0)
    assert (basket["actual"] < basket["lower"]).mean() <= 0.06
