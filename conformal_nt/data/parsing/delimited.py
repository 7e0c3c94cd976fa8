"""CSV and its relatives, as columns of text."""

import codecs
import csv
import gzip
import re
import zlib
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from conformal_nt.data.parsing.header import HEAD_ROWS, header_row, names_and_start
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.source import Loaded, readable
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

_SEPARATORS = ",;\t|"
_REMARK = re.compile(r"#.*|```|\"?[^\W\d]+( \S+){3,}")  # such as "Downloaded from ... as of ..."


def read_delimited(path: Path, options: ReadOptions, log: Loaded) -> Table:
    import pyarrow as pa
    from pyarrow import csv as arrow

    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with readable(path, EOFError, zlib.error, csv.Error, pa.ArrowInvalid):
        head, lines = _survey(path, opener, options.encoding)
        separator = _separator(path, head)
        rows = [_cells(line, separator) for line in head]
        header = header_row(rows) or 0
        names, start, units = names_and_start(rows, header)
        log.count("unit_rows_skipped", units)
        first = next((row for row in rows[start:] if any(row)), None)
        if first is None:
            raise InputError(f"{path}: no rows below the header")
        if not any(first[len(names) :]) and not any(rows[header][len(first) :]):
            # Only the header, or only the data, ends with a separator.
            names = [*names, *(f"Unnamed: {at}" for at in range(len(names), len(first)))][: len(first)]

        skipped: list[int] = []
        malformed: list[str] = []

        def on_odd_row(row: Any) -> str:
            text = row.text.strip(_SEPARATORS + " \x1a")
            if text and not (_REMARK.fullmatch(text) and (row.actual_columns == 1 or text[0] == "#")):
                malformed.append(
                    f"{path}, line {row.number}: expected {row.expected_columns} fields, as in the header, and "
                    f"found {row.actual_columns}; the line is {row.text[:80]!r}"
                )
                return "error"
            log.count("remark_lines_skipped", bool(text))
            skipped.append(row.number)
            return "skip"

        try:
            with opener(path, "rb") as stream:
                cells = arrow.read_csv(
                    stream,
                    # Only a single thread knows the number of a line.
                    arrow.ReadOptions(
                        use_threads=False,
                        block_size=1 << 23,
                        skip_rows=start,
                        column_names=names,
                        encoding=options.encoding,
                    ),
                    arrow.ParseOptions(
                        delimiter=separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_odd_row,
                    ),
                    arrow.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                    ),
                )
        except pa.ArrowInvalid:
            if malformed:
                raise InputError(malformed[0]) from None
            raise
    numbers = pl.int_range(start + 1, start + 1 + len(cells) + len(skipped), dtype=pl.UInt32, eager=True)
    frame = pl.DataFrame(cells).with_columns(numbers.filter(~numbers.is_in(skipped)).alias(LINE))
    table = Table(frame, str(path), path, separator)
    if start + len(numbers) < lines:  # some value spans lines: an open quote may have swallowed rows
        swallowed = rf"[\r\n](?:[^\r\n]*\x{ord(separator):02x}){{{min(len(names) - 1, 50)}}}"
        for name in names:
            table.refuse(frame[name].str.contains(swallowed), name, "a quote must be closed before the next row")
    return table


def _survey(path: Path, opener: Any, encoding: str) -> tuple[list[str], int]:
    """The first lines and the number of lines, so that a file that is too long is refused before it is parsed."""
    try:
        with opener(path, "rt", encoding=codecs.lookup(encoding).name) as text:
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
            f"{path}: not {encoding} text. Save it as UTF-8, or name its encoding with {option('encoding')}, such as "
            "cp1252 or utf-16."
        ) from None
    if not any(line.strip() for line in head):
        raise InputError(f"{path}: the file is empty")
    return head, lines


def _separator(path: Path, head: list[str]) -> str:
    """Sniffed from the header alone, where no title or decimal comma can mislead."""
    header = header_row([[cell.strip(' "') for cell in re.split(f"[{_SEPARATORS}]", line)] for line in head])
    if header is None:
        raise InputError(
            f"{path}: no header: expected a row of column names above the data, separated by commas, semicolons or "
            f"tabs; the first line is {head[0][:80]!r}"
        )
    return csv.Sniffer().sniff(re.sub(r'"[^"]*"|\'', "", head[header]), _SEPARATORS).delimiter


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
