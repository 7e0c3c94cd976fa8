"""Who was in the universe on each date, as spells."""

import datetime
from dataclasses import replace

import polars as pl

from conformal_nt.data.parsing.columns import candidates, match_columns, missing_column
from conformal_nt.data.parsing.dates import looks_like_date, with_dates
from conformal_nt.data.parsing.keyed import parsed_rows, renamed, with_symbol
from conformal_nt.data.parsing.meanings import NO, YES, column_of_words, refuse_several, unread_column, words
from conformal_nt.data.parsing.numerals import MISSING, holds_numbers
from conformal_nt.data.parsing.opening import only_table, open_small
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import as_text, with_labels
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, counted
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

ALWAYS, FOR_EVER = datetime.date(1, 1, 1), datetime.date(9999, 12, 31)
SPELL = ("symbol", "start", "end")
DAY, SYMBOL = pl.col("timestamp"), pl.col("symbol")
_JOINS = ("add", "added", "addition", "join", "joined", "enter", "entry", "include", "included", "inclusion")
_LEAVES = (
    *("remove", "removed", "removal", "delete", "deleted", "deletion", "drop", "dropped", "exit", "leave", "left"),
    *("exclude", "excluded", "exclusion"),
)
_IS_IN = dict.fromkeys((*YES, *_JOINS, "in", "active", "+", "+1"), True)
_IS_IN |= dict.fromkeys((*NO, *_LEAVES, "out", "inactive", "-", "-1", "-1.0"), False)


def read_universe(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read spells, dated lists, a log of changes, or one list for all time. Whichever it is, the frame has spells."""
    log = Loaded.of(source)
    tables = open_small(source, options, log)
    for table in tables:
        text = table.holding(table.frame.drop(name for name in table.names if holds_numbers(table.frame[name])))
        refuse_several(text, ["index", "indexname", "indexcode", "universe"], "Keep the rows of one.")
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
    if (last := max(frame["start"].tail(1), default=ALWAYS)) > ALWAYS:
        sentence += f", with {frame.filter(pl.col('end') >= last)['symbol'].n_unique():,} in it on {last}"
    log.note(f"{sentence}.")
    return replace(log, frame=frame)


def _spells(table: Table, options: ReadOptions, log: Loaded) -> pl.DataFrame:
    columns = match_columns(table.name, table.names, SPELL, options)
    if len(columns) < len(SPELL):
        raise InputError(f"{table.name}: spells need the columns symbol, start and end; leave an open end empty")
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
    if frame.select((~is_in).any() & vanishes.any() & ~stays.any()).item():
        raise InputError(
            f"{table.name}: no symbol is a member on two dates in a row, so these may be changes and not whole lists. "
            "If so, write add and remove in a column `action`; if not, delete the rows of those that are not members."
        )
    lists = frame.select(DAY.unique().sort()).with_columns(end=DAY.shift(-1).dt.offset_by("-1d").fill_null(FOR_EVER))
    return frame.filter(is_in).join(lists, on="timestamp").rename({"timestamp": "start"})


def _from_one_list(table: Table, options: ReadOptions, log: Loaded) -> pl.DataFrame:
    if not any(candidates(table.names, column, options) for column in ("symbol", "members")):
        raise missing_column(table.name, "symbol", table.names)
    dated = table.holding(table.frame.with_columns(timestamp=datetime.date(2000, 1, 1)))
    return _from_lists([dated], options, log).with_columns(start=ALWAYS)


def _listed(table: Table, date: str, options: ReadOptions, log: Loaded) -> Table:
    """A row for each symbol, with `member` as a number."""
    columns = match_columns(table.name, table.names, ["member", "members", "symbol"], options)
    for name in () if "member" in columns else set(table.names) - {date, *columns.values()}:
        values = set() if table.frame.schema[name].is_nested() else set(words(table, name).drop_nulls().unique())
        if values <= _IS_IN.keys() and {*map(_IS_IN.get, values)} == {True, False}:
            raise unread_column(table, name, "may say which rows are members", "member")
    flags = pl.repeat("1", len(table.frame), eager=True)
    if "member" in columns:
        flags = words(table, columns["member"]).replace({word: str(int(is_in)) for word, is_in in _IS_IN.items()})
    if listing := columns.get("members") or columns.get("symbol"):
        return _one_symbol_a_row(table, date, listing, flags, options)
    table = table.holding(table.frame.drop(columns.values()).with_columns(member=flags))
    return with_symbol(table, date, {"member": "member"}, options, log)


def _one_symbol_a_row(table: Table, date: str, listing: str, flags: pl.Series, options: ReadOptions) -> Table:
    """From a column whose cells may each list several, as AAA,BBB or as ['AAA', 'BBB']."""
    cells = table.frame[listing]
    if cells.dtype != pl.List:
        cells = as_text(table, listing)
        is_spaced = listing in candidates(table.names, "members", options) and not cells.str.contains("[,;|]").any()
        is_spaced = is_spaced and not cells.str.contains(r"(?i) (?:equity|index|comdty|curncy)\b").any()
        cells = cells.str.replace_all(r"[\[\]{}\"]|\B'|'\B", "").str.extract_all(
            r"\S+" if is_spaced else r"[^\s,;|][^,;|]*"
        )
    frame = renamed(table, date, {}, options).frame.with_columns(symbol=cells, member=flags)
    return table.holding(frame.explode("symbol", empty_as_null=True))


def _changes_by_column(table: Table, options: ReadOptions) -> dict[str, str]:
    """The columns of a log that has the symbols added and removed side by side."""
    has_symbols = candidates(table.names, "symbol", options)
    return {} if has_symbols else match_columns(table.name, table.names, ["added", "removed"], options)


def _action_column(table: Table, options: ReadOptions) -> str | None:
    for name in candidates(table.names, "action", options):
        if not holds_numbers(table.frame[name]) or set(words(table, name).unique()) <= _IS_IN.keys():
            return name
    keys = {name for column in ("symbol", "member") for name in candidates(table.names, column, options)}
    return column_of_words(table, [name for name in table.names if name not in keys], _JOINS + _LEAVES)


def _from_changes(tables: list[Table], options: ReadOptions, log: Loaded) -> pl.DataFrame:
    """A symbol is a member from the date of its addition, and no longer on the date of its removal."""

    def pick(table: Table, date: str) -> Table:
        if columns := _changes_by_column(table, options):
            parts = []
            for column, name in columns.items():
                flags = pl.repeat(str(int(column == "added")), len(table.frame), eager=True)
                parts.append(_one_symbol_a_row(table, date, name, flags, options).frame)
            return table.holding(pl.concat(parts).filter(~SYMBOL.str.to_lowercase().is_in(["", "-", "nan", "none"])))
        found = match_columns(table.name, table.names, ["members", "symbol"], options)
        action = _action_column(table, options)
        if not (found and action):
            raise missing_column(table.name, "action" if found else "symbol", table.names)
        flags = words(table, action).replace_strict(_IS_IN, default=None)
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
