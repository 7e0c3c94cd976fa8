"""The positions and cash that a broker exports."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from conformal_nt.data.parsing.columns import candidates, is_named_by_user, match_columns, missing_column, spelling
from conformal_nt.data.parsing.meanings import (
    ACCOUNT,
    column_that_says,
    refuse_several,
    refuse_units,
    side_column,
    with_signs,
    words,
)
from conformal_nt.data.parsing.numerals import holds_numbers, with_numbers
from conformal_nt.data.parsing.opening import only_table, open_tables
from conformal_nt.data.parsing.sections import is_of_a_statement
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import as_text, with_labels
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, counted, option
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

_CURRENCIES = "usd|eur|gbp|chf|jpy|cad|aud|nzd|hkd|sgd|sek|nok|dkk|pln|brl|inr|cny|usdt|usdc"
_CASH = (
    rf"^\W*(?:(?:{_CURRENCIES}|total|net|free|settled)\W+)?(?:cash|bargeld|barbestand|liquidités|efectivo)"
    rf"(?:\W*$|\W+(?:balance|and|cash|money|sweep|total|{_CURRENCIES})\b)"
)
_TOTAL = r"^\W*(?:(?:sub|grand)\W*)?(?:totals?|sum|summe|gesamt)(?:$|[\s:])|\s(?:sub)?totals?\W*$"
_OTHER_SYMBOLS = ("financialinstrument", "contract", "coin", "market", "wertpapier")
_OF_TRADES = re.compile(
    r"(?:trade|settle(?:ment)?|transaction|activity|run|exec(?:ution)?|order|fill)(?:date|time|type|id)|action|activity"
    r"|transaction|transcode|buysell|filled(?:qty|quantity|at)?|(?:t|trade|fill|exec)price|proceeds|netamount|datesold"
)
_OF_SEVERAL_TIMES = re.compile(r"date|datetime|timestamp|datum|asof(?:date)?|reportdate")
_BESIDE_BUY_AND_SELL = re.compile(r"date|datetime|timestamp|time|commissions?|fees?|status")
_HEADING_OF_TRADES = r"\b(?:trades|transactions?|activity|orders|executions|history)\b"


@dataclass(frozen=True)
class Holdings:
    name: str
    positions: dict[str, Decimal]
    """Signed, with each symbol's lots added up."""
    cash: float
    other_rows: list[str]
    """Those with a value and no quantity, such as pending activity."""
    notes: list[str]
    """What was understood, and what was passed over."""


def read_holdings(
    source: Source, options: ReadOptions = DEFAULT_READING, *, symbols: Collection[str] = (), cash: float | None = None
) -> Holdings:
    """Read a symbol and a quantity from each row, and the cash from a row or a column of its own.

    `symbols` are the account's, some of which may look like cash or a total. `cash` overrides what the file says.
    """
    if cash is not None and not math.isfinite(cash):
        raise InputError(f"{option('cash')} must be a finite number; the value is {cash}")
    log = Loaded.of(source)
    given = only_table(open_tables(source, options, log, lambda table: _may_be_positions(table, options)), log)
    if sign := _sign_of_trades(given, options):
        raise InputError(f"{given.name}: this looks like a list of trades, and not of positions: {sign}")
    table = _with_kinds(_with_amounts(_canonical(_one_level(given), options), options), symbols)
    held = with_labels(table.holding(table.frame.filter(kind="position")), "symbol")
    refuse_several(table.holding(table.frame.filter(pl.col("kind") != "total")), "account", "Keep the rows of one.")
    is_counted = (pl.col("kind") == "cash") & (cash is None) | pl.col("symbol").is_in(list(symbols))
    advice = f"Convert the cash, and give it with {option('cash')}."
    refuse_several(table.holding(table.frame.filter(is_counted)), "currency", advice)
    other_rows = with_labels(table.holding(table.frame.filter(kind="other")), "symbol").frame["symbol"].to_list()
    positions, cash = _positions(held), _cash(table) if cash is None else cash
    shorts, amount = sum(units < 0 for units in positions.values()), f"{cash:,.2f}".removesuffix(".00")
    understood = f"Read {counted(len(positions), 'position')}, {shorts} short, and {amount} in cash."
    return Holdings(table.name, positions, cash, other_rows, [understood, *log.notes])


def _may_be_positions(table: Table, options: ReadOptions) -> bool:
    is_another_section = is_of_a_statement(table.names) and "open positions" not in table.names[0].lower()
    has_symbols = candidates(table.names, "symbol", options) or {*map(spelling, table.names)} & {*_OTHER_SYMBOLS}
    return bool(has_symbols) and not is_another_section and not _sign_of_trades(table, options)


def _sign_of_trades(table: Table, options: ReadOptions) -> str | None:
    """Trades add up to a position only from the account's first day, which nothing shows."""
    names = [name for name in table.names if not is_named_by_user(name, options)]
    of_trades = [name for name in names if _OF_TRADES.fullmatch(spelling(name))]
    sides = [name for name in table.names if spelling(name) in ("side", "type", "direction")]
    has_buys = column_that_says(table, sides, "^(?:buy|sell|bot|sld|bought|sold)$")
    for name in names:
        if (has_buys and _BESIDE_BUY_AND_SELL.fullmatch(spelling(name))) or (
            _OF_SEVERAL_TIMES.fullmatch(spelling(name)) and words(table, name).drop_nulls().n_unique() > 1
        ):
            of_trades.append(name)
    if of_trades:
        ignored = ",".join(f"ignore={name.strip()}" for name in dict.fromkeys(of_trades))
        return (
            f"it has the column {of_trades[0].strip()!r}. Export the positions instead. If each row is an open "
            f"position, pass {option('columns', ignored)}."
        )
    heading = table.names[0] if is_of_a_statement(table.names) else table.heading
    if re.search(_HEADING_OF_TRADES, heading.lower()) and not re.search("position|holding", heading.lower()):
        return f"it is headed {heading[:60]!r}. Export the positions instead."
    return None


def _one_level(table: Table) -> Table:
    """A statement may list each position, and then the lots that make it up."""
    for name in table.names:
        if spelling(name) in ("levelofdetail", "datadiscriminator"):
            level = words(table, name).fill_null("")
            if "summary" in level:
                return table.holding(table.frame.filter(level != "lot"))
    return table


def _canonical(table: Table, options: ReadOptions) -> Table:
    """The columns that matter under their own names, null where the file has none, and each row's other `words`."""
    found = match_columns(table.name, table.names, ["symbol", "currency", "close"], options)
    for name in table.names:
        if spelling(name) in _OTHER_SYMBOLS:
            found.setdefault("symbol", name)
    free = [name for name in table.names if name not in found.values()]
    amounts = [name for name in candidates(free, "quantity", options) if holds_numbers(table.frame[name])][:1]
    if side := side_column(table, [name for name in free if name not in amounts], options):
        found["side"] = side
    free = [
        name for name in free if name != side and (spelling(name) != "position" or holds_numbers(table.frame[name]))
    ]
    found |= match_columns(table.name, free, ["quantity", "market_value", "cash"], options)
    if account := next((name for name in free if re.fullmatch(ACCOUNT, spelling(name))), None):
        found["account"] = account
    for column in ("symbol", "quantity"):
        if column not in found:
            raise missing_column(table.name, column, table.names)
    refuse_units(table, (found[column] for column in ("quantity", "market_value", "cash") if column in found))
    columns = [
        as_text(table, found[column]).str.strip_chars().replace("", None).alias(column)
        if column in found
        else pl.repeat(None, len(table.frame), dtype=pl.String, eager=True).alias(column)
        for column in ("symbol", "quantity", "market_value", "cash", "close", "side", "currency", "account")
    ]
    texts = [words(table, name) for name in table.names if table.frame.schema[name] == pl.String]
    frame = pl.DataFrame([table.frame[LINE], *columns])
    return table.holding(frame.with_columns(words=pl.concat_list([pl.lit(None, pl.String), *texts])))


def _with_amounts(table: Table, options: ReadOptions) -> Table:
    """Prices and values are read too, since they can show which mark is the decimal one."""
    amounts = ["quantity", "market_value", "cash", "close"]
    code = rf"(?i)^(?:{_CURRENCIES})\s*|\s*(?:{_CURRENCIES})$"
    frame = table.frame.with_columns(pl.col(amounts).str.replace_all(code, "").replace("", None))
    # A total's label, or a remark, may stand where a number would.
    is_label = pl.col("quantity").str.to_lowercase().str.contains(_TOTAL)
    frame = frame.with_columns(
        pl.when(~is_label).then("quantity"),
        *(pl.when(pl.col(name).str.contains(r"\d")).then(name) for name in ("market_value", "close")),
    )
    table = table.holding(frame)
    marked = pl.concat([frame[name] for name in amounts]).drop_nulls().str.extract(r"(\d*[.,][\d.,]*)").drop_nulls()
    thousands = r"^[1-9]\d{0,2}\.\d{3}$"
    if table.separator == ";" and not options.decimal and marked.str.contains(thousands).all():
        for name in amounts[:3]:
            rule, advice = (
                "the point could mark decimals or thousands",
                f"Pass {option('decimal', 'comma')} or {option('decimal', 'point')}.",
            )
            table.refuse(pl.col(name).str.contains(".", literal=True), name, rule, advice)
    return with_numbers(table, amounts, options)


def _with_kinds(table: Table, symbols: Collection[str]) -> Table:
    """Tell each row's `kind`: position, cash, total, or other."""
    symbol, quantity, value = pl.col("symbol"), pl.col("quantity"), pl.col("market_value")

    def says(pattern: str) -> pl.Expr:
        in_any_cell = pl.col("words").list.eval(pl.element().str.contains(pattern)).list.any()
        return symbol.str.to_lowercase().str.contains(pattern).fill_null(in_any_cell)

    is_known = symbol.str.to_uppercase().is_in([one.upper() for one in symbols]).fill_null(False)
    is_sweep = symbol.str.ends_with("**").fill_null(False) & quantity.is_null()  # a money market fund that holds it
    is_named_cash = says(_CASH) | symbol.str.to_lowercase().str.contains(f"^(?:{_CURRENCIES})$").fill_null(False)
    rule = "this is one of the account's symbols, and could also be the cash"
    is_unpriced = (quantity.is_not_null() & (value.is_null() | (value == quantity))).fill_null(False)
    table.refuse(
        is_known & is_named_cash & is_unpriced, "symbol", rule, "Call the cash row 'Cash balance', or give a value."
    )
    is_last = pl.col(LINE) == pl.col(LINE).max()
    is_bare_sum = symbol.is_null() & is_last & ((2 * quantity - quantity.sum()).abs() < 1e-6) & (pl.len() > 2)
    kind = (
        pl.when(is_known & quantity.is_not_null()).then(pl.lit("position"))
        .when(is_named_cash | is_sweep).then(pl.lit("cash"))
        .when(says(_TOTAL) & ~is_known | is_bare_sum).then(pl.lit("total"))
        .when(quantity.is_not_null()).then(pl.lit("position"))
        .when(value.is_not_null() & symbol.is_not_null()).then(pl.lit("other"))
        .otherwise(pl.lit("total"))
    )  # fmt: skip
    table = table.holding(table.frame.with_columns(kind=kind))
    table.refuse(is_known & quantity.is_null() & (pl.col("kind") != "cash"), "quantity", "a position needs a quantity")
    return table


def _positions(table: Table) -> dict[str, Decimal]:
    table, quantity = with_signs(table, "quantity"), pl.col("quantity")
    rule, advice = "the value is negative, but the quantity is not", "Write a short as a negative quantity."
    table.refuse(pl.col("side").is_null() & (quantity > 0) & (pl.col("market_value") < 0), "market_value", rule, advice)
    is_hedged = (quantity > 0) & (quantity.min().over("symbol") < 0)
    table.refuse(is_hedged, "quantity", "the symbol is both long and short", "Put the net position in one row.")
    positions: dict[str, Decimal] = defaultdict(Decimal)
    for symbol, units in table.frame.select("symbol", "quantity").iter_rows():
        positions[symbol] += Decimal(repr(units))
    return {symbol: units for symbol, units in positions.items() if units}


def _cash(table: Table) -> float:
    advice = f"Give the cash with {option('cash')}."
    rows = table.holding(table.frame.filter(kind="cash"))
    quantity, value = pl.col("quantity"), pl.col("market_value")
    rule = "the cash row has a quantity and a value that differ"
    rows.refuse((quantity != 0) & ((quantity - value).abs() > 0.01), "quantity", rule, advice)
    amounts = rows.frame.select(pl.coalesce(value, "cash", quantity)).to_series()
    rows.refuse(amounts.is_null(), "quantity", "the cash row has no amount", advice)
    if len(amounts) > 1:
        raise InputError(f"{rows.place(1)}: a second row of cash, which may or may not be part of the first. {advice}")
    found = {*amounts, *table.frame["cash"].drop_nulls()}
    if len(found) > 1:
        raise InputError(f"{table.name}: the cash is given as both {min(found):,} and {max(found):,}. {advice}")
    if not found:
        raise InputError(
            f"{table.name}: there is no cash. Add a row whose symbol is Cash, or give it with {option('cash')}."
        )
    return float(found.pop())
