"""New bars on the scale of those that were seen before, however the vendor has since rescaled its history.

`seen` has the bars of the last dates as they were taken in, and the last bars of each symbol that has stopped.
"""

import polars as pl

from conformal_nt.data.panel import Panel, as_futures, earning_column

PRICES = (
    *("open", "high", "low", "close", "volume", "earning", "adjustment", "split", "dividend", "delisting_return"),
    *("return", "delisting_delay"),
)
BAR_SCHEMA = pl.Schema(
    {"timestamp": pl.Int32, "symbol": pl.String, "contract": pl.String} | dict.fromkeys(PRICES, pl.Float64)
)
NO_BARS = pl.DataFrame(schema=BAR_SCHEMA).cast({"timestamp": pl.Date})
OVERLAP = 5
ROUNDING, ROUNDING_IF_RESCALED = 1e-4, 5e-3
AS_SEEN = ("open", "high", "low", "close", "volume", "contract", "split", "dividend", "delisting_return")


def as_seen(bars: pl.DataFrame, seen: pl.DataFrame, futures: bool) -> pl.DataFrame:
    """The bars after those in `seen`, with the price that earns returns and the adjustment that continues it.

    The adjustment is a factor, or an offset for futures. It is what a symbol's last stored bar asks for, if the file
    still has that close. If not, it is the median that its last five ask for: a split moves them all, and a corrected
    bar is outvoted. `before` is the adjustment until now, and `rescaled` says that the last stored close has changed.
    """
    earning = earning_column(bars)
    is_new = pl.col("timestamp") > seen["timestamp"][-1] if seen.height else pl.lit(True)
    bars = bars.filter(is_new | pl.col("timestamp").is_in(seen["timestamp"].unique().implode()))
    columns = {**BAR_SCHEMA, "is_lead": pl.Boolean()}
    absent = {name: pl.lit(None, kind) for name, kind in columns.items() if name not in bars.columns}
    bars = bars.with_columns(**absent).with_columns(earning=pl.col(earning)).drop("adjustment")

    then, now, adjustment = pl.col("earning"), pl.col("earning_now"), pl.col("adjustment")
    asked = adjustment + (then - now) if futures else adjustment * (then / now)
    stored = (
        seen.join(bars, on=["timestamp", "symbol"], how="left", suffix="_now", maintain_order="left")
        .group_by("symbol")
        .agg(
            before=adjustment.last(),
            rescaled=(pl.col("close") != pl.col("close_now")).last(),
            last_asks=asked.last(),
            most_ask=asked.filter(pl.col("is_lead").ne_missing(True))
            .drop_nulls()
            .tail(OVERLAP)
            .quantile(0.5, "nearest"),
        )
    )
    from_overlap = pl.when(~pl.col("rescaled")).then("last_asks").otherwise("most_ask")
    if futures and earning != "backadj_close":  # their quoted prices are never rescaled
        from_overlap = pl.col("before")
    new = bars.filter(is_new, pl.col("is_lead").ne_missing(True)).join(
        stored, on="symbol", how="left", maintain_order="left"
    )
    new = new.with_columns(adjustment=pl.coalesce(from_overlap, "before", 0.0 if futures else 1.0))
    return new.select(*BAR_SCHEMA, "before", pl.col("rescaled").fill_null(False))


def corrected(bars: pl.DataFrame, seen: pl.DataFrame, futures: bool) -> tuple[pl.DataFrame, bool]:
    """The newest stored session with the file's late and corrected bars in it, and whether there were any.

    A bar that has only been rescaled along with its history stays as it was seen.
    """
    is_newest = pl.col("timestamp") == seen["timestamp"][-1]
    stored = seen.filter(is_newest).with_columns(before="adjustment", rescaled=False)
    offered = as_seen(bars, seen.filter(~is_newest), futures).filter(is_newest)

    level = seen_level(futures)
    moved = (level - seen_level(futures, "_then")).abs() / (pl.col("close") if futures else level).abs()
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_then")) for name in AS_SEEN)
    changed = pl.when("rescaled").then(moved > ROUNDING_IF_RESCALED).otherwise(differs | (moved > ROUNDING))
    both = offered.join(stored, on="symbol", how="left", suffix="_then")
    replacing = both.filter(changed.fill_null(True)).select(stored.columns)
    session = pl.concat([stored.join(replacing, on="symbol", how="anti"), replacing]).sort("symbol")
    return session, not replacing.is_empty()


def late_exits(bars: pl.DataFrame, seen: pl.DataFrame) -> list[tuple[str, float, int]]:
    """Delisting returns that were stated after their bar was taken in: the symbol, the return, and since what day."""
    if "delisting_return" not in bars.columns:
        return []
    last = seen.unique("symbol", keep="last").select("timestamp", "symbol")
    delay = pl.coalesce(pl.col("^delisting_delay$"), 0).cast(pl.Int64)
    stated = bars.drop_nulls("delisting_return").join(last, on=last.columns)
    return stated.select("symbol", "delisting_return", pl.col("timestamp").cast(pl.Int64) + delay).rows()


def continued_panel(new: pl.DataFrame, seen: pl.DataFrame, futures: bool, name: str) -> Panel:
    """`new` as canonical bars. The stored bars come first, to show which contracts rolled."""
    if not futures:
        return Panel(new.with_columns(adj_close=seen_level(futures)), name)
    both = pl.concat([seen, new], how="diagonal").with_columns(backadj_close=seen_level(futures))
    return Panel(as_futures(both).slice(seen.height), name)


def seen_level(futures: bool, suffix: str = "") -> pl.Expr:
    """The price that earns returns, on the scale of the first bars that were seen."""
    earning, adjustment = pl.col("earning" + suffix), pl.col("adjustment" + suffix)
    return earning + adjustment if futures else earning * adjustment
