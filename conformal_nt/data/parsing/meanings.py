"""What could change the meaning of a small table: a unit in a header, a column of sides, or several books in one."""

import re
from collections.abc import Iterable

import polars as pl

from conformal_nt.data.parsing.columns import candidates, spelling
from conformal_nt.data.parsing.symbols import as_text
from conformal_nt.data.parsing.table import Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

YES, NO = ("true", "yes", "y", "1", "1.0"), ("false", "no", "n", "0", "0.0")
LONG = ("long", "l", "buy", "b", "bought", "1", "+1")
SHORT = ("short", "s", "sell", "sold", "sell short", "-1")
PER_CENT, BASIS_POINTS = r"%|pct|per ?cent", r"(?<![a-z])bps?\b|basis.?points"
_UNIT = (
    rf"{PER_CENT}|{BASIS_POINTS}|000|thousand|million|billion|"
    r"[(\[](?:in )?\W*(?:k|m|mm|mn|bn|lots?|x ?\d+|long|short)[)\]]"
)
JOINS = r"^(?:add(?:ed|s|itions?)?|join(?:ed|s)?|enter(?:ed)?|entry|inclu(?:ded?|sion))\b"
LEAVES = r"^(?:remov(?:e[ds]?|als?)|delet(?:e[ds]?|ions?)|drop(?:ped)?|exit(?:ed)?|leave|left|exclu(?:ded?|sion))\b"
ACCOUNT = r"(?:client)?acc(?:oun)?t(?:id|number|no|name|alias)?"
_SAYS_SHORT = r"^(?:short(?: (?:stock|leg|position|sale|sell|equity|book|side))?s?|sell|sold|sell short)$"
_SIDE_OR_KIND = ("type", "positiontype", "position")
_NOT_A_SIDE = re.compile("term|period|gain|duration|maturity|name|desc|interest|shortable|rating")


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


def column_that_says(table: Table, names: Iterable[str], pattern: str) -> str | None:
    """The first of these columns in which a cell of text matches `pattern`."""
    kinds = table.frame.schema
    return next(
        (name for name in names if kinds[name] == pl.String and words(table, name).str.contains(pattern).any()), None
    )


def side_column(table: Table, names: list[str], options: ReadOptions) -> str | None:
    """Among `names`, the column that says long or short. One that only may is refused."""
    if named := candidates(names, "side", options):
        return named[0]
    names = [name for name in names if not _NOT_A_SIDE.search(spelling(name))]
    for name in names:
        if re.search("short|^sign$|^islong$", spelling(name)):
            raise InputError(
                f"{table.name}: the column {name.strip()!r} may say what is short. Write shorts as negative numbers, "
                f"and leave it out with {option('columns', f'ignore={name.strip()}')}."
            )
    found = column_that_says(table, names, _SAYS_SHORT)
    found = found or next((name for name in names if _is_all_signs_of_sides(table, name)), None)
    if found and spelling(found) not in _SIDE_OR_KIND:
        raise unread_column(table, found, "says that some rows are short or sold", "side")
    return found


def with_signs(table: Table, column: str) -> Table:
    """Make `column` negative where `side` says short."""
    side = pl.col("side").str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    side, size = side.replace(["", "-", "--", "cash", "margin"], None), pl.col(column)
    table.refuse(~side.is_in(LONG + SHORT) & (size != 0), "side", "a side is long or short, or buy or sell")
    table.refuse(side.is_in(LONG) & (size < 0), column, f"the side is long, but the {column} is negative")
    return table.holding(table.frame.with_columns(pl.when(side.is_in(SHORT)).then(-size.abs()).otherwise(size), side))


def refuse_several(table: Table, pattern: str, advice: str) -> None:
    """A column whose name matches must have one value."""
    for name in table.names:
        if re.fullmatch(pattern, spelling(name)):
            values = words(table, name)
            rule = f"the rows must be of one {name.strip()}, and an earlier row has another"
            table.refuse(values != values.forward_fill().shift(), name, rule, advice)


def _is_all_signs_of_sides(table: Table, name: str) -> bool:
    if table.frame.schema[name].is_nested():
        return False
    values = set(words(table, name).drop_nulls().unique())
    return values in ({"+", "-"}, {"1", "-1"}) or ("s" in values and values <= {"l", "s", "b", "-", "--"})
