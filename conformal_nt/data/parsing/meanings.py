"""What could change the meaning of a small table: a unit in a header, a column of sides, or several books in one."""

import re
from collections.abc import Collection, Iterable

import polars as pl

from conformal_nt.data.parsing.columns import candidates, spelling
from conformal_nt.data.parsing.symbols import as_text
from conformal_nt.data.parsing.table import Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

YES, NO = ("true", "yes", "y", "1", "1.0"), ("false", "no", "n", "0", "0.0")
LONG = ("long", "l", "buy", "b", "bought", "1", "+1", "+")
SHORT = ("short", "s", "sell", "sold", "sell short", "-1", "-")
PER_CENT, BASIS_POINTS = r"%|pct|per ?cent", r"(?<![a-z])bps?\b|basis.?points"
_UNIT = (
    rf"{PER_CENT}|{BASIS_POINTS}|000|thousand|million|billion|"
    r"[(\[](?:in )?\W*(?:k|m|mm|mn|bn|lots?|x ?\d+|long|short)[)\]]"
)
_SIDE_OR_KIND = ("type", "positiontype", "position", "ls")
_HOLDING_PERIOD = re.compile("term|period|gain|duration|maturity")  # whose values are long and short too


def words(table: Table, name: str) -> pl.Series:
    """A column as text in lower case, null where it is empty."""
    return as_text(table, name).str.strip_chars().str.to_lowercase().replace("", None)


def refuse_units(table: Table, names: Iterable[str], understood: str = "$^") -> None:
    for name in names:
        if unit := re.search(_UNIT, re.sub(understood, "", name.lower())):
            raise InputError(
                f"{table.name}: the column {name.strip()!r} has the unit {unit[0].strip('()[]')!r}, which is not read. "
                "Write its values in full, and take the unit out of its name."
            )


def unread_column(table: Table, name: str, says: str, role: str) -> InputError:
    return InputError(
        f"{table.name}: the column {name.strip()!r} {says}. If that is its meaning, pass "
        f"{option('columns', f'{role}={name.strip()}')}; if not, {option('columns', f'ignore={name.strip()}')}."
    )


def column_of_words(table: Table, names: Iterable[str], telling: Collection[str]) -> str | None:
    """The first of these columns in which a cell is one of the `telling` words."""
    for name in names:
        if table.frame.schema[name] in (pl.String, pl.Boolean) and words(table, name).is_in(list(telling)).any():
            return name
    return None


def side_column(table: Table, names: list[str], options: ReadOptions) -> str | None:
    """Among `names`, the column that says long or short. One that only may is refused."""
    if named := candidates(names, "side", options):
        return named[0]
    names = [name for name in names if not _HOLDING_PERIOD.search(spelling(name))]
    for name in names:
        if spelling(name) in ("short", "isshort", "sign", "islong"):
            raise InputError(
                f"{table.name}: the column {name.strip()!r} may say which rows are short. Write those as negative "
                f"numbers, and leave it out with {option('columns', f'ignore={name.strip()}')}."
            )
    found = column_of_words(table, names, ["short", "sell", "sold", "sell short"])
    found = found or next((name for name in names if _is_all_letters_of_sides(table, name)), None)
    if found and (spelling(found) not in _SIDE_OR_KIND):
        raise unread_column(table, found, "says that some rows are short or sold", "side")
    return found


def with_signs(table: Table, column: str) -> Table:
    """Make `column` negative where `side` says short."""
    side = pl.col("side").str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    side, size = side.replace(["", "cash", "margin"], None), pl.col(column)
    table.refuse(~side.is_in(LONG + SHORT) & (size != 0), "side", "a side is long or short, or buy or sell")
    table.refuse(side.is_in(LONG) & (size < 0), column, f"the side is long, but the {column} is negative")
    return table.holding(table.frame.with_columns(pl.when(side.is_in(SHORT)).then(-size.abs()).otherwise(size), side))


def refuse_several(table: Table, spellings: Collection[str], advice: str) -> None:
    """A column so named must have one value."""
    for name in table.names:
        if spelling(name) in spellings:
            values = words(table, name)
            rule = f"the rows must be of one {name.strip()}, and an earlier row has another"
            table.refuse(values != values.forward_fill().shift(), name, rule, advice)


def _is_all_letters_of_sides(table: Table, name: str) -> bool:
    if table.frame.schema[name] != pl.String:
        return False
    return set(words(table, name).drop_nulls().unique()) in ({"l", "s"}, {"b", "s"}, {"+", "-"})
