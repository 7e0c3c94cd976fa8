"""Tables with a column, or a group of columns, for each symbol."""

import re

import polars as pl

from conformal_nt.data.parsing.columns import is_index, match_columns, missing_column, spelling
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.numerals import holds_numbers
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.settings.reading import ReadOptions

_FIELD = r"(?:adj(?:usted)?[ ._]?)?close|open|high|low|volume|adjusted"
_PAIRS = (r"\('(.*)', '(.*)'\)", rf"({_FIELD})[ ._](.+)", rf"(.+?)[ ._]({_FIELD})")


def stacked(table: Table, date: str, fields: tuple[str, ...], options: ReadOptions, log: Loaded) -> Table:
    """One row for each date and symbol, from columns such as SPY, SPY.Close or ('Close', 'SPY')."""
    names = [name for name in table.names if name != date and not is_index(name)]
    layout = _paired(table, names, fields, options) or _closes(table, names, fields, options, log)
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
    return table.holding(pl.DataFrame(columns))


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


def _closes(
    table: Table, names: list[str], fields: tuple[str, ...], options: ReadOptions, log: Loaded
) -> dict[str, dict[str, str]]:
    # LOW and OPEN are tickers among other tickers. Low and Open mean a file of bars that lacks its close.
    usual = match_columns(table.name, names, ("symbol", "prediction", *fields), options).values()
    symbols = [name for name in names if holds_numbers(table.frame[name])]
    paired = any(re.fullmatch(_PAIRS[0], name) for name in names)
    if not symbols or paired or 2 * len(usual) > len(names) or not all(name.isupper() for name in usual):
        raise missing_column(table.name, "close", table.names)
    log.note("No column is named as a close, so each column of numbers is read as the closes of one symbol.")
    log.count("text_columns_skipped", len(names) - len(symbols))
    return {name: {"close": name} for name in symbols}
