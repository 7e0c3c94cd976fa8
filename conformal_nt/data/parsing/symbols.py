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
    """A table may name symbols that `source` lacks, but not ones that look like another spelling of those it has."""
    named = set(named)
    exact = {_plain(symbol): symbol for symbol in sorted(set(symbols) - named)}
    rooted = {_root(symbol): symbol for symbol in exact.values()}
    for symbol in sorted(named.difference(symbols)):
        near = exact.get(_plain(symbol)) or exact.get(_root(symbol)) or rooted.get(_plain(symbol))
        if near:
            raise InputError(
                f"{table} has {symbol!r}, and {source} has {near!r} instead. If they are one security, spell them "
                f"alike; if not, leave {symbol!r} out"
            )


def _plain(symbol: str) -> str:
    """Without its case, and with one mark between its parts."""
    return re.sub(r"[-./_ ]+", ".", unicodedata.normalize("NFKC", symbol).casefold()).strip(".")


def _root(symbol: str) -> str:
    """Without its market. A single letter is a class of shares, unless it is one of the markets that have one.

    >>> [_root(symbol) for symbol in ("NYSE:IBM", "IBM.US", "IBM US Equity", "VOD.L", "BRK.B")]
    ['ibm', 'ibm', 'ibm', 'vod', 'brk.b']
    """
    return _plain(re.sub(r"^\w+:|(?:\.(?:[a-z]{2,}|[lnot])| [a-z]{2}(?: equity)?)$", "", symbol.casefold()))


def as_spreadsheet_text(cells: pl.Expr) -> pl.Expr:
    return cells.str.replace(f"^('*{FORMULA})", "'$1")
