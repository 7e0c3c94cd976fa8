"""New bars on the scale of those that were seen before, however the vendor has since rescaled its history."""

import polars as pl

from conformal_nt.data.panel import as_futures, earning_column

PRICES = ("open", "high", "low", "close", "volume", "earning", "adjustment", "split", "dividend", "delisting_return")
BAR_SCHEMA = pl.Schema(
    {"timestamp": pl.Int32, "symbol": pl.String, "contract": pl.String} | dict.fromkeys(PRICES, pl.Float64)
)
OVERLAP = 5
ROUNDING, ROUNDING_IF_RESCALED = 1e-4, 5e-3
AS_SEEN = ("open", "high", "low", "close", "volume", "contract", "split", "dividend", "delisting_return")


def as_seen(bars: pl.DataFrame, recent: pl.DataFrame, futures: bool) -> pl.DataFrame:
    """The bars after those in `recent`, with the price that earns returns and the adjustment that continues it.

    The adjustment is a factor, or an offset for futures. It is what a symbol's last stored bar asks for, if the file
    still has that close. If not, it is the median that its last five ask for: a split moves them all, and a corrected
    bar is outvoted. `before` is the adjustment until now, and `rescaled` says that the last stored close has changed.
    """
    earning = earning_column(bars)
    if recent.height:
        bars = bars.filter(pl.col("timestamp") >= recent["timestamp"][0])
    columns = {**BAR_SCHEMA, "return": pl.Float64()}
    absent = {name: pl.lit(None, kind) for name, kind in columns.items() if name not in bars.columns}
    bars = bars.with_columns(**absent).with_columns(earning=pl.col(earning)).drop("adjustment")

    then, now, adjustment = pl.col("earning"), pl.col("earning_now"), pl.col("adjustment")
    asked = adjustment + (then - now) if futures else adjustment * (then / now)
    stored = (
        recent.join(bars, on=["timestamp", "symbol"], how="left", suffix="_now", maintain_order="left")
        .group_by("symbol")
        .agg(
            before=adjustment.last(),
            rescaled=(pl.col("close") != pl.col("close_now")).last(),
            last_asks=asked.last(),
            most_ask=asked.drop_nulls().tail(OVERLAP).quantile(0.5, "nearest"),
            last_level=(then * adjustment).last(),
            last_close=pl.col("close").last(),
        )
    )
    new = bars.filter(pl.col("timestamp") > recent["timestamp"][-1]) if recent.height else bars
    from_overlap = pl.when(~pl.col("rescaled")).then("last_asks").otherwise("most_ask")
    if futures:  # their quoted prices are never rescaled
        chosen = pl.coalesce(from_overlap if earning == "backadj_close" else "before", "before", 0.0)
    else:
        # With no overlap, a file's adjusted close may start afresh at its first close.
        level, first = pl.col("last_level"), then.first().over("symbol")
        by_return = level * (1 + pl.col("return").first().over("symbol")) / first
        afresh = pl.when(first == pl.col("close").first().over("symbol")).then(level / pl.col("last_close"))
        chosen = pl.coalesce(from_overlap, by_return, afresh, "before", 1.0)
    new = new.join(stored, on="symbol", how="left", maintain_order="left").with_columns(adjustment=chosen)
    return new.select(*BAR_SCHEMA, "before", pl.col("rescaled").fill_null(False))


def corrected(bars: pl.DataFrame, recent: pl.DataFrame, futures: bool) -> tuple[pl.DataFrame, bool]:
    """The newest stored session with the file's late and corrected bars in it, and whether there were any.

    A bar that has only been rescaled along with its history stays as it was seen.
    """
    is_newest = pl.col("timestamp") == recent["timestamp"][-1]
    stored = recent.filter(is_newest).with_columns(before="adjustment", rescaled=False)
    offered = as_seen(bars, recent.filter(~is_newest), futures).filter(is_newest)

    def level(suffix: str) -> pl.Expr:
        earning, adjustment = pl.col("earning" + suffix), pl.col("adjustment" + suffix)
        return earning + adjustment if futures else earning * adjustment

    moved = (level("") - level("_then")).abs() / (pl.col("close") if futures else level("")).abs()
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_then")) for name in AS_SEEN)
    changed = pl.when("rescaled").then(moved > ROUNDING_IF_RESCALED).otherwise(differs | (moved > ROUNDING))
    both = offered.join(stored, on="symbol", how="left", suffix="_then")
    replacing = both.filter(changed.fill_null(True)).select(stored.columns)
    session = pl.concat([stored.join(replacing, on="symbol", how="anti"), replacing]).sort("symbol")
    return session, not replacing.is_empty()


def on_account_scale(new: pl.DataFrame, recent: pl.DataFrame, futures: bool) -> pl.DataFrame:
    """`new` as canonical bars. The stored bars come first, to show which contracts rolled."""
    earning, adjustment = pl.col("earning"), pl.col("adjustment")
    if not futures:
        return new.with_columns(adj_close=earning * adjustment)
    both = pl.concat([recent, new], how="diagonal").with_columns(backadj_close=earning + adjustment)
    return as_futures(both).slice(recent.height)
