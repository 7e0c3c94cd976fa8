"""What a reader takes and what it gives back."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

type Source = str | Path | pl.DataFrame | pd.DataFrame


@dataclass(frozen=True)
class Loaded:
    frame: pl.DataFrame
    name: str
    repairs: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def load(source: Source) -> Loaded:
    if isinstance(source, str | Path):
        read = pl.read_parquet if Path(source).suffix == ".parquet" else pl.read_csv
        return Loaded(read(source), str(source))
    return Loaded(pl.DataFrame(source), "the data frame")


def fingerprint(source: Source) -> str:
    return hashlib.sha256(load(source).frame.hash_rows().to_numpy().tobytes()).hexdigest()
