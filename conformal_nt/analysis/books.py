"""The tables of fills, actions, positions and equity, and the daily returns in them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.matrix import SessionMatrix, dates
from conformal_nt.analysis.performance import Periods
from conformal_nt.arrays import Floats
from conformal_nt.pipeline.journal import Action, Fill, Journal

TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String}


EQUITY = {"day": int, "sizer": str, "cash": float, "equity": float, "interest": float}


def book_tables(journal: Journal, matrix: SessionMatrix) -> dict[str, pl.DataFrame]:
    by_sizer = pl.col("sizer").cast(pl.Enum(matrix.sizers))
    return {
        "fills": _table(journal.fills, Fill.__annotations__).sort("timestamp", by_sizer, maintain_order=True),
        "actions": _table(journal.actions, Action.__annotations__),
        "positions": _positions(journal, matrix),
        "equity": _table(journal.marks, EQUITY),
    }


def daily_periods(
    matrix: SessionMatrix,
    fills: pl.DataFrame,
    equity: pl.DataFrame,
    rate: Callable[[int], float],
    sessions_per_year: float,
) -> Periods:
    """Gross returns add each day's fees back."""
    spent = fills.group_by("timestamp", "sizer").agg(pl.col("fee", "value").sum())
    books = equity.join(spent, on=["timestamp", "sizer"], how="left", maintain_order="left").fill_null(0.0)

    def column(name: str) -> Floats:
        return books[name].to_numpy().reshape(-1, len(matrix.sizers))

    value = column("equity")
    before = np.where(value[:-1] > 0, value[:-1], np.inf)  # a ruined account has no further returns
    days = matrix.days[-len(value) :]
    return Periods(
        days=days[1:],
        sizers=matrix.sizers,
        gross=(np.diff(value, axis=0) + column("fee")[1:]) / before,
        cost=column("fee")[1:] / before,
        traded=column("value")[1:] / before,
        risk_free=np.array([rate(day) for day in days[:-1].tolist()]) * np.diff(days) / 365,
        universe=np.nan_to_num(matrix.market_return[-len(value) :][1:]),
        per_year=sessions_per_year,
        per_horizon=matrix.horizon,
    )


def _positions(journal: Journal, matrix: SessionMatrix) -> pl.DataFrame:
    marks = journal.marks
    counts = [len(mark.closes) for mark in marks]
    slots, quantities, exposures = map(np.concatenate, zip(*(mark.holdings for mark in marks), strict=True))
    values = exposures * np.abs(np.concatenate([mark.closes for mark in marks]))
    equity = np.repeat([mark.equity if mark.equity > 0 else np.nan for mark in marks], counts)
    mark_numbers, columns = np.arange(len(marks)).repeat(counts), matrix.column_of_slot[slots]
    order = np.argsort(mark_numbers * len(matrix.symbols) + columns)
    return pl.DataFrame(
        {
            "timestamp": dates(np.repeat([mark.day for mark in marks], counts)),
            "sizer": pl.Series([mark.sizer for mark in marks]).gather(mark_numbers),
            "symbol": matrix.symbols.gather(columns[order]),
            "quantity": quantities[order],
            "weight": (values / equity)[order],
        },
        nan_to_null=True,
    )


def _table(rows: Sequence[tuple[Any, ...]], fields: dict[str, type]) -> pl.DataFrame:
    """The first fields of `rows`."""
    schema = {name: TYPES[kind] for name, kind in fields.items()}
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    frame = pl.DataFrame(dict(zip(schema, columns, strict=False)), schema)
    return frame.rename({"day": "timestamp"}).cast({"timestamp": pl.Date})
