"""The sizers' part of a run: their tables, their measures and the verdict."""

from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.books import Conduct
from conformal_nt.analysis.cells import dates
from conformal_nt.analysis.performance import Periods, calendar_returns, drawdown, growth, measures
from conformal_nt.analysis.significance import against_benchmark, benchmark_verdict, compare_sizers, verdict

BASES = ("gross", "net")
USUAL_IMPACT = 1.0


def sizer_results(
    periods: Periods, conduct: Conduct, starts: pl.DataFrame, headline: str, impact: float
) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
    """`headline` says whether a sizer's top-level measures are the `gross` or the `net` ones."""
    exposure, sizers, rows = _exposure(conduct, periods.sizers), {}, []
    held = _holding_measures(exposure)
    for column, name in enumerate(periods.sizers):
        measured = {basis: measures(getattr(periods, basis)[:, column], periods) for basis in BASES}
        trading = held[name] | _trading_measures(periods, conduct, column, impact or USUAL_IMPACT)
        sizers[name] = measured[headline] | trading | {"n_obs": len(periods.days)} | measured
        rows += [{"sizer": name, "basis": basis} | measured[basis] | trading for basis in BASES]
    benchmark = measures(periods.benchmark, periods)
    net = np.column_stack((periods.net, periods.benchmark))
    comparisons, standing = compare_sizers(periods, starts), against_benchmark(periods)
    summary = {
        "verdict": " ".join(filter(None, (verdict(comparisons, periods), benchmark_verdict(standing, periods)))),
        "headline_basis": headline,
        "periods_per_year": periods.per_year,
        "sizers": sizers,
        "universe": benchmark,
        "benchmark": {"name": periods.benchmark_name, "best_sizer": standing},
        "comparisons": comparisons.to_dicts(),
    }
    tables = {
        "performance": pl.DataFrame(
            [*rows, {"sizer": periods.benchmark_name, "basis": "benchmark"} | benchmark], nan_to_null=True
        ).fill_nan(None),
        "comparisons": comparisons,
        "starts": starts,
        "growth": periods.table(
            periods.days, {"value": growth(net), "drawdown": drawdown(net)}, periods.benchmark_name
        ),
        "calendar": calendar_returns(periods),
        "exposure": exposure.select("timestamp", "sizer", "long", "short", "gross", "net"),
    }
    return summary, tables


def _exposure(conduct: Conduct, sizers: list[str]) -> pl.DataFrame:
    """Each date's weights summed by side, and how concentrated they are."""
    weight = pl.col("weight")
    sums = conduct.holdings.group_by("timestamp", "sizer").agg(
        long=weight.clip(0).sum(), short=(-weight).clip(0).sum(), largest=weight.abs().max(), squares=(weight**2).sum()
    )
    every = (
        dates(conduct.days).to_frame().join(pl.DataFrame({"sizer": sizers}), how="cross", maintain_order="left_right")
    )
    table = every.join(sums, on=["timestamp", "sizer"], how="left", maintain_order="left").fill_null(0.0)
    return table.with_columns(gross=pl.col("long") + pl.col("short"), net=pl.col("long") - pl.col("short"))


def _holding_measures(exposure: pl.DataFrame) -> dict[str, dict[str, float]]:
    invested = pl.col("gross") > 0
    table = exposure.group_by("sizer").agg(
        avg_exposure=pl.mean("gross"),
        avg_net_exposure=pl.mean("net"),
        avg_largest_weight=pl.col("largest").filter(invested).mean(),
        largest_weight=pl.max("largest"),
        effective_names=(pl.col("gross") ** 2 / pl.col("squares")).filter(invested).mean(),
    )
    return {row.pop("sizer"): row for row in table.iter_rows(named=True)}


def _trading_measures(periods: Periods, conduct: Conduct, column: int, impact: float) -> dict[str, float]:
    per_year = periods.per_year if periods.is_long_enough and not periods.ruined[column] else np.nan

    def yearly(shares: np.ndarray) -> float:
        return float(shares[:, column].mean() * per_year)

    short_side, before_impact = yearly(conduct.short_return), yearly(periods.net + conduct.impact_paid)
    pressure = yearly(conduct.pressure)
    return {
        "avg_turnover": float(conduct.turnover[column]),
        "ann_cost": yearly(periods.cost),
        "ann_borrow_cost": yearly(conduct.borrowing),
        "long_return": yearly(periods.net - conduct.interest) - short_side,
        "short_return": short_side,
        "capacity": (before_impact / 2 / impact / pressure) ** 2 if before_impact > 0 and pressure > 0 else np.nan,
    }
