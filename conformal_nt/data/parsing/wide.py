"""Tables with a column, or a group of columns, for each symbol."""

import re
from itertools import permutations

import numpy as np
import polars as pl

from conformal_nt.data.parsing.columns import is_index, match_columns, missing_column, spelling
from conformal_nt.data.parsing.dates import looks_like_date
from conformal_nt.data.parsing.keyed import refuse_other_dates
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.numerals import MISSING, holds_numbers, with_numbers
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

_FIELD = r"(?:adj(?:usted)?[ ._]?)?close|open|high|low|volume|adjusted"
_PAIRS = (r"\('(.*)', '(.*)'\)", rf"({_FIELD})[ ._](.+)", rf"(.+?)[ ._]({_FIELD})")
_TICKER = r"(?!\d\d?$)[A-Z\d^][-A-Z\d.=^/:_&!]*(?:(?: [A-Z]{2})? (?:Equity|Index|Comdty|Curncy))?"
_MOST_FIELDS, _FEWEST_ROWS = 12, 20


def stacked(table: Table, date: str, fields: tuple[str, ...], options: ReadOptions, log: Loaded) -> Table:
    """One row for each date and symbol, from columns such as SPY.Close, ('Close', 'SPY'), or SPY for `fields[0]`."""
    dated = [name for name in table.names if any(map(looks_like_date, table.frame[name].head(1)))]
    dated = [name for name in dated if table.frame.schema[name].is_temporal() or not holds_numbers(table.frame[name])]
    names = [name for name in table.names if name not in (date, *dated) and not is_index(name)]
    layout = ("close" in fields and _paired(table, names, fields, options)) or _plain(
        table, names, fields, options, log
    )
    for name in dated:
        refuse_other_dates(table, date, name)
    check_limit(table.name, "symbols", len(layout))
    frame, height = table.frame, len(table.frame)
    position = pl.int_range(height * len(layout), dtype=pl.UInt32, eager=True)
    columns = [
        frame[date].alias("timestamp").gather(position % height),
        frame[LINE].gather(position % height),
        pl.Series("symbol", list(layout)).gather(position // height),
    ]
    absent = pl.repeat(None, height, eager=True)
    for field in fields:
        if any(field in own for own in layout.values()):
            parts = [frame[own[field]] if field in own else absent for own in layout.values()]
            dtype = pl.String if any(part.dtype == pl.String for part in parts) else pl.Float64
            columns.append(pl.concat([part.cast(dtype) for part in parts], rechunk=True).alias(field))
    # A symbol that has nothing on a date has no row there; that is no fault.
    given = pl.any_horizontal(
        ~pl.col(cells.name).str.strip_chars().str.to_lowercase().is_in(MISSING)
        if cells.dtype == pl.String
        else cells.is_not_nan()
        for cells in columns[3:]
    )
    frame = pl.DataFrame(columns)
    return table.holding(frame.filter(given) if frame.select(given.any()).item() else frame)


def _paired(table: Table, names: list[str], fields: tuple[str, ...], options: ReadOptions) -> dict[str, dict[str, str]]:
    for pattern in _PAIRS:
        pairs = {name: match.groups() for name in names if (match := re.fullmatch(pattern, name, re.IGNORECASE))}
        for side in (0, 1):
            if any(spelling(pair[side]) in ("close", "adjclose") for pair in pairs.values()):
                by_symbol: dict[str, dict[str, str]] = {}
                for name, pair in pairs.items():
                    by_symbol.setdefault(pair[1 - side], {})[pair[side]] = name
                return {
                    symbol: {
                        field: own[name] for field, name in match_columns(table.name, [*own], fields, options).items()
                    }
                    for symbol, own in by_symbol.items()
                }
    return {}


def _plain(
    table: Table, names: list[str], fields: tuple[str, ...], options: ReadOptions, log: Loaded
) -> dict[str, dict[str, str]]:
    field = fields[0]
    symbols = [name for name in names if holds_numbers(table.frame[name])]
    # LOW and OPEN are tickers among other tickers, but not among each other.
    usual = match_columns(table.name, names, ("symbol", *fields), options)
    tickers = 2 * len(usual) <= len(names) and all(re.fullmatch(_TICKER, name) for name in symbols)
    if symbols != names:  # the text may be the symbols of a long table
        tickers = tickers and len(symbols) > 1 and "symbol" not in usual
    if not symbols or not (
        options.wide or (tickers and not (field == "close" and _like_one_bar(table, symbols, options)))
    ):
        advice = f" If each column holds the {field}s of one symbol, pass {option('wide', True)}." if symbols else ""
        raise InputError(f"{missing_column(table.name, field, table.names)}{advice}")
    log.note(f"No column is named as a {field}, so each column of numbers is read as the {field}s of one symbol.")
    log.count("text_columns_skipped", len(names) - len(symbols))
    return {name: {field: name} for name in symbols}


def _like_one_bar(table: Table, names: list[str], options: ReadOptions) -> bool:
    """Whether one column jumps about as a volume does, or two always hold a third within a day's range."""
    if not 1 < len(names) <= _MOST_FIELDS:
        return False
    rows = with_numbers(table, names, options).frame.select(names).drop_nulls().to_numpy()
    if len(rows) < _FEWEST_ROWS:
        return False
    move, level = np.median(np.abs(np.diff(rows, axis=0)), axis=0), np.median(np.abs(rows), axis=0)
    return bool(((move > 0.15 * level) & (level > 100)).any()) or any(
        (np.diff(rows[:, [low, inside, high]]) >= 0).all()
        and 0 < np.median(rows[:, high] - rows[:, low]) < 4 * move[inside]
        for low, inside, high in permutations(range(len(names)), 3)
    )
