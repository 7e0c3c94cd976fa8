"""Symbols, which are text whatever they look like."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from conformal_nt.data.parsing.columns import USUAL_NAMES, spelling
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.table import Table
from conformal_nt.errors import InputError

FORMULA = "[-=+@]"  # a spreadsheet runs a cell that starts so, unless an apostrophe comes first


def as_text(table: Table, column: str) -> pl.Series:
    values = table.frame[column]
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise InputError(f"{table.name}: {column} must hold text, and its type is {values.dtype}")
    if values.dtype.is_float():  # pandas turns 7203 into 7203.0 beside a missing value
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)


def with_labels(table: Table, column: str) -> Table:
    """Make `column` text that is never empty, in one spelling of its spaces and accents."""
    labels = as_text(table, column)
    given = labels.unique()
    check_limit(table.name, "symbols", len(given))
    clean = given.str.normalize("NFC").str.replace_all(r'^[\s\x00\p{Cf}"]+|[\s\x00\p{Cf}"]+$', "")
    clean = clean.str.replace(f"^'('*{FORMULA})", "$1")
    if not clean.equals(given):
        labels = labels.replace_strict(given, clean)
    if clean.str.contains(r"^$|\p{Cc}").fill_null(True).any():
        wrong = labels.str.contains(r"^$|\p{Cc}").fill_null(True)
        table.refuse(wrong, column, f"every row needs a {column} in printable text")
    return table.holding(table.frame.with_columns(labels))


def symbol_of(path: Path) -> str:
    """The symbol of a file with no symbol column: its name, or its partition's, as in symbol=SPY/part-0.parquet."""
    for folder in path.parents:
        key, _, value = folder.name.partition("=")
        if value and spelling(key) in USUAL_NAMES["symbol"]:
            return unquote(value)
    name = re.sub(r"\.gz$", "", path.name, flags=re.IGNORECASE)
    return Path(name).stem.encode(errors="surrogateescape").decode(errors="replace")


def refuse_respellings(table: Table) -> None:
    """SPY and spy are two securities only if some date has both; otherwise a typo would cut a history in two."""
    first: dict[str, str] = {}
    for symbol in table.frame["symbol"].unique().sort():
        other = first.setdefault(unicodedata.normalize("NFKC", symbol).casefold().rstrip("."), symbol)
        if other != symbol:
            both = table.frame.filter(pl.col("symbol").is_in([symbol, other]))
            if not both["timestamp"].is_duplicated().any():
                rare, usual = both["symbol"].value_counts().sort("count", "symbol")["symbol"]
                rule = f"a symbol must have one spelling, and other rows have {usual!r}"
                table.refuse(pl.col("symbol") == rare, "symbol", rule)


def require_exact_symbols(table: str, named: Iterable[str], symbols: Collection[str], source: str) -> None:
    """A table may name symbols that `source` lacks, but none that may be another spelling of one that it leaves out."""
    named = set(named)
    left_out = sorted(set(symbols) - named)
    by_name = {_bare(parts_of(symbol)): symbol for symbol in left_out}
    by_root = {root: symbol for symbol in left_out for root in _roots(symbol)}
    for symbol in sorted(named.difference(symbols)):
        name = _bare(parts_of(symbol))
        if near := next(filter(None, (by_root.get(name), *map(by_name.get, (name, *_roots(symbol))))), None):
            raise InputError(
                f"{table}: {symbol!r} could be {near!r} of {source}. If it is, spell it so; if not, delete its row."
            )


def parts_of(symbol: str) -> tuple[str, ...]:
    """BRK.B, BRK-B and brk b have the same."""
    return tuple(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", symbol).upper()))


def _bare(parts: tuple[str, ...]) -> str:
    return "".join(parts).lstrip("0")  # a spreadsheet drops the zeros


def _roots(symbol: str) -> list[str]:
    """What is left without an exchange or a currency. An option's name has digits, and so has no root.

    >>> [_roots(symbol) for symbol in ("IBM US Equity", "NYSE:IBM", "IBM 250117C200")]
    [['IBMUS', 'IBM', 'USEQUITY'], ['NYSE', 'IBM'], ['250117C200']]
    """
    parts = parts_of(symbol)
    roots = [parts[:-cut] for cut in (1, 2) if len(parts) > cut and all(map(str.isalpha, parts[-cut:]))]
    if len("".join(parts[1:])) > 1 and parts[0].isalpha() and len(parts[0]) > 2:
        roots.append(parts[1:])
    return [_bare(root) for root in roots]


def as_spreadsheet_text(cells: pl.Expr) -> pl.Expr:
    return cells.str.replace(f"^('*{FORMULA})", "'$1")
