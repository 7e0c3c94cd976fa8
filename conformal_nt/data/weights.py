"""The weights of books that were made elsewhere."""

import re
from dataclasses import replace

import polars as pl

from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.columns import candidates, is_named_by_user, match_columns, spelling
from conformal_nt.data.parsing.header import TICKER, TOTAL
from conformal_nt.data.parsing.keyed import one_row_each, parsed_rows, with_symbol
from conformal_nt.data.parsing.meanings import (
    ACCOUNT,
    BASIS_POINTS,
    LEAVES,
    PER_CENT,
    column_that_says,
    refuse_units,
    side_column,
    unread_column,
    with_signs,
    words,
)
from conformal_nt.data.parsing.numerals import holds_numbers
from conformal_nt.data.parsing.opening import open_small
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.data.parsing.wide import stacked
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, counted, option
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

ONE_BOOK = "book"
MOST_BOOKS, MOST_GROSS = 100, 20
LEAST_GROSS_IN_A_UNIT = 0.03


def read_weights(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `timestamp`, `symbol`, `sizer` and `weight`, from a long table or from one with a column per symbol."""
    log = Loaded.of(source)

    def pick(table: Table, date: str) -> Table:
        columns = match_columns(table.name, table.names, ("weight", "sizer"), options)
        if getattr(source, "ndim", 2) == 1 and len(table.names) > 2:
            columns["weight"] = table.names[-1]  # a pandas Series, indexed by date and symbol
        return (_long if "weight" in columns else _wide)(table, date, columns, options, log)

    table = parsed_rows(open_small(source, options, log), options, log, pick, text=("sizer", "side"))
    table.refuse(pl.col("weight").is_null(), "weight", "each row needs a weight", "Write 0 for no position.")
    table = _in_shares_of_equity(with_signs(table, "weight") if "side" in table.names else table)
    if "sizer" not in table.names:
        table = table.holding(table.frame.with_columns(sizer=pl.lit(ONE_BOOK)))
    table = table.holding(table.frame.with_columns(pl.col("sizer").str.strip_chars().replace("", None)))
    table.refuse(pl.col("sizer").is_null(), "sizer", "each row must name its book")
    if (count := table.frame["sizer"].n_unique()) > MOST_BOOKS:
        raise InputError(f"{log.name}: it has {count:,} books, and the limit is {MOST_BOOKS}")
    books = [one_row_each(table.holding(rows), options, log, strict=True) for rows in table.frame.partition_by("sizer")]
    return replace(
        log, frame=pl.concat([book.frame.select("timestamp", "symbol", "sizer", "weight") for book in books])
    )


def priced(weights: Loaded, panel: Panel) -> Loaded:
    """The weights, once every position has been found to have bars: one without them would look free of risk."""
    unknown = sorted(set(weights.frame.filter(pl.col("weight") != 0)["symbol"].unique()) - set(panel.symbols))
    totals = [symbol for symbol in unknown if TOTAL.fullmatch(symbol)]
    frame = weights.frame.filter(~pl.col("symbol").is_in(totals))
    held, unknown = frame.filter(pl.col("weight") != 0), [symbol for symbol in unknown if symbol not in totals]
    if held.is_empty():
        raise InputError(f"{weights.name}: every weight is zero")
    if (too_large := _gross(frame).filter(pl.col("weight") > MOST_GROSS)).height:
        book, date, total = too_large.row(0)
        raise InputError(
            f"{weights.name}: weights are shares of equity, such as 0.05 or 5%, but those of {book!r} on {date} add up "
            f"to {total:,.0f} in size, and the limit is {MOST_GROSS}. If they are per cents, put a % sign "
            "after each, or in the name of a column `weight`."
        )
    if strays := [symbol for symbol in unknown if symbol.lower() != "cash"]:
        raise InputError(
            f"{weights.name}: {len(strays)} symbol(s) have no bars in {panel.name}, so their risk is unknown: "
            + ", ".join(strays[:5])
            + (", ..." if len(strays) > 5 else "")
        )
    last = date_of(panel.days[-1])
    if held.filter(pl.col("timestamp") <= last).is_empty():
        raise InputError(f"{weights.name}: its first position is on {held['timestamp'].min()!s}, after the last bar")
    notes = [_understood(frame, unknown)]
    notes += [f"{symbol} has no bars, and is taken as cash, which has no risk." for symbol in unknown]
    if late := weights.frame.filter(pl.col("timestamp") > last)["timestamp"].n_unique():
        notes.append(f"The weights of {late} date(s) after {last}, the last session, are not used.")
    return replace(weights, frame=frame, notes=[*weights.notes, *notes])


def _long(table: Table, date: str, columns: dict[str, str], options: ReadOptions, log: Loaded) -> Table:
    """With each row's `unit`, which its header gives unless the cell has its own sign."""
    name, symbol = columns["weight"], match_columns(table.name, table.names, ["symbol"], options).values()
    unread = [other for other in table.names if other not in (date, *symbol, *columns.values())]
    if side := _side(table, unread, columns, options):
        columns = columns | {"side": side}
    for pattern, says in ((f"{LEAVES}|^(?:reduce|sell|sold)$", "changes"), (f"^(?:{PER_CENT}|bps)$", "a unit")):
        if found := column_that_says(table, unread, pattern):
            raise InputError(
                f"{table.name}: the column {found.strip()!r} may give {says}, but each date must have the whole book, "
                f"in signed shares of equity. If it has, pass {option('columns', f'ignore={found.strip()}')}."
            )
    for other in () if "sizer" in columns else unread:
        is_a_book = re.fullmatch(f"fund|model|{ACCOUNT}", spelling(other)) and table.frame[other].n_unique() > 1
        if is_a_book and table.frame.select(date, other).is_duplicated().any():
            raise unread_column(table, other, "may name several books", "sizer")

    refuse_units(table, [name], understood=f"{PER_CENT}|{BASIS_POINTS}")
    if re.search(r"[(\[].*(?:[$\u20ac\u00a3]|usd|eur|gbp|shares)", name.lower()):
        raise InputError(f"{table.name}: {name.strip()!r} is an amount, and a weight is a share of equity")
    unit = 1e-2 if re.search(PER_CENT, name.lower()) else 1e-4 if re.search(BASIS_POINTS, name.lower()) else 1.0
    if unit == 1:
        _refuse_two_units(table, name)
    picked = with_symbol(table, date, columns, options, log)
    has_its_own = words(table, name).str.contains("%").fill_null(False)
    return picked.holding(picked.frame.with_columns(unit=pl.when(has_its_own).then(1.0).otherwise(unit)))


def _side(table: Table, unread: list[str], columns: dict[str, str], options: ReadOptions) -> str | None:
    """Where weights have their signs, only a column that is named as the side need be read."""
    if words(table, columns["weight"]).str.contains(r"^[-(\u2212]").any():
        return next(iter(candidates(unread, "side", options)), None)
    book = columns.get("sizer", "sizer")
    may_be_a_side = spelling(book) != "sizer" and not is_named_by_user(book, options)  # a book called short
    return side_column(table, [*unread, book] if may_be_a_side else unread, options)


def _refuse_two_units(table: Table, name: str) -> None:
    if table.frame.schema[name] == pl.String and (has_sign := table.frame[name].str.contains("%")).any():
        rule = "other weights have a % sign, so this one could be a per cent or a fraction"
        table.refuse(~has_sign & table.frame[name].str.contains("[1-9]"), name, rule)


def _wide(table: Table, date: str, columns: dict[str, str], options: ReadOptions, log: Loaded) -> Table:
    # Any other column can be taken for a symbol, since each must then be found in the bars.
    wide = options.replace(wide=options.wide or not match_columns(table.name, table.names, ("symbol",), options))
    others = table.holding(table.frame.drop(columns.values()))
    long = stacked(others, date, ("weight",), wide, log)
    _refuse_two_units(long, "weight")
    for name in sorted(set(others.names) - {date, *long.frame["symbol"].unique()}):
        if not holds_numbers(table.frame[name]) and (TICKER.fullmatch(name) or side_column(table, [name], options)):
            raise InputError(f"{table.name}: the column {name.strip()!r} must hold signed weights, and holds text")

    is_blank = ~pl.col(LINE).is_in(long.frame[LINE].implode())
    has_begun = pl.col(LINE) > long.frame[LINE].min()
    rule = "this date has no weights, which could mean cash or no change"
    table.refuse(is_blank & has_begun, date, rule, "Write zeros for cash, or delete the row.")
    if "sizer" not in columns:
        return long
    books = pl.DataFrame({LINE: table.frame[LINE], "sizer": table.frame[columns["sizer"]]})
    return long.holding(long.frame.join(books, on=LINE, maintain_order="left"))


def _in_shares_of_equity(table: Table) -> Table:
    if "unit" not in table.names or (table.frame["unit"] == 1).all():
        return table
    frame = table.frame.with_columns(pl.col("weight") / (1 / pl.col("unit").fill_null(1)).round())
    if 0 < max(frame.group_by("timestamp").agg(pl.col("weight").abs().sum())["weight"]) < LEAST_GROSS_IN_A_UNIT:
        # A spreadsheet shows 0.05 as 5%, and stores the fraction.
        raise InputError(
            f"{table.name}: in the unit that its header gives, no date has {LEAST_GROSS_IN_A_UNIT:.0%} invested, so "
            "the weights may be fractions already. Write them as fractions, in a column named `weight`."
        )
    return table.holding(frame)


def _gross(weights: pl.DataFrame) -> pl.DataFrame:
    return weights.group_by("sizer", "timestamp", maintain_order=True).agg(pl.col("weight").abs().sum())


def _understood(weights: pl.DataFrame, cash: list[str]) -> str:
    name, date = weights["sizer"][0], weights.filter(sizer=weights["sizer"][0])["timestamp"].max()
    newest = weights.filter(pl.col("weight") != 0, ~pl.col("symbol").is_in(cash), sizer=name, timestamp=date)["weight"]
    books = weights["sizer"].n_unique()
    return (
        f"Read the weights of {counted(books, 'book')} on {counted(weights['timestamp'].n_unique(), 'date')}. On "
        f"{date!s}, {name if books > 1 else 'it'} has {counted(len(newest), 'position')}, {(newest < 0).sum()} short: "
        f"{newest.abs().sum():.1%} gross and {newest.sum():.1%} net."
    )
