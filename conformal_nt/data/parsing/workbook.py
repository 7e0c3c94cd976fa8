"""A spreadsheet's table, as columns of text."""

import io
import re
import zipfile
import zlib
from pathlib import Path

import polars as pl

from conformal_nt.data.parsing.columns import is_known
from conformal_nt.data.parsing.dates import looks_like_date
from conformal_nt.data.parsing.header import HEAD_ROWS, header_row, names_and_start
from conformal_nt.data.parsing.source import Loaded, readable
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions


def read_workbook(path: Path, options: ReadOptions, log: Loaded, *, as_lines: bool = False) -> Table:
    """The table below the header, or with `as_lines` every row, in columns that are only numbered."""
    import fastexcel

    with readable(path, fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error):
        book = fastexcel.read_excel(_with_plain_errors(path) if zipfile.is_zipfile(path) else path)
        sheets = book.sheet_names
        if options.sheet:
            sheets = [sheet for sheet in sheets if sheet in (options.sheet, *options.sheet.split(","))]
            if not sheets:
                raise InputError(f"{path}: no sheet is named {options.sheet!r}; it has {', '.join(book.sheet_names)}")
        found = {}
        for sheet in sheets:
            text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
            rows = [[(cell or "").strip() for cell in row] for row in text.head(HEAD_ROWS).rows()]
            if as_lines and len(sheets) == 1:
                found[sheet] = text, list[str](), 0, 0
            elif (header := header_row(rows)) is not None:
                names, start, units = names_and_start(rows, header)
                dated = any(looks_like_date(cell) for row in rows[start : start + 1] for cell in row)
                if dated or sum(map(is_known, names)) > 1 or len(sheets) == 1:
                    found[sheet] = text, names, start, units
        if not found:
            raise InputError(f"{path}: no sheet has a row of column names above its data")
        if len(found) > 1:
            raise InputError(
                f"{path}: the sheets {', '.join(found)} each hold a table; choose one with {option('sheet')}"
            )
        sheet, (text, names, start, units) = found.popitem()
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    if as_lines:
        names, start, units = [str(at) for at in range(text.width)], 0, 0
    log.count("unit_rows_skipped", units)
    # As text, the library rounds a number to nine decimals; as a number, it turns the symbol 007 into 7.
    frame = pl.DataFrame(
        exact.cast(pl.String).zip_with((cells.cast(pl.Float64, strict=False) != exact).fill_null(False), cells)
        for cells, exact in zip(text, numbers, strict=True)
    )
    frame.columns = names
    return Table(frame.with_row_index(LINE, 1).slice(start), str(path), path)


def _with_plain_errors(path: Path) -> bytes:
    """The workbook with every error as #N/A: the library refuses a sheet with a newer one, such as #SPILL!."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as given, zipfile.ZipFile(copy, "w") as plain:
        for name in given.namelist():
            plain.writestr(name, re.sub(rb"<v>#[A-Z_]+[!?]?</v>", b"<v>#N/A</v>", given.read(name)))
    return copy.getvalue()
