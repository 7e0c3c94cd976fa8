"""Who was in the universe on each date, as spells."""

import datetime
import re
from dataclasses import replace

import polars as pl

from conformal_nt.data.parsing.columns import candidates, is_index, match_columns, missing_column, spelling
from conformal_nt.data.parsing.dates import looks_like_date, with_dates
from conformal_nt.data.parsing.keyed import parsed_rows, renamed, with_symbol
from conformal_nt.data.parsing.meanings import (
    JOINS,
    LEAVES,
    NO,
    YES,
    column_that_says,
    refuse_several,
    unread_column,
    words,
)
from conformal_nt.data.parsing.numerals import MISSING, holds_numbers
from conformal_nt.data.parsing.opening import only_table, open_small
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import as_text, with_labels
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, counted, option
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

ALWAYS, FOR_EVER = datetime.date(1, 1, 1), datetime.date(9999, 12, 31)
SPELL = ("symbol", "start", "end")
DAY, SYMBOL = pl.col("timestamp"), pl.col("symbol")
_IS_IN = dict.fromkeys((*YES, "in", "active", "a", "+", "+1"), True)
_IS_IN |= dict.fromkeys((*NO, "out", "inactive", "d", "r", "-", "-1", "-1.0"), False)


def read_universe(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read spells, dated lists, a log of changes, or one list for all time. Whichever it is, the frame has spells."""
    log = Loaded.of(source)
    tables = open_small(source, options, log)
    for table in tables:
        text = table.holding(table.frame.drop(name for name in table.names if holds_numbers(table.frame[name])))
        refuse_several(text, "index(?:name|code)?|universe", "Keep the rows of one.")
    first = tables[0]
    has_ends = candidates(first.names, "end", options) and not _changes_by_column(first, options)
    if not has_ends and (_changes_by_column(first, options) or _action_column(first, options)):
        form, frame = "a log of changes", _from_changes(tables, options, log)
    elif has_ends or candidates(first.names, "start", options):
        form, frame = "spells", pl.concat(_spells(table, options, log) for table in tables)
    elif candidates(first.names, "timestamp", options) or any(map(looks_like_date, first.frame.row(0))):
        form, frame = "dated lists", _from_lists(tables, options, log)
    else:
        form, frame = "one list for all time", _from_one_list(only_table(tables, log), options, log)
    frame = frame.select(SPELL).sort("start", "symbol")
    sentence = f"Read the universe as {form}: {counted(frame['symbol'].n_unique(), 'symbol')}"
    leavings = frame.filter(pl.col("end") < pl.col("end").max())["end"].dt.offset_by("1d")
    if (last := max(pl.concat([frame["start"], leavings]).sort().tail(1), default=ALWAYS)) > ALWAYS:
        sentence += f", with {frame.filter(pl.col('end') >= last)['symbol'].n_unique():,} in it on {last}"
    log.note(f"{sentence}.")
    return replace(log, frame=frame)


def _spells(table: Table, options: ReadOptions, log: Loaded) -> pl.DataFrame:
    columns = match_columns(table.name, table.names, SPELL, options)
    if len(columns) < len(SPELL):
        raise InputError(
            f"{table.name}: spells need the columns symbol, start and end, with an open end left empty. Add or "
            f"name the one that is missing, or leave the other out with {option('columns', 'ignore=NAME')}."
        )
    sides = []
    for side in ("start", "end"):
        frame = renamed(table, columns[side], {"symbol": columns["symbol"]}, options).frame
        text = frame["timestamp"].cast(pl.String).str.strip_chars().str.to_lowercase()
        is_open = text.is_null() | text.is_in([*MISSING, "nat"]) | text.str.contains(r"^9999\D|\D9999\b|^99991231")
        sides.append(frame.with_columns(side=pl.lit(side)).filter(~is_open))
    spells = with_labels(table.holding(table.frame.select(LINE, symbol=columns["symbol"])), "symbol").frame
    if not (dated := [side for side in sides if side.height]):
        return spells.with_columns(start=ALWAYS, end=FOR_EVER)
    # Both columns are read as one, so that either can settle how the dates are written.
    dates = with_dates(table.holding(pl.concat(dated, how="vertical_relaxed")), options, log, closing=False).frame
    for side, default in (("start", ALWAYS), ("end", FOR_EVER)):
        own = dates.filter(side=side).select(LINE, pl.col("timestamp").alias(side))
        spells = spells.join(own, LINE, "left", maintain_order="left").with_columns(pl.col(side).fill_null(default))
    if (backwards := spells.filter(pl.col("end") < pl.col("start"))).height:
        symbol, start, end = backwards.select(SPELL).row(0)
        raise InputError(f"{table.name}: the spell of {symbol} ends on {end}, before its start on {start}")
    return spells


def _from_lists(tables: list[Table], options: ReadOptions, log: Loaded) -> pl.DataFrame:
    """Each date has the whole list, which holds until the next."""
    table = parsed_rows(tables, options, log, lambda table, date: _listed(table, date, options, log))
    frame, is_in = table.frame.sort(DAY), pl.col("member") > 0
    stays, vanishes = is_in & is_in.shift().over(SYMBOL), is_in & SYMBOL.is_last_distinct() & (DAY.max() > DAY)
    # Two lists may well have nothing in common.
    is_in_doubt = (~is_in).any() | (DAY.n_unique() > 2) | (not candidates(tables[0].names, "timestamp", options))
    if frame.select(is_in_doubt & vanishes.any() & ~stays.any()).item():
        raise InputError(
            f"{table.name}: no symbol is a member on two dates in a row, so these may be changes and not whole lists. "
            "Write add and remove in a column `action`, or give each symbol a `start` and an `end`."
        )
    lists = frame.select(DAY.unique().sort()).with_columns(end=DAY.shift(-1).dt.offset_by("-1d").fill_null(FOR_EVER))
    return frame.filter(is_in).join(lists, on="timestamp").rename({"timestamp": "start"})


def _from_one_list(table: Table, options: ReadOptions, log: Loaded) -> pl.DataFrame:
    if not any(candidates(table.names, column, options) for column in ("symbol", "members")):
        raise missing_column(table.name, "symbol", table.names)
    for name in table.names:
        if re.fullmatch("(?:year)?month|year|quarter|week|period|yyyy(?:mm)?", spelling(name)):
            raise InputError(f"{table.name}: the column {name.strip()!r} must give whole dates, and be named `date`")
    for name in candidates(table.names, "symbol", options)[:1]:
        rule = "a list without dates names each symbol once"
        table.refuse(~pl.col(name).is_first_distinct(), name, rule, "Delete the repeats, or add a column `date`.")
    dated = table.holding(table.frame.with_columns(timestamp=datetime.date(2000, 1, 1)))
    return _from_lists([dated], options, log).with_columns(start=ALWAYS)


def _listed(table: Table, date: str, options: ReadOptions, log: Loaded) -> Table:
    """A row for each symbol, with `member` as a number."""
    columns = match_columns(table.name, table.names, ["member", "members", "symbol"], options)
    others = [name for name in table.names if name not in (date, *columns.values())]
    listing = columns.get("members") or columns.get("symbol")
    if not listing and "member" not in columns and any(not is_index(name) for name in others):
        return _from_a_mask(table, date, [name for name in others if not is_index(name)], options)
    for name in others:
        if "member" not in columns and set(_flags(table, name).unique()) == {True, False}:
            raise unread_column(table, name, "may say which rows are members", "member")
        if "members" in columns and is_index(name) and column_that_says(table, [name], r"^[a-z][a-z.-]{1,6}$"):
            raise InputError(f"{table.name}: a list goes on in cells that have no header. Put each list in one cell.")
    flags = pl.repeat("1", len(table.frame), eager=True)
    if "member" in columns:
        flags = (
            _flags(table, columns["member"]).cast(pl.Int8).cast(pl.String).fill_null(words(table, columns["member"]))
        )
    if listing:
        return _one_symbol_a_row(table, date, listing, flags, options)
    table = table.holding(table.frame.drop(columns.values()).with_columns(member=flags))
    return with_symbol(table, date, {"member": "member"}, options, log)


def _from_a_mask(table: Table, date: str, symbols: list[str], options: ReadOptions) -> Table:
    """A column for each symbol, which is true where it is a member."""
    flags = [_flags(table, name).zip_with(words(table, name).is_not_null(), pl.Series([False])) for name in symbols]
    if any(column.has_nulls() for column in flags):
        raise missing_column(table.name, "symbol", table.names)
    keys = renamed(table, date, {}, options).frame
    return table.holding(
        keys.with_columns(flags).unpivot(index=keys.columns, variable_name="symbol", value_name="member")
    )


def _flags(table: Table, name: str) -> pl.Series:
    """Whether each cell says in or out; null where it says neither."""
    if table.frame.schema[name].is_nested():
        return pl.repeat(None, len(table.frame), dtype=pl.Boolean, eager=True)
    text = words(table, name)
    word = pl.col(name)
    said = pl.when(word.str.contains(JOINS)).then(True).when(word.str.contains(LEAVES)).then(False)
    return text.to_frame().select(said.otherwise(word.replace_strict(_IS_IN, default=None)).alias(name)).to_series()


def _one_symbol_a_row(table: Table, date: str, listing: str, flags: pl.Series, options: ReadOptions) -> Table:
    """From a column whose cells may each list several, as AAA,BBB or AAA BBB or ['AAA', 'BBB']."""
    cells = table.frame[listing]
    if cells.dtype != pl.List:
        cells = as_text(table, listing).str.replace_all(r"[\[\]{}\"]|\B'|'\B|^\(|\)$", "")
        may_be_spaced = (
            listing not in candidates(table.names, "symbol", options) and table.frame[date].is_unique().all()
        )
        is_spaced = may_be_spaced and not cells.str.contains(r"(?i)[,;|]| (?:equity|index|comdty|curncy)\b").any()
        cells = cells.str.extract_all(r"\S+" if is_spaced else r"[^\s,;|][^,;|]*")
    frame = renamed(table, date, {}, options).frame.with_columns(symbol=cells, member=flags)
    return table.holding(frame.explode("symbol", empty_as_null=True))


def _changes_by_column(table: Table, options: ReadOptions) -> dict[str, str]:
    """The columns of a log that has the symbols added and removed side by side."""
    has_symbols = candidates(table.names, "symbol", options)
    columns = {} if has_symbols else match_columns(table.name, table.names, ["added", "removed"], options)
    if len(columns) == 1 and len(table.names) > 2:
        raise missing_column(table.name, "removed" if "added" in columns else "added", table.names)
    return columns


def _action_column(table: Table, options: ReadOptions) -> str | None:
    for name in candidates(table.names, "action", options):
        if not (holds_numbers(table.frame[name]) and _flags(table, name).has_nulls()):
            return name
    keys = {name for column in ("symbol", "member") for name in candidates(table.names, column, options)}
    return column_that_says(table, [name for name in table.names if name not in keys], f"{JOINS}|{LEAVES}")


def _from_changes(tables: list[Table], options: ReadOptions, log: Loaded) -> pl.DataFrame:
    """A symbol is a member from the date of its addition, and no longer on the date of its removal."""

    def pick(table: Table, date: str) -> Table:
        dates = [name for name in table.names if looks_like_date(table.frame[name][0]) and name != date]
        if dates and date not in candidates(table.names, "timestamp", options):
            raise unread_column(table, dates[0], "may be the date from which a change counts", "timestamp")
        if columns := _changes_by_column(table, options):
            parts = []
            for column, name in columns.items():
                flags = pl.repeat(str(int(column == "added")), len(table.frame), eager=True)
                parts.append(_one_symbol_a_row(table, date, name, flags, options).frame)
            changes = pl.concat(parts).filter(~SYMBOL.str.to_lowercase().is_in(["", "-", "nan", "none"]))
            if changes.is_empty():
                raise InputError(f"{table.name}: no symbol is ever added")
            return table.holding(changes)
        found = match_columns(table.name, table.names, ["members", "symbol"], options)
        action = _action_column(table, options)
        if not (found and action):
            raise missing_column(table.name, "action" if found else "symbol", table.names)
        flags = _flags(table, action)
        table.refuse(flags.is_null(), action, "a change is add or remove")
        return _one_symbol_a_row(table, date, next(iter(found.values())), flags.cast(pl.Int8), options)

    table, is_in = parsed_rows(tables, options, log, pick), pl.col("member") > 0
    table = table.holding(table.frame.unique(["timestamp", "symbol", "member"]).sort(DAY, SYMBOL))
    table.refuse(pl.struct(DAY, SYMBOL).is_duplicated(), "symbol", "a symbol is added and removed on one date")
    was_in = is_in.shift().over(SYMBOL).fill_null(False)
    rule = "a symbol is removed that was not a member, so the log lacks some additions"
    table.refuse(~is_in & ~was_in, "symbol", rule, "Begin it with an addition for each of the first members.")
    end = DAY.shift(-1).over(SYMBOL).dt.offset_by("-1d").fill_null(FOR_EVER)
    return table.frame.filter(is_in != was_in).with_columns(start=DAY, end=end).filter(is_in)
