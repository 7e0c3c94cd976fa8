"""The weights of books that were made elsewhere."""

from dataclasses import replace

import polars as pl

from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.columns import match_columns
from conformal_nt.data.parsing.keyed import one_row_each, read_rows, with_symbol
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.data.parsing.wide import stacked
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

ONE_BOOK = "book"
MOST_BOOKS, MOST_GROSS = 100, 20


def read_weights(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `timestamp`, `symbol`, `sizer` and `weight`, from a long table or from one with a column per symbol."""
    log = Loaded.of(source)

    def pick(table: Table, date: str) -> Table:
        columns = match_columns(table.name, table.names, ("weight", "sizer"), options)
        if getattr(source, "ndim", 2) == 1 and len(table.names) > 2:
            columns["weight"] = table.names[-1]  # a pandas Series, indexed by date and symbol
        if "weight" in columns:
            return with_symbol(table, date, columns, options, log)
        # Any other column can be taken for a symbol, since each must then be found in the bars.
        wide = options.replace(wide=options.wide or not match_columns(table.name, table.names, ("symbol",), options))
        long = stacked(table.holding(table.frame.drop(columns.values())), date, ("weight",), wide, log)
        if "sizer" not in columns:
            return long
        books = pl.DataFrame({LINE: table.frame[LINE], "sizer": table.frame[columns["sizer"]]})
        return long.holding(long.frame.join(books, on=LINE, maintain_order="left"))

    table = read_rows(source, options, log, pick, text=("sizer",))
    if "sizer" not in table.names:
        table = table.holding(table.frame.with_columns(sizer=pl.lit(ONE_BOOK)))
    table = table.holding(table.frame.with_columns(pl.col("sizer").str.strip_chars().replace("", None)))
    table.refuse(pl.col("sizer").is_null(), "sizer", "each row must name its book")
    table.refuse(pl.col("weight").is_null(), "weight", "each row needs a weight", "Write 0 for no position.")
    if (count := table.frame["sizer"].n_unique()) > MOST_BOOKS:
        raise InputError(f"{log.name}: it has {count:,} books, and the limit is {MOST_BOOKS}")
    books = [one_row_each(table.holding(rows), options, log, strict=True) for rows in table.frame.partition_by("sizer")]
    frame = pl.concat([book.frame.select("timestamp", "symbol", "sizer", "weight") for book in books])
    gross = frame.group_by("sizer", "timestamp", maintain_order=True).agg(pl.col("weight").abs().sum())
    if (too_large := gross.filter(pl.col("weight") > MOST_GROSS)).height:
        book, date, total = too_large.row(0)
        raise InputError(
            f"{log.name}: weights are shares of equity, such as 0.05 or 5%, but those of {book!r} on {date} add up to "
            f"{total:,.0f} in size, and the limit is {MOST_GROSS}"
        )
    return replace(log, frame=frame)


def priced(weights: Loaded, panel: Panel) -> Loaded:
    """The weights, once every position has been found to have bars: one without them would look free of risk."""
    held = weights.frame.filter(pl.col("weight") != 0)
    if held.is_empty():
        raise InputError(f"{weights.name}: every weight is zero")
    unknown = sorted(set(held["symbol"].unique()) - set(panel.symbols))
    if strays := [symbol for symbol in unknown if symbol.lower() != "cash"]:
        raise InputError(
            f"{weights.name}: {len(strays)} symbol(s) have no bars in {panel.name}, so their risk is unknown: "
            + ", ".join(strays[:5])
            + (", ..." if len(strays) > 5 else "")
        )
    last = date_of(panel.days[-1])
    if held.filter(pl.col("timestamp") <= last).is_empty():
        raise InputError(f"{weights.name}: its first position is on {held['timestamp'].min()!s}, after the last bar")
    notes = [f"{symbol} has no bars, and is taken as cash, which has no risk." for symbol in unknown]
    if late := weights.frame.filter(pl.col("timestamp") > last)["timestamp"].n_unique():
        notes.append(f"The weights of {late} date(s) after {last}, the last session, are not used.")
    return replace(weights, notes=[*weights.notes, *notes])
