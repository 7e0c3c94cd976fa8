"""Returns by period, and the measures of them. docs/measures.md defines each."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import dates
from conformal_nt.arrays import Bools, Floats, Ints

UNIVERSE = "whole universe"
LEAST_YEARS = 0.5  # to annualise


@dataclass(frozen=True)
class Periods:
    """One row per period and one column per sizer: sessions in a backtest, and holding periods in a study."""

    days: Ints
    """On which each ends."""
    sizers: list[str]
    gross: Floats
    cost: Floats
    traded: Floats
    """Value bought and sold, as a share of equity."""
    risk_free: Floats
    benchmark: Floats
    """Net of its costs."""
    per_year: float
    per_horizon: int
    benchmark_traded: Floats | float = 0.0
    benchmark_name: str = UNIVERSE
    benchmark_is_priced: Bools | None = None
    """At the end of each period; None if it always is."""

    @property
    def net(self) -> Floats:
        return self.gross - self.cost

    @property
    def excess(self) -> Floats:
        return self.net - self.risk_free[:, None]

    @property
    def ruined(self) -> Bools:
        ruined: Bools = np.any(self.net <= -1 + 1e-12, axis=0)
        return ruined

    @property
    def is_long_enough(self) -> bool:
        """To annualise."""
        return len(self.days) >= LEAST_YEARS * self.per_year

    def table(self, days: Ints, columns: dict[str, Floats], *more_names: str) -> pl.DataFrame:
        """Arrays shaped like `gross`, with a further column for each of `more_names`, in long form."""
        names = [*self.sizers, *more_names]
        sizers = pl.Series("sizer", names).gather(np.tile(np.arange(len(names)), len(days)))
        values = (pl.Series(name, grid.ravel()) for name, grid in columns.items())
        return pl.DataFrame([dates(days.repeat(len(names))), sizers, *values])

    def beside_the_benchmark(self, returns: Floats) -> tuple[Floats, Floats]:
        """The excess of `returns` and the benchmark's, over the stretches between the benchmark's own prices."""
        both = np.array([returns, self.benchmark, self.risk_free])
        if self.benchmark_is_priced is not None and len(returns):
            firsts = np.append(True, self.benchmark_is_priced[:-1]).nonzero()[0]
            both = np.multiply.reduceat(1 + both, firsts, axis=1) - 1
        return both[0] - both[2], both[1] - both[2]

    def where(self, kept: Bools) -> Self:
        arrays: dict[str, Any] = {
            name: value[kept] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def dearer_by(self, rate: float) -> Self:
        """With `rate` more to pay on all that is traded."""
        gross, cost = until_ruin(self.gross, self.cost + np.where(self.net > -1, rate * self.traded, 0.0))
        return replace(self, gross=gross, cost=cost, benchmark=self.benchmark - rate * self.benchmark_traded)


def per_year(days: Ints) -> float:
    """How often these days come."""
    return 365.25 * (len(days) - 1) / int(days[-1] - days[0]) if len(days) > 1 else 252.0


def until_ruin(gross: Floats, cost: Floats) -> tuple[Floats, Floats]:
    """A loss of everything is -100%, before costs and after them, and nothing follows it."""
    lost = gross - cost <= -1
    after = lost.cumsum(axis=0) - lost > 0
    return np.where(after, 0.0, np.where(lost, -1.0, gross)), np.where(after | lost, 0.0, cost)


def sharpe(excess: Floats, periods_per_year: float) -> Floats:
    """Of each column; NaN where nothing varies."""
    if len(excess) < 2:
        return np.full(excess.shape[1:], np.nan)
    spread = excess.std(0, ddof=1)
    ratio: Floats = excess.mean(0) / np.where(spread > 1e-15, spread, np.nan) * periods_per_year**0.5
    return ratio


def growth(returns: Floats) -> Floats:
    """The value of 1, which stays at 0 after a total loss."""
    return np.maximum(1 + returns, 0).cumprod(0)


def drawdown(returns: Floats) -> Floats:
    value = growth(returns)
    falls: Floats = value / np.maximum(np.maximum.accumulate(value), 1) - 1
    return falls


def beta_of(excess: Floats, benchmark_excess: Floats) -> float:
    centred = benchmark_excess - benchmark_excess.mean()
    return float(excess @ centred / (centred @ centred)) if centred @ centred > 1e-30 else np.nan


def measures(returns: Floats, periods: Periods) -> dict[str, float]:
    """Yearly figures are NaN for under half a year, and so are the ratios of a book that was ruined."""
    yearly = periods.per_year if periods.is_long_enough and len(returns) > 1 else np.nan
    total = float(growth(returns)[-1])
    for_ratios = yearly if total > 1e-12 else np.nan
    excess, (paired, benchmark_excess) = returns - periods.risk_free, periods.beside_the_benchmark(returns)
    downside = float(np.sqrt(np.mean(np.minimum(excess, 0) ** 2)))
    active, beta, thinned = paired - benchmark_excess, beta_of(paired, benchmark_excess), len(paired) / len(returns)

    def spread(values: Floats) -> float:
        return float(values.std(ddof=1) * yearly**0.5) if len(values) > 1 else np.nan

    return {
        "sharpe": float(sharpe(excess, for_ratios)),
        "sortino": float(excess.mean() / downside * for_ratios**0.5) if downside else np.nan,
        "ann_return": total ** (yearly / len(returns)) - 1 if yearly > 0 else np.nan,
        "total_return": total - 1,
        "volatility": spread(returns),
        "max_drawdown": float(drawdown(returns).min()),
        "win_rate": float((returns > 0).mean()),
        "alpha": float((paired.mean() - beta * benchmark_excess.mean()) * for_ratios * thinned),
        "beta": beta if for_ratios > 0 else np.nan,
        "tracking_error": spread(active) * thinned**0.5,
        "information_ratio": float(sharpe(active, for_ratios * thinned)),
    }


def calendar_returns(periods: Periods) -> pl.DataFrame:
    """Net returns compounded by month, and by year with a null `month`. A period belongs to the date it ends on."""
    net = np.column_stack((periods.net, periods.benchmark))
    table = periods.table(periods.days, {"return": net}, periods.benchmark_name)
    table = table.with_columns(year=pl.col("timestamp").dt.year(), month=pl.col("timestamp").dt.month())
    compounded = (1 + pl.col("return")).product() - 1
    by = [
        table.group_by("sizer", *keys, maintain_order=True).agg(compounded.alias("return"))
        for keys in (["year", "month"], ["year"])
    ]
    return pl.concat(by, how="diagonal")
