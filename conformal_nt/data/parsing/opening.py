"""Any source as tables, their values not yet interpreted."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from conformal_nt.data.parsing.catalog import is_catalog, read_catalog
from conformal_nt.data.parsing.columns import candidates
from conformal_nt.data.parsing.delimited import read_delimited, read_lines
from conformal_nt.data.parsing.header import HEAD_ROWS, is_footer
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.sections import Wanted, the_table
from conformal_nt.data.parsing.source import PARQUET, WORKBOOK, Loaded, Source, files_of, readable
from conformal_nt.data.parsing.table import LINE, Table, distinct_names, paired_name
from conformal_nt.data.parsing.workbook import read_workbook
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import ReadOptions

_OTHER_FORMATS = (".pkl", ".pickle", ".h5", ".hdf5", ".feather", ".arrow", ".zip", ".json", ".jsonl", ".db")


class NoRows(InputError):
    """The source has at most a header."""


def open_tables(source: Source, options: ReadOptions, log: Loaded, is_wanted: Wanted | None = None) -> list[Table]:
    """One table for each file that has rows, less its empty rows, its footers and the columns to ignore.

    With `is_wanted`, a file may hold several tables, and that says which of them could be the one.
    """
    tables, rows = [], 0
    for table in _tables(source, options, log, is_wanted):
        rows += len(table.frame)
        check_limit(log.name, "rows", rows)
        if table.names and len(frame := _without_empty_rows(table)):
            frame = _without_footers(table.holding(frame), log)
            tables.append(table.holding(frame.drop(candidates(table.names, "ignore", options))))
        else:
            log.count("empty_files_skipped", 1)
    if not tables:
        raise NoRows(f"{log.name}: no rows of data")
    return tables


def open_small(source: Source, options: ReadOptions, log: Loaded) -> list[Table]:
    """As `open_tables`, for an export that may have other tables beside the one with symbols or dates."""

    def has_keys(table: Table) -> bool:
        return any(candidates(table.names, key, options) for key in ("symbol", "members", "contract", "timestamp"))

    return open_tables(source, options, log, has_keys)


def only_table(tables: list[Table], log: Loaded) -> Table:
    if len(tables) > 1:
        raise InputError(f"{log.name}: expected one file, and found {len(tables)}")
    return tables[0]


def _tables(source: Source, options: ReadOptions, log: Loaded, is_wanted: Wanted | None) -> Iterator[Table]:
    if not isinstance(source, str | Path):
        yield _typed(_polars(source, log.name), log.name)
        return
    files = files_of(source)
    check_limit(log.name, "rows", sum(_parquet_rows(file) for file in files if file.suffix.lower() in PARQUET))
    if is_catalog(source):
        yield _typed(read_catalog(Path(source).expanduser(), log), log.name)
        return
    for file in files:
        suffix = file.suffix.lower()
        if suffix in PARQUET:
            with readable(file, pl.exceptions.PolarsError):
                frame = pl.read_parquet(file, glob=False)
            yield _typed(frame, str(file), file)
        elif suffix in _OTHER_FORMATS:
            raise InputError(f"{file}: {suffix} files are not read. Save the table as Parquet, CSV or xlsx.")
        elif is_wanted:
            lines = (
                read_workbook(file, options, log, as_lines=True) if suffix in WORKBOOK else read_lines(file, options)
            )
            yield the_table(lines, options, log, is_wanted)
        else:
            yield (read_workbook if suffix in WORKBOOK else read_delimited)(file, options, log)


def _parquet_rows(file: Path) -> int:
    with readable(file, pl.exceptions.PolarsError):
        return int(pl.scan_parquet(file, glob=False).select(pl.len()).collect().item())


def _typed(frame: pl.DataFrame, name: str, path: Path | None = None) -> Table:
    check_limit(name, "rows", len(frame))
    frame = frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
    frame.columns = distinct_names(frame.columns)
    return Table(frame.with_row_index(LINE, 1), name, path)


def _polars(source: Any, name: str) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(source, pandas.DataFrame | pandas.Series):
        raise InputError(f"expected a path, a polars frame or a pandas frame; the value is a {type(source).__name__}")
    frame = pandas.DataFrame(source)
    if frame.columns.nlevels > 2:
        raise InputError(f"{name}: expected at most two levels of columns, and found {frame.columns.nlevels}")
    labels = [paired_name(*label) if frame.columns.nlevels == 2 else label for label in frame.columns]
    index = [
        (label or "", frame.index.get_level_values(level).to_series())
        for level, label in enumerate(frame.index.names)
        if label not in labels and not (label is None and isinstance(frame.index, pandas.RangeIndex))
    ]
    columns = [*index, *((label, frame.iloc[:, at]) for at, label in enumerate(labels))]
    converted, is_list = [], pandas.api.types.is_list_like
    for label, (_, values) in zip(distinct_names(label for label, _ in columns), columns, strict=True):
        if values.dtype.kind == "O" or getattr(values.dtype, "tz", None):
            # As text, mixed objects, periods and fixed offsets all survive the crossing.
            if pandas.api.types.infer_dtype(values) in ("mixed", "mixed-integer"):  # some cells may be lists
                values = values.map(lambda cell: ",".join(map(str, cell)) if is_list(cell) else cell)
            codes, distinct = pandas.factorize(values)
            text = pl.Series(label, [*map(str, distinct), None], pl.String)
            converted.append(text.gather(codes))
        else:
            converted.append(pl.Series(label, values.reset_index(drop=True)))
    return pl.DataFrame(converted)


def _without_empty_rows(table: Table) -> pl.DataFrame:
    frame = table.frame
    empty = pl.repeat(True, len(frame), eager=True)
    for name in table.names:
        cells = frame[name]
        empty &= cells.str.strip_chars().fill_null("") == "" if cells.dtype == pl.String else cells.is_null()
        if not empty.any():
            return frame
    return frame.filter(~empty)


def _without_footers(table: Table, log: Loaded) -> pl.DataFrame:
    def texts(row: int) -> list[str]:
        return ["" if cell is None or cell != cell else str(cell).strip() for cell in cells.row(row)]

    cells = table.frame.select(table.names)
    kept, usual = len(cells), texts(0)
    while kept > max(1, len(cells) - HEAD_ROWS) and is_footer(texts(kept - 1), usual):
        kept -= 1
    log.count("remark_lines_skipped", len(cells) - kept)
    return table.frame.head(kept)
