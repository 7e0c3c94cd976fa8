"""The tables of fills and equity, and the daily returns in them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from conformal_nt.analysis.grid import Grid
from conformal_nt.analysis.performance import Periods
from conformal_nt.arrays import Floats
from conformal_nt.pipeline.journal import Fill, Journal, Mark

TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String}


def fills_table(journal: Journal) -> pl.DataFrame:
    return _table(journal.fills, Fill)


def equity_table(journal: Journal) -> pl.DataFrame:
    return _table(journal.marks, Mark)


def daily_periods(
    grid: Grid, fills: pl.DataFrame, equity: pl.DataFrame, rate: Callable[[int], float], sessions_per_year: float
) -> Periods:
    """Gross returns add each day's fees back."""
    spent = fills.group_by("timestamp", "sizer").agg(pl.col("fee", "value").sum())
    books = equity.join(spent, on=["timestamp", "sizer"], how="left", maintain_order="left").fill_null(0.0)

    def column(name: str) -> Floats:
        return books[name].to_numpy().reshape(-1, len(grid.sizers))

    value = column("equity")
    before = np.where(value[:-1] > 0, value[:-1], np.inf)  # a ruined account has no further returns
    days = grid.days[-len(value) :]
    return Periods(
        days=days[1:],
        sizers=grid.sizers,
        gross=(np.diff(value, axis=0) + column("fee")[1:]) / before,
        cost=column("fee")[1:] / before,
        traded=column("value")[1:] / before,
        risk_free=np.array([rate(day) for day in days[:-1].tolist()]) * np.diff(days) / 365,
        universe=np.nan_to_num(grid.market_return[-len(value) :][1:]),
        per_year=sessions_per_year,
        per_horizon=grid.horizon,
    )


def _table(rows: list[Fill] | list[Mark], kind: type[Fill] | type[Mark]) -> pl.DataFrame:
    schema = {name: TYPES[annotation] for name, annotation in kind.__annotations__.items()}
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    frame = pl.DataFrame(dict(zip(schema, columns, strict=True)), schema)
    return frame.rename({"day": "timestamp"}).cast({"timestamp": pl.Date})
