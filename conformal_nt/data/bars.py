"""Daily bars in canonical form."""

from dataclasses import replace

import polars as pl

from conformal_nt.data.source import Loaded, Source, load
from conformal_nt.settings.reading import ReadOptions


def read_bars(source: Source, options: ReadOptions = ReadOptions(), *, futures: bool = False) -> Loaded:
    loaded = load(source)
    frame = loaded.frame.with_columns(
        pl.col("timestamp").cast(pl.String).str.to_date(),
        pl.col("^(symbol|contract)$").cast(pl.String),
        pl.col("^(open|high|low|close|adj_close|volume|backadj_close)$").cast(pl.Float64),
    )
    return replace(loaded, frame=frame.sort("timestamp", "symbol"))
