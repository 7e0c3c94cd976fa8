"""Tables as text, for the page and the terminal."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

ANSWER = "In words"


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    meanings: tuple[tuple[str, str], ...] = ()
    """Headings, and what each means."""
    note: str = ""

    def transposed(self) -> "TextTable":
        header, *rows = map(list, zip(self.header, *self.rows, strict=True))
        return self._replace(header=header, rows=rows)

    def only(self, *headings: str) -> "TextTable":
        """With the first column and these."""
        kept = [0, *map(self.header.index, headings)]
        header, *rows = ([row[at] for at in kept] for row in (self.header, *self.rows))
        return TextTable(self.title, header, rows)

    def answered(self, answers: list[str]) -> "TextTable":
        """With a last column that says what each row comes to."""
        rows = [[*row, answer] for row, answer in zip(self.rows, answers, strict=True)]
        return self._replace(header=[*self.header, ANSWER], rows=rows)


class Column(NamedTuple):
    heading: str
    form: str = ""
    meaning: str = ""
    missing: str = "-"


def formatted(title: str, frame: pl.DataFrame, columns: Mapping[str, tuple[str, ...]], note: str = "") -> TextTable:
    """`columns` has the fields of a `Column` for each one that is shown."""
    shown = {name: Column(*fields) for name, fields in columns.items()}
    rows = [[_text(row[name], column) for name, column in shown.items()] for row in frame.iter_rows(named=True)]
    meanings = tuple((column.heading, column.meaning) for column in shown.values() if column.meaning)
    return TextTable(title, [column.heading for column in shown.values()], rows, meanings, note)


def _text(value: Any, column: Column) -> str:
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    return column.missing if is_missing else format(value, column.form)
