"""A table as its source gave it, and messages that point into it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from conformal_nt.errors import InputError

LINE, FILE, WIDTH = "\0line", "\0file", "\0width"  # no user's column has these names


@dataclass(frozen=True)
class Table:
    """Rows whose LINE column gives their place in the source, and whose FILE column, if any, names it."""

    frame: pl.DataFrame
    name: str
    path: Path | None = None
    separator: str | None = None
    heading: str = ""
    """The last line of text above its header."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (LINE, FILE, WIDTH)]

    def holding(self, frame: pl.DataFrame) -> Self:
        return replace(self, frame=frame)

    def place(self, row: int) -> str:
        cells = self.frame.row(row, named=True)
        place = f"{cells.get(FILE, self.name)}, {'line' if self.separator else 'row'} {cells[LINE]}"
        date = cells["timestamp"] if self.frame.schema.get("timestamp") == pl.Date else None
        key = " on ".join(str(part) for part in (cells.get("symbol"), date) if part)
        return f"{place} ({key})" if key else place

    def refuse(self, wrong: pl.Expr | pl.Series, column: str, rule: str, advice: str = "") -> None:
        """Raise for the first row that is `wrong`, quoting its value in `column`."""
        rows = (wrong if isinstance(wrong, pl.Series) else self.frame.select(wrong).to_series()).arg_true()
        if len(rows):
            value = self.frame[column][rows[0]]
            shown = "empty" if value in (None, "") else repr(value[:60]) if isinstance(value, str) else value
            more = f" ({len(rows) - 1:,} more like it)" if len(rows) > 1 else ""
            raise InputError(f"{self.place(rows[0])}: {rule}; the value is {shown}{more}. {advice}".rstrip())


def distinct_names(names: Iterable[object]) -> list[str]:
    """Trimmed names. A repeated one is padded with spaces, so that it is a problem only if it is needed."""
    distinct: dict[str, None] = {}
    for position, given in enumerate(names):
        name = str(given).strip() or f"Unnamed: {position}"
        while name in distinct:
            name += " "
        distinct[name] = None
    return list(distinct)


def paired_name(first: object, second: object) -> str:
    """One name for a column under two headers, spelled as pandas spells it in a Parquet file."""
    return f"('{first}', '{second}')" if first and second else str(first or second)
