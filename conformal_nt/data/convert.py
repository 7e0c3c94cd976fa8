"""Bars from any source, saved in canonical form."""

from pathlib import Path

import polars as pl

from conformal_nt.atomic import replacing
from conformal_nt.data.bars import read_bars
from conformal_nt.data.parsing.catalog import write_catalog
from conformal_nt.data.parsing.source import PARQUET, TEXT, WORKBOOK, Loaded, Source, files_of
from conformal_nt.data.parsing.symbols import as_spreadsheet_text
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions


def convert_bars(source: Source, out: str | Path, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Write the bars to a .parquet file, a .csv file or, for any other name, a catalog folder; and return them."""
    target = Path(out).expanduser()
    suffix = target.suffix.lower()
    if suffix not in (*PARQUET, ".csv") and suffix in (*TEXT, *WORKBOOK, ".json", ".feather", ".pkl"):
        raise InputError(f"{out}: bars are written to a .parquet file, a .csv file or a catalog folder")
    if isinstance(source, str | Path):
        inside = target.resolve().is_relative_to(Path(source).expanduser().resolve())
        if inside or (target.exists() and any(target.samefile(file) for file in files_of(source))):
            raise InputError(f"{out}: writing here would change the source, {source}. Choose another --out.")
    bars = read_bars(source, options, futures=None)
    try:
        if suffix in PARQUET:
            with replacing(target) as scratch:
                bars.frame.write_parquet(scratch)
        elif suffix == ".csv":
            with replacing(target) as scratch:
                bars.frame.with_columns(as_spreadsheet_text(pl.col(pl.String))).write_csv(scratch)
        else:
            write_catalog(bars, target)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror or error}") from None
    return bars
