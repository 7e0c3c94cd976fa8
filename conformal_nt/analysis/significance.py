"""Whether one sizer really beats another."""

from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.bootstrap import LEVEL, sharpe_differences
from conformal_nt.analysis.performance import UNIVERSE, Periods, sharpe

BASELINES = ("equal", "inverse-vol")
LEAST_HORIZONS = 24
HIGHEST_COST_BPS = 1000
SCHEMA = pl.Schema(
    {"sizer": pl.String, "baseline": pl.String}
    | dict.fromkeys(
        ("difference", "low", "high", "detectable", "p_value", "p_value_alone", "break_even_bps"), pl.Float64
    )
    | {"starts_ahead": pl.Int64, "starts": pl.Int64, "winner": pl.String}
)


def compare_sizers(periods: Periods, starts: pl.DataFrame) -> pl.DataFrame:
    """Each sizer against each baseline. `starts` has the sizers' Sharpe ratios by start date."""
    pairs = _pairs(periods)
    if not pairs or _too_short(periods):
        return pl.DataFrame(schema=SCHEMA)
    tested = sharpe_differences(periods.excess, pairs, _block(periods))
    by_start = starts["sharpe"].to_numpy().reshape(-1, len(periods.sizers))
    ratios, rows = sharpe(periods.excess, periods.per_year), []
    for number, (one, other) in enumerate(pairs):
        difference, margin = ratios[one] - ratios[other], tested.margin[number] * periods.per_year**0.5
        better, worse = (one, other) if difference > 0 else (other, one)
        holds = len(by_start) and (by_start[:, better] > by_start[:, worse]).all()
        rows.append(
            {
                "sizer": periods.sizers[one],
                "baseline": periods.sizers[other],
                "difference": difference,
                "low": difference - margin,
                "high": difference + margin,
                "detectable": tested.detectable[number] * periods.per_year**0.5,
                "p_value": tested.p_value[number],
                "p_value_alone": tested.p_value_alone[number],
                "break_even_bps": _break_even(periods, one, other),
                "starts_ahead": int((by_start[:, one] > by_start[:, other]).sum()),
                "starts": len(by_start),
                "winner": periods.sizers[better] if tested.p_value[number] <= LEVEL and holds else None,
            }
        )
    return pl.DataFrame(rows, SCHEMA)


def verdict(comparisons: pl.DataFrame, periods: Periods) -> str:
    if len(periods.sizers) < 2:
        return "Only one sizer ran, so there is nothing to compare."
    if _too_short(periods):
        return (
            f"The sizers cannot be told apart: the run spans under {LEAST_HORIZONS} horizons or half a year, "
            "too few for a test."
        )
    if comparisons.is_empty():
        return "The sizers cannot be told apart: they earned the same returns, or none, or were ruined."
    wins = [
        f"{row['winner']} beats {row['baseline'] if row['difference'] > 0 else row['sizer']} by "
        f"{abs(row['difference']):.2f} in Sharpe ratio (p = {row['p_value']:.3f})"
        for row in comparisons.drop_nulls("winner").sort("p_value", maintain_order=True).iter_rows(named=True)
    ]
    tried = f"{comparisons.height} comparison" + ("s" if comparisons.height > 1 else "")
    if wins:
        return f"After costs, from every start date and allowing for {tried}, {' and '.join(wins)}."
    closest = comparisons.sort("p_value", "p_value_alone").row(0, named=True)
    gap = f"{closest['sizer']} against {closest['baseline']} ({closest['difference']:+.2f} in Sharpe ratio"
    if closest["p_value"] > LEVEL:
        reason = f"is within chance at p = {closest['p_value']:.2f}, allowing for {tried}"
    else:
        reason = "changes sign with the start date" if closest["starts"] else "was not tested on other start dates"
    return (
        f"The sizers cannot be told apart: the clearest gap, {gap}), {reason}. The smallest gap that this sample could "
        f"have shown, four times in five, is {closest['detectable']:.2f}."
    )


def against_benchmark(periods: Periods) -> dict[str, Any] | None:
    """How the sizer with the best Sharpe ratio stands, allowing for its having been chosen from all of them."""
    excess = np.column_stack((periods.excess, periods.benchmark - periods.risk_free))
    ratios = sharpe(excess, periods.per_year)
    sound = [column for column, ruined in enumerate(periods.ruined) if np.isfinite(ratios[column]) and not ruined]
    if not (sound and np.isfinite(ratios[-1]) and periods.is_long_enough):
        return None
    best, p_value = max(sound, key=ratios.__getitem__), np.nan
    if not _too_short(periods):
        tested = sharpe_differences(excess, [(column, len(ratios) - 1) for column in sound], _block(periods))
        p_value = tested.p_value[sound.index(best)]
    return {"sizer": periods.sizers[best], "sharpe": ratios[best], "benchmark_sharpe": ratios[-1], "p_value": p_value}


def benchmark_verdict(standing: dict[str, Any] | None, periods: Periods) -> str:
    if standing is None:
        return ""
    who = standing["sizer"] if len(periods.sizers) == 1 else f"The best of them, {standing['sizer']},"
    side = "ahead of" if standing["sharpe"] > standing["benchmark_sharpe"] else "behind"
    if np.isnan(p_value := standing["p_value"]):
        evidence = "over too few horizons for a test"
    else:
        evidence = (
            f"{'more than' if p_value <= LEVEL else 'within'} chance at p = {p_value:.{3 if p_value <= LEVEL else 2}f}"
        )
    against = (
        "the whole universe held equally" if periods.benchmark_name == UNIVERSE else f"the {periods.benchmark_name}"
    )
    return (
        f"{who} is {side} {against}: a Sharpe ratio of {standing['sharpe']:.2f} against "
        f"{standing['benchmark_sharpe']:.2f}, {evidence}."
    )


def _block(periods: Periods) -> int:
    horizons = len(periods.days) / periods.per_horizon
    return max(periods.per_horizon, round(periods.per_horizon * horizons ** (1 / 3) / 2))


def _too_short(periods: Periods) -> bool:
    return len(periods.days) < LEAST_HORIZONS * periods.per_horizon or not periods.is_long_enough


def _pairs(periods: Periods) -> list[tuple[int, int]]:
    """Each sizer against each baseline, once, leaving out pairs that cannot differ."""
    names, excess = periods.sizers, periods.excess
    baselines = [names.index(name) for name in BASELINES if name in names] or [0]
    varies = np.isfinite(sharpe(excess, 1.0)) & ~periods.ruined
    return [
        (one, base)
        for number, base in enumerate(baselines)
        for one in range(len(names))
        if one not in baselines[: number + 1]
        and varies[one]
        and varies[base]
        and np.abs(excess[:, one] - excess[:, base]).max() > 1e-9
    ]


def _break_even(periods: Periods, one: int, other: int) -> float | None:
    """The cost per traded value, in basis points, at which the leader before costs loses its lead; None if never."""
    gross, traded = (periods.gross - periods.risk_free[:, None])[:, [one, other]], periods.traded[:, [one, other]]

    def leader(bps: float) -> int:
        return int(sharpe(gross - bps / 1e4 * traded, 1.0).argmax())

    low, first = 0.0, leader(0.0)
    for high in (10.0, 30.0, 100.0, 300.0, HIGHEST_COST_BPS):
        if leader(high) != first:
            while high - low > 0.05:
                middle = (low + high) / 2
                low, high = (middle, high) if leader(middle) == first else (low, middle)
            return round(high, 1)
        low = high
    return None
