"""The side tables of a run: features, a market series, contracts, instruments and groups."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from conformal_nt.data.parsing.columns import (
    is_index,
    is_known,
    is_named_by_user,
    match_columns,
    missing_column,
    spelling,
)
from conformal_nt.data.parsing.keyed import (
    one_row_each,
    read_rows,
    renamed,
    value_columns,
    with_symbol,
    without_missing,
)
from conformal_nt.data.parsing.meanings import BASIS_POINTS, NO, YES, refuse_units, words
from conformal_nt.data.parsing.numerals import holds_numbers, with_numbers
from conformal_nt.data.parsing.opening import only_table, open_small
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import with_labels
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

TERMS = ("size_step", "min_notional", "shortable", "borrow_bps")
_LIKE_A_TERM = re.compile(
    r"borrow|short|locate|htb|etb|^lot|lot$|step|increment|^min(?!tick)|fraction|tradable|restricted"
)
_LABEL = r"(actuals?|y|ytrue|target|label)(ret(urn)?s?)?(\d+d?)?|(fwd|forward|future|next).*ret(urn)?s?(\d+[dwm]?)?"


def read_features(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `timestamp`, `symbol` and every column of numbers, under its own name and null where missing."""
    log = Loaded.of(source)

    def pick(table: Table, date: str) -> Table:
        features = _numeric(table, date, options)
        if not features:
            raise InputError(f"{table.name}: features must be numbers, and no column besides the keys holds any")
        for name in features:
            if name != name.strip() or name in ("timestamp", "symbol"):
                raise InputError(f"{table.name}: two columns would be named {name.strip()!r}; rename one")
            if re.fullmatch(_LABEL, spelling(name)):
                raise InputError(
                    f"{table.name}: {name!r} is named as a label, and a model that saw it would know the future. "
                    f"Leave it out with {option('columns', f'ignore={name}')}, or rename it if it is known on its date."
                )
        if text := [name for name in _besides_keys(table, date, options) if name not in features]:
            log.note(f"These columns do not hold numbers and are not used as features: {', '.join(text)}.")
        return with_symbol(table, date, {name: name for name in features}, options, log)

    table = one_row_each(read_rows(source, options, log, pick), options, log)
    return replace(log, frame=table.frame.select("timestamp", "symbol", *value_columns(table)))


def read_series(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `timestamp` and `value`: the close or value column, or the only one with numbers. 5.2% is 0.052."""
    log = Loaded.of(source)

    def pick(table: Table, date: str) -> Table:
        return renamed(table, date, {"value": series_column(table, date, options)}, options)

    table = one_row_each(without_missing(read_rows(source, options, log, pick), "value", log), options, log)
    return replace(log, frame=table.frame.select("timestamp", "value"))


def series_column(table: Table, date: str, options: ReadOptions) -> str:
    if named := match_columns(table.name, [name for name in table.names if name != date], ["value"], options):
        return named["value"]
    numeric = [name for name in _numeric(table, date, options) if table.frame[name].count()]
    closes = [name for name in numeric if "close" in name.lower() and not re.search("adj|prev", name.lower())]
    if len(closes or numeric) != 1:
        raise missing_column(table.name, "value", table.names)
    return (closes or numeric)[0]


def read_contracts(source: Source, options: ReadOptions, log: Loaded) -> dict[str, float]:
    """Read each futures symbol's multiplier."""
    table = with_numbers(
        _by_symbol(_opened(source, options, log), options, "multiplier", "currency"), ["multiplier"], options
    )
    table.refuse(pl.col("multiplier").fill_null(0) <= 0, "multiplier", "a multiplier must be positive")
    if "currency" in table.names:
        currencies = table.frame["currency"].cast(pl.String).str.strip_chars().str.to_uppercase().replace("", None)
        if first := currencies.drop_nulls().first():
            rule = f"all contracts must be in one currency, and the first is in {first!s}"
            table.refuse(currencies != first, "currency", rule, "Convert their prices, or leave them out.")
    return dict(_consistent(table, "multiplier").rows())


def read_instruments(source: Source, options: ReadOptions, log: Loaded) -> dict[str, dict[str, Any]]:
    """Read each symbol's terms: those of `size_step`, `min_notional`, `shortable` and `borrow_bps` that it fills in."""
    whole = _opened(source, options, log)
    table = _by_symbol(whole, options, "symbol", *TERMS)
    _tell_of_unread_terms(whole, options, log)
    terms = [name for name in TERMS if name in table.names]
    if not terms:
        raise InputError(f"{table.name}: an instruments table needs a column among {', '.join(TERMS)}")
    numbers = [name for name in terms if name != "shortable"]
    if "borrow_bps" in terms:
        table.refuse(
            words(table, "borrow_bps").str.contains("%"), "borrow_bps", "a fee is in basis points, as 50 for 0.5%"
        )
    table = with_numbers(table, numbers, options)
    for name in numbers:
        table.refuse(pl.col(name) < 0, name, f"{name} cannot be negative")
    if "size_step" in terms:
        table.refuse(pl.col("size_step") == 0, "size_step", "a size step must be positive")
    if "shortable" in terms:
        word = words(table, "shortable")
        table.refuse(~word.is_in(YES + NO), "shortable", "shortable is true or false, yes or no, or 1 or 0")
        table = table.holding(table.frame.with_columns(word.is_in(YES)))
    given: dict[str, dict[str, Any]] = {}
    for name in terms:
        for symbol, value in _consistent(table.holding(table.frame.drop_nulls(name)), name).rows():
            given.setdefault(symbol, {})[name] = value
    return given


def read_groups(source: Source, options: ReadOptions, log: Loaded) -> dict[str, str]:
    """Read each symbol's group, from a column such as group, sector or asset_class."""
    table = with_labels(_by_symbol(_opened(source, options, log), options, "group"), "group")
    group = pl.col("group")
    first_spelling = group.first().over(group.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end("."))
    return dict(_consistent(table.holding(table.frame.with_columns(first_spelling)), "group").rows())


def _besides_keys(table: Table, date: str, options: ReadOptions) -> list[str]:
    keys = [date, *match_columns(table.name, table.names, ["symbol", "time"], options).values()]
    return [name for name in table.names if name not in keys and not is_index(name)]


def _numeric(table: Table, date: str, options: ReadOptions) -> list[str]:
    return [name for name in _besides_keys(table, date, options) if holds_numbers(table.frame[name])]


def _opened(source: Source, options: ReadOptions, log: Loaded) -> Table:
    return only_table(open_small(source, options, log), log)


def _tell_of_unread_terms(table: Table, options: ReadOptions, log: Loaded) -> None:
    read = match_columns(table.name, table.names, TERMS, options).values()
    unread = [name.strip() for name in table.names if name not in read and not is_index(name)]
    for name in unread:
        if _LIKE_A_TERM.search(spelling(name)) and "name" not in spelling(name):
            raise InputError(
                f"{table.name}: the column {name!r} looks like a term of trading, and is not read. Name it as one of "
                f"{', '.join(TERMS)}, or leave it out with {option('columns', f'ignore={name}')}."
            )
    if unknown := [name for name in unread if not (is_known(name) or is_named_by_user(name, options))]:
        log.note(f"These columns of the instruments are not read: {', '.join(unknown)}.")


def _by_symbol(table: Table, options: ReadOptions, needed: str, *optional: str) -> Table:
    columns = match_columns(table.name, table.names, ["contract", "symbol", needed, *optional], options)
    if contract := columns.pop("contract", None):
        columns.setdefault("symbol", contract)
    for column in ("symbol", needed):
        if column not in columns:
            raise missing_column(table.name, column, table.names)
    for column, name in columns.items():
        refuse_units(table, [name], understood=BASIS_POINTS if column == "borrow_bps" else "$^")
    frame = pl.DataFrame(table.frame[name].alias(column) for column, name in {LINE: LINE, **columns}.items())
    return with_labels(table.holding(frame), "symbol")


def _consistent(table: Table, column: str) -> pl.DataFrame:
    differs = pl.col(column) != pl.col(column).first().over("symbol")
    table.refuse(differs, column, f"a symbol has one {column}, and an earlier row gives another")
    return table.frame.select("symbol", column)
