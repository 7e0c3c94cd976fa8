"""CSV and its relatives, as columns of text."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import polars as pl

from conformal_nt.data.parsing.header import HEAD_ROWS, header_row, is_footer, names_and_start
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.source import Loaded, readable
from conformal_nt.data.parsing.table import LINE, WIDTH, Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

_SEPARATORS = ",;\t|"


@dataclass
class _Text:
    path: Path
    encoding: str
    separator: str
    head: list[list[str]]
    lines: int


def read_delimited(path: Path, options: ReadOptions, log: Loaded) -> Table:
    text = _opened(path, options.encoding)
    rows = text.head
    if (header := header_row(rows)) is None:
        raise no_header(str(path), text.separator.join(rows[0]))
    names, start, units = names_and_start(rows, header)
    log.count("unit_rows_skipped", units)
    first = next((row for row in rows[start:] if any(row)), None)
    if first is None:
        raise InputError(f"{path}: no rows below the header")
    if not any(first[len(names) :]) and not any(rows[header][len(first) :]):
        # Only the header, or only the data, ends with a separator.
        names = [*names, *(f"Unnamed: {at}" for at in range(len(names), len(first)))][: len(first)]

    table, skipped = _parsed(text, names, start, lambda row: is_footer(row, first) or row[0].startswith("#"))
    log.count("remark_lines_skipped", sum(map(any, skipped.values())))
    return table


def read_lines(path: Path, options: ReadOptions) -> Table:
    """Every line from the first, whatever its WIDTH, in columns that are only numbered."""
    text = _opened(path, options.encoding)
    width = mode(len(row) for row in text.head if any(row))
    table, odd = _parsed(text, [str(at) for at in range(width)], 0, lambda row: True)
    frame = table.frame.with_columns(pl.lit(width, pl.Int64).alias(WIDTH))
    rows = [
        {str(at): cell or None for at, cell in enumerate(row)} | {LINE: line, WIDTH: len(row)}
        for line, row in odd.items()
    ]
    if rows:
        frame = pl.concat([frame, pl.DataFrame(rows, infer_schema_length=None)], how="diagonal_relaxed").sort(LINE)
    return table.holding(frame.cast({pl.Null: pl.String}))


def no_header(name: str, first_line: str) -> InputError:
    return InputError(
        f"{name}: no header: expected a row of column names above the data, separated by commas, semicolons or tabs; "
        f"the first line is {first_line[:80]!r}"
    )


def wrong_width(place: str, expected: int, found: int, line: str) -> InputError:
    return InputError(
        f"{place}: expected {expected} fields, as in the header, and found {found}; the line is {line[:80]!r}"
    )


def _parsed(
    text: _Text, names: list[str], start: int, may_differ: Callable[[list[str]], bool]
) -> tuple[Table, dict[int, list[str]]]:
    """The rows from `start` on that have a cell for each name, and by line those others that `may_differ`."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    path, odd, errors = text.path, {}, []

    def on_odd_row(row: Any) -> str:
        cells = _cells(row.text.strip("\x1a"), text.separator)
        if any(cells) and not may_differ(cells):
            place = f"{path}, line {row.number}"
            errors.append(wrong_width(place, row.expected_columns, row.actual_columns, row.text))
            return "error"
        odd[row.number] = cells
        return "skip"

    with readable(path, EOFError, zlib.error, csv.Error, pa.ArrowInvalid), _opener(path)(path, "rb") as stream:
        try:
            cells = arrow.read_csv(
                stream,
                # Only a single thread knows the number of a line.
                arrow.ReadOptions(
                    use_threads=False, block_size=1 << 23, skip_rows=start, column_names=names, encoding=text.encoding
                ),
                arrow.ParseOptions(
                    delimiter=text.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_odd_row,
                ),
                arrow.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            if errors:
                raise errors[0] from None
            raise
    numbers = pl.int_range(start + 1, start + 1 + len(cells) + len(odd), dtype=pl.UInt32, eager=True)
    frame = pl.DataFrame(cells).with_columns(numbers.filter(~numbers.is_in(list(odd))).alias(LINE))
    table = Table(frame, str(path), path, text.separator)
    if start + len(numbers) < text.lines:  # some value spans lines: an open quote may have swallowed rows
        rule = "a quote must be closed before the next row"
        swallowed = rf"[\r\n](?:[^\r\n]*\x{ord(text.separator):02x}){{{min(len(names) - 1, 50)}}}"
        for name in names:
            table.refuse(frame[name].str.contains(swallowed), name, rule)
        for line, row in odd.items():
            if re.search(rf"{swallowed}.*\d", "".join(row)):
                raise InputError(f"{path}, line {line}: {rule}")
    return table, odd


def _opener(path: Path) -> Any:
    return gzip.open if path.suffix.lower() == ".gz" else open


def _opened(path: Path, encoding: str) -> _Text:
    """The first rows and the number of lines, so that a file that is too long is refused before it is parsed."""
    with readable(path, EOFError, zlib.error, csv.Error):
        try:
            with _opener(path)(path, "rt", encoding=codecs.lookup(encoding).name) as text:
                head = [line.rstrip("\n").lstrip("\ufeff") for line in islice(text, HEAD_ROWS)]
                lines = len(head)
                while block := text.read(1 << 20):
                    lines += block.count("\n")
                    check_limit(str(path), "rows", lines - HEAD_ROWS)
        except LookupError:
            raise InputError(
                f"{option('encoding')}: expected a name such as cp1252 or utf-16; the value is {encoding!r}"
            ) from None
        except UnicodeError:
            raise InputError(
                f"{path}: not {encoding} text. Save it as UTF-8, or name its encoding with {option('encoding')}, such "
                "as cp1252 or utf-16."
            ) from None
        if not any(line.strip().strip(_SEPARATORS + ' "') for line in head):
            raise InputError(f"{path}: the file is empty")
        separator = _separator(head)
        return _Text(path, encoding, separator, [_cells(line, separator) for line in head], lines)


def _separator(head: list[str]) -> str:
    """Sniffed from the header alone, where no title or decimal comma can mislead."""
    header = header_row([[cell.strip(' "') for cell in re.split(f"[{_SEPARATORS}]", line)] for line in head])
    line = re.sub(r'"[^"]*"|\'', "", next(filter(str.strip, head[header or 0 :])))
    return csv.Sniffer().sniff(line, _SEPARATORS).delimiter if {*line} & {*_SEPARATORS} else ","


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
