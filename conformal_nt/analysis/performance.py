"""Returns by period, and the measures of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from conformal_nt.analysis.matrix import dates
from conformal_nt.arrays import Bools, Floats, Ints

UNIVERSE = "whole universe"


@dataclass(frozen=True)
class Periods:
    """One row per period and one column per sizer: sessions in a backtest, horizons in a study."""

    days: Ints
    sizers: list[str]
    gross: Floats
    cost: Floats
    traded: Floats
    """Value bought and sold, as a share of equity."""
    risk_free: Floats
    universe: Floats
    per_year: float
    per_horizon: int

    @property
    def net(self) -> Floats:
        return self.gross - self.cost

    @property
    def excess(self) -> Floats:
        return self.net - self.risk_free[:, None]

    def table(self, columns: dict[str, Floats], *more_names: str) -> pl.DataFrame:
        """Arrays shaped like `gross`, with a further column for each of `more_names`, in long form."""
        names = [*self.sizers, *more_names]
        sizers = pl.Series("sizer", names).gather(np.tile(np.arange(len(names)), len(self.days)))
        values = (pl.Series(name, matrix.ravel()) for name, matrix in columns.items())
        return pl.DataFrame([dates(self.days.repeat(len(names))), sizers, *values])

    def where(self, kept: Bools) -> Self:
        arrays: dict[str, Any] = {
            name: value[kept] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


def per_year(days: Ints) -> float:
    """How often these days come."""
    return 365.25 * (len(days) - 1) / int(days[-1] - days[0]) if len(days) > 1 else 252.0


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


def measures(returns: Floats, risk_free: Floats, periods_per_year: float) -> dict[str, float]:
    excess = returns - risk_free
    downside = float(np.sqrt(np.mean(np.minimum(excess, 0) ** 2)))
    return {
        "sharpe": float(sharpe(excess, periods_per_year)),
        "sortino": float(excess.mean() / downside * periods_per_year**0.5) if downside else np.nan,
        "ann_return": float(growth(returns)[-1] ** (periods_per_year / len(returns)) - 1),
        "volatility": float(returns.std(ddof=1) * periods_per_year**0.5) if len(returns) > 1 else np.nan,
        "max_drawdown": float(drawdown(returns).min()),
        "win_rate": float((returns > 0).mean()),
    }


def weight_measures(weights: pl.DataFrame, rebalances: int, starts_in_cash: bool) -> dict[str, dict[str, float]]:
    """Turnover is one-way: the mean, over rebalances after the first, of half the change in target weights.

    A first rebalance that holds only cash has no rows.
    """
    weight = pl.col("weight")
    # Every holding is listed once more, at zero or at its new weight, so a symbol's last row is its last weight.
    change = (weight - weight.shift(fill_value=0.0).over("sizer", "symbol")).abs()
    by_date = (
        weights.with_columns(change=change)
        .group_by("sizer", "timestamp", maintain_order=True)
        .agg(pl.col("change").sum(), total=weight.sum(), top=weight.max(), names=weight.sum() ** 2 / (weight**2).sum())
    )
    table = by_date.group_by("sizer").agg(
        avg_turnover=pl.col("change").slice(0 if starts_in_cash else 1).sum() / 2 / max(rebalances - 1, 1),
        avg_exposure=pl.col("total").sum() / rebalances,
        avg_largest_weight=pl.col("top").filter(pl.col("total") > 0).mean(),
        effective_names=pl.col("names").drop_nans().mean(),
    )
    return {row.pop("sizer"): row for row in table.iter_rows(named=True)}
