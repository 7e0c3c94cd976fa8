"""The tables of fills, actions, positions and equity, and the daily returns in them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from conformal_nt.analysis.benchmark import held_universe, own_benchmark
from conformal_nt.analysis.cells import Cells, dates
from conformal_nt.analysis.performance import Periods, until_ruin
from conformal_nt.arrays import Floats, Ints
from conformal_nt.data.inputs import Inputs
from conformal_nt.pipeline.journal import Action, Fill, Journal

TYPES = {int: pl.Int64, float: pl.Float64, str: pl.String}
MARKS = dict.fromkeys(("cash", "equity", "interest"), float)


class Conduct(NamedTuple):
    """What each sizer held and paid, with a row per period and a column per sizer, as shares of equity."""

    holdings: pl.DataFrame
    """`timestamp, sizer, weight` for each position at each date that it was held on."""
    days: Ints
    """Those dates, with the ones on which nothing was."""
    turnover: Floats
    """One-way and per rebalance, for each sizer."""
    short_return: Floats
    interest: Floats
    borrowing: Floats
    pressure: Floats
    """What an impact of 1 would cost an account of 1. It grows with the root of the account."""
    impact_paid: Floats


def book_results(
    journal: Journal, cells: Cells, inputs: Inputs, sessions_per_year: float
) -> tuple[dict[str, pl.DataFrame], Periods, Conduct]:
    """Gross returns add each day's fees back, those for borrowing too."""
    sizers = pl.col("sizer").cast(pl.Enum(cells.sizers))
    fills = _table(journal.fills, Fill.__annotations__).sort("timestamp", sizers, maintain_order=True)
    borrowed = _borrowing(journal, cells)
    actions = pl.concat([_table(journal.actions, Action.__annotations__), borrowed]).sort(
        "timestamp", maintain_order=True
    )
    equity, positions = _table(journal.marks, {"day": int, "sizer": str} | MARKS), _positions(journal, cells)
    days = cells.days[-(equity.height // len(cells.sizers)) :]

    def daily(table: pl.DataFrame, values: pl.Expr) -> Floats:
        """Sums by session and sizer, from the second session on."""
        cell = days.searchsorted(table["timestamp"].to_physical()) * len(cells.sizers)
        cell += table.select(sizers.to_physical()).to_series().to_numpy()
        sums = np.bincount(cell, table.select(values).to_series().to_numpy(), equity.height)
        return sums.reshape(len(days), -1)[1:].astype(np.float64)

    value = equity["equity"].to_numpy().reshape(len(days), -1)
    before = np.where(value[:-1] > 0, value[:-1], np.inf)  # a ruined account has no further returns
    borrowing = -daily(borrowed, pl.col("cash")) / before
    cost = daily(fills, pl.col("fee")) / before + borrowing
    risk_free = np.array([inputs.rate(day) for day in days[:-1].tolist()]) * np.diff(days) / 365
    own = own_benchmark(cells, inputs)
    benchmark = (
        own(days[:-1], days[1:], risk_free)
        if own
        else held_universe(cells, inputs.settings.cost_rate, risk_free, inputs.futures)
    )
    periods = Periods(
        days[1:], cells.sizers, *until_ruin(np.diff(value, axis=0) / before + cost, cost),
        daily(fills, pl.col("value")) / before, risk_free, benchmark.returns, sessions_per_year, cells.horizon,
        benchmark.traded, benchmark.name, benchmark.is_priced,
    )  # fmt: skip
    pressure = daily(fills, pl.col("value") * pl.col("pressure")) / before
    short_profit = np.array([mark.short_profit for mark in journal.marks]).reshape(value.shape)
    conduct = Conduct(
        positions.select("timestamp", "sizer", "weight"), days[1:],
        turnover=periods.traded.sum(axis=0) / 2 / cells.filled_rebalances,
        short_return=np.diff(short_profit, axis=0) / before,
        interest=equity["interest"].to_numpy().reshape(value.shape)[1:] / before,
        borrowing=borrowing, pressure=pressure / np.sqrt(before), impact_paid=inputs.settings.impact * pressure,
    )  # fmt: skip
    tables = {"fills": fills.drop("pressure"), "actions": actions, "positions": positions, "equity": equity}
    return tables, periods, conduct


def _positions(journal: Journal, cells: Cells) -> pl.DataFrame:
    marks = journal.marks
    counts = [len(mark.values) for mark in marks]
    columns = cells.column_of_slot.take(np.concatenate([mark.holdings.slots for mark in marks]))
    equity = np.repeat([mark.equity if mark.equity > 0 else np.nan for mark in marks], counts)
    numbers = np.arange(len(marks)).repeat(counts)
    order = np.argsort(numbers * len(cells.symbols) + columns)
    return pl.DataFrame(
        {
            "timestamp": dates(np.repeat([mark.day for mark in marks], counts)),
            "sizer": pl.Series([mark.sizer for mark in marks], dtype=pl.String).gather(numbers),
            "symbol": cells.symbols.gather(columns.take(order)),
            "quantity": np.concatenate([mark.holdings.quantities for mark in marks]).take(order),
            "weight": (np.concatenate([mark.values for mark in marks]) / equity).take(order),
        },
        nan_to_null=True,
    )


def _borrowing(journal: Journal, cells: Cells) -> pl.DataFrame:
    if not journal.borrowing:
        return _table([], Action.__annotations__)
    days, sizers, slots, cash = zip(*journal.borrowing, strict=True)
    numbers = np.arange(len(days)).repeat([len(some) for some in slots])
    frame = pl.DataFrame({"timestamp": dates(days), "sizer": sizers})[numbers]
    symbols = cells.symbols.gather(cells.column_of_slot.take(np.concatenate(slots)))
    frame = frame.with_columns(symbols, kind=pl.lit("borrow"), quantity=0.0, cash=np.concatenate(cash))
    return frame.filter(pl.col("cash") != 0)


def _table(rows: Sequence[tuple[Any, ...]], fields: dict[str, type]) -> pl.DataFrame:
    """The first fields of `rows`."""
    schema = {name: TYPES[kind] for name, kind in fields.items()}
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    frame = pl.DataFrame(dict(zip(schema, columns, strict=False)), schema)
    return frame.rename({"day": "timestamp"}).cast({"timestamp": pl.Date})
