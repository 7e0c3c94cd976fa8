"""New bars on the account's own price scale, however the vendor has since rescaled its history."""

import polars as pl

from conformal_nt.data.panel import as_futures, earning_column
from conformal_nt.paper.store import BAR_SCHEMA

OVERLAP = 5


def as_seen(bars: pl.DataFrame, recent: pl.DataFrame, futures: bool) -> pl.DataFrame:
    """The bars after those in `recent`, with the price that earns returns and the adjustment that continues it.

    The adjustment is a factor, or an offset for futures. It is the median that a symbol's last five stored bars ask
    for: a dividend or a split moves them all, and a corrected bar is outvoted.
    """
    earning = earning_column(bars)
    if recent.height:
        bars = bars.filter(pl.col("timestamp") >= recent["timestamp"][0])
    absent = {name: pl.lit(None, kind) for name, kind in BAR_SCHEMA.items() if name not in bars.columns}
    bars = bars.with_columns(**absent).with_columns(earning=pl.col(earning))

    then, now, adjustment = pl.col("earning"), pl.col("earning_now"), pl.col("adjustment")
    asked = adjustment + (then - now) if futures else adjustment * (then / now)
    adjustments = (
        recent.join(bars, on=["timestamp", "symbol"], how="left", suffix="_now", maintain_order="left")
        .group_by("symbol")
        .agg(before=adjustment.last(), asked=asked.drop_nulls().tail(OVERLAP).quantile(0.5, "nearest"))
    )
    if futures and earning != "backadj_close":  # quoted futures prices are never rescaled
        adjustments = adjustments.with_columns(asked="before")
    new = bars.filter(pl.col("timestamp") > recent["timestamp"][-1]) if recent.height else bars
    return new.join(adjustments, on="symbol", how="left", maintain_order="left").with_columns(
        adjustment=pl.coalesce("asked", "before", pl.lit(0.0 if futures else 1.0))
    )


def on_account_scale(new: pl.DataFrame, recent: pl.DataFrame, futures: bool) -> pl.DataFrame:
    """`new` as canonical bars. The stored bars come first, to show which contracts rolled."""
    earning, adjustment = pl.col("earning"), pl.col("adjustment")
    if not futures:
        return new.with_columns(adj_close=earning * adjustment)
    both = pl.concat([recent, new], how="diagonal").with_columns(backadj_close=earning + adjustment)
    return as_futures(both).slice(recent.height)
