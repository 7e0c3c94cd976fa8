"""Forecasts made elsewhere, in canonical form."""

from dataclasses import replace

import polars as pl

from conformal_nt.data.source import Loaded, Source, load
from conformal_nt.settings.reading import ReadOptions


def read_predictions(source: Source, options: ReadOptions = ReadOptions()) -> Loaded:
    loaded = load(source)
    frame = loaded.frame.with_columns(
        pl.col("timestamp").cast(pl.String).str.to_date(), pl.col("^fold$").cast(pl.Int64)
    )
    return replace(loaded, frame=frame.sort("timestamp", "symbol"))
