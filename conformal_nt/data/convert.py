"""Bars from any source, saved in canonical form."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Unpack

import polars as pl

from conformal_nt.atomic import replacing
from conformal_nt.data.bars import read_bars
from conformal_nt.data.parsing.catalog import write_catalog
from conformal_nt.data.parsing.source import PARQUET, TEXT, WORKBOOK, Loaded, Source, files_of, fingerprint
from conformal_nt.data.parsing.symbols import as_spreadsheet_text
from conformal_nt.errors import InputError, option
from conformal_nt.settings.keywords import ReadKeywords
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions


def convert_bars(
    source: Source, out: str | Path, options: ReadOptions = DEFAULT_READING, **reading: Unpack[ReadKeywords]
) -> Loaded:
    """Write the bars to a .parquet file, a .csv file or, for any other name, a catalog folder; and return them.

    A file is replaced only if this function wrote it, and it has not changed since.
    """
    options = options.with_keywords(reading)
    target = Path(out).expanduser()
    if isinstance(source, str | Path):
        inside = target.resolve().is_relative_to(Path(source).expanduser().resolve())
        if inside or (target.exists() and any(target.samefile(file) for file in files_of(source))):
            raise InputError(f"{out}: writing here would change the source, {source}. Choose another {option('out')}.")
    check_target(target)
    bars = read_bars(source, options, futures=None)
    if target.suffix.lower() in PARQUET:
        write_table(bars.frame, target)
    elif target.suffix.lower() == ".csv":
        write_table(bars.frame.with_columns(as_spreadsheet_text(pl.col(pl.String))), target)
    else:
        with _writing(target):
            write_catalog(bars, target)
    return bars


def write_table(frame: pl.DataFrame, target: Path) -> None:
    """As CSV or Parquet, with the receipt that `check_target` looks for."""
    with _writing(target), replacing(_receipt(target)) as receipt, replacing(target) as scratch:
        (frame.write_csv if target.suffix.lower() == ".csv" else frame.write_parquet)(scratch)
        receipt.write_text(fingerprint(scratch))


def check_target(target: Path) -> None:
    suffix = target.suffix.lower()
    if suffix not in (*PARQUET, ".csv") and suffix in (*TEXT, *WORKBOOK, ".json", ".feather", ".pkl"):
        raise InputError(f"{target}: bars are written to a .parquet file, a .csv file or a catalog folder")
    if target.is_file() and target.stat().st_size:
        receipt = _receipt(target)
        if not receipt.is_file() or receipt.read_bytes() != fingerprint(target).encode():
            raise InputError(
                f"{target}: exists, and is not as this command left it. Move it, or choose another {option('out')}."
            )


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror or error}") from None


def _receipt(target: Path) -> Path:
    """Holds the hash of what was written. Canonical columns would prove nothing: a user's own bars can have them."""
    return target.with_name(f".{target.name}.sha256")
