"""What a file of recent rows needs from the files before it. `seen` is as in `continuing`."""

import datetime
import math
from collections.abc import Sequence

import polars as pl

from conformal_nt.data.continuing import OVERLAP, seen_level
from conformal_nt.data.parsing.source import UnpricedAction
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.market.adjustments import VISIBLE_SPLIT

PLAIN_SPLIT = 1.4  # a move of this ratio is in doubt even if the vendor has never been seen to rescale
NO_ACTION = {"split": [0, 1], "applied_split": [0, 1], "dividend": [0], "return": [0]}


def with_unpriced_actions(bars: pl.DataFrame, seen: pl.DataFrame, actions: Sequence[UnpricedAction]) -> pl.DataFrame:
    """A file of recent rows, with those `actions` of earlier files that no bar before it has taken."""
    rows = []
    for day, symbol, stated in actions:
        is_own, date = pl.col("symbol") == symbol, date_of(day)
        own = bars.filter(is_own)["timestamp"]
        is_used = pl.col("timestamp").is_between(date, own.min() or datetime.date.max, closed="none")
        if (own > date).all() and seen.filter(is_own, is_used).is_empty():
            rows.append({"timestamp": date, "symbol": symbol} | stated)
    return pl.concat([pl.DataFrame(rows, infer_schema_length=None), bars], how="diagonal_relaxed") if rows else bars


def unpriced_actions(bars: pl.DataFrame) -> list[UnpricedAction]:
    """What rows with no close state, near a symbol's end. It belongs to the next bar, which a later file may bring."""
    stated = [name for name in NO_ACTION if name in bars.columns]
    if not (stated and bars["close"].has_nulls()):
        return []
    later_bars = pl.col("close").is_not_null().cum_sum(reverse=True).over("symbol", order_by="timestamp")
    rows = bars.filter(pl.col("close").is_null(), later_bars <= OVERLAP).select(
        pl.col("timestamp").to_physical(),
        "symbol",
        *(pl.col(name).cast(pl.Float64).replace(NO_ACTION[name], None) for name in stated),
    )
    return [
        (day, symbol, {name: value for name, value in zip(stated, values, strict=True) if value is not None})
        for day, symbol, *values in rows.filter(pl.any_horizontal(pl.col(stated).is_not_null())).rows()
    ]


def with_leads(bars: pl.DataFrame, seen: pl.DataFrame, name: str) -> pl.DataFrame:
    """A file of recent rows, led by the bar that came before each symbol's first, in the file's own terms.

    Every repair and return that looks one bar back is then what a file of all history would give. `is_lead` marks them.
    """
    bars, close, day = bars.with_columns(is_lead=False), pl.col("close"), pl.col("timestamp")
    last_seen = seen.group_by("symbol").agg(
        last_day=day.last(), last_close=close.last(), last_earning=pl.last("earning")
    )
    given = [column for column in ("adj_close", "backadj_close") if column in bars.columns]
    for column in (column for column in given if bars[column].has_nulls()):
        # A hole that has been filled once is no fault for having become the file's first row.
        first_known = day.filter(pl.col(column).is_not_null()).min().over("symbol")
        last_day = pl.col("symbol").replace_strict(last_seen["symbol"], last_seen["last_day"], default=None)
        bars = bars.remove(day < first_known, day < last_day)
    first_day = pl.coalesce(day.filter(close.is_not_null()).min(), day.min())
    starts = bars.group_by("symbol").agg(first_day=first_day).join(last_seen, on="symbol")
    before = seen.join(starts.filter(pl.col("first_day") >= pl.col("last_day")), on="symbol", maintain_order="left")
    leads = before.filter(day < pl.col("first_day"), close.is_not_null()).unique("symbol", keep="last")
    if leads.is_empty():
        return bars

    adjusted = [_on_the_files_scale(leads, bars, seen, column, name).alias(column) for column in given]
    contract = ["contract"] if "contract" in bars.columns else []
    leads = leads.select(day, "symbol", close, *contract, *adjusted, is_lead=True)
    return pl.concat([leads, bars], how="diagonal_relaxed")


def _on_the_files_scale(
    leads: pl.DataFrame, bars: pl.DataFrame, seen: pl.DataFrame, adjusted: str, name: str
) -> pl.Series:
    """Each lead's adjusted close: as it was seen, unless the vendor rescales every file to meet its closes.

    Such a file does not show how the adjustment stepped at its first bar. That step is the one that was seen, or that
    the bar states.
    """
    futures, close = adjusted == "backadj_close", pl.col("close")

    def scale(level: pl.Expr, quoted: pl.Expr = close) -> pl.Expr:
        return level - quoted if futures else level / quoted

    def stated(*names: str) -> pl.Expr:
        return pl.coalesce(*(column for column in names if column in bars.columns), pl.lit(None, pl.Float64)).first()

    def is_neutral(scale: pl.Expr) -> pl.Expr:
        return (scale - (0.0 if futures else 1.0)).abs() < 1e-9

    own = scale(pl.col(adjusted)).drop_nulls()
    priced = bars.filter(close.is_not_null()).sort("timestamp", maintain_order=True)
    file = priced.group_by("symbol").agg(
        is_anchored=is_neutral(own.first()) | is_neutral(own.last()),
        first_scale=own.first(),
        first_close=close.first(),
        starts_with_a_hole=pl.col(adjusted).first().is_null(),
        first_split=stated("split", "applied_split").replace(0, 1),
        first_dividend=stated("dividend"),
        first_return=stated("return"),
        first_contract=stated("contract").cast(pl.String),
    )
    seen_scale = scale(seen_level(futures))
    taken = seen.select("symbol", first_day="timestamp", taken_scale=seen_scale)
    leads = leads.join(file, on="symbol", how="left", maintain_order="left")
    leads = leads.join(taken, on=["symbol", "first_day"], how="left", maintain_order="left")

    last_scale, first_scale = scale(pl.col("last_earning"), pl.col("last_close")), pl.col("first_scale")
    is_unseen = pl.col("taken_scale").is_null()
    has_rescaled = not seen.select(is_neutral(pl.col("adjustment")).all()).item()
    if futures:
        is_rescaled = pl.col("is_anchored") & is_neutral(last_scale)
        may_hide_a_step = is_unseen & (pl.col("contract") != pl.col("first_contract")).fill_null(has_rescaled)
        rescaled = close + first_scale - (pl.col("taken_scale") - seen_scale).fill_null(0.0)
    else:
        # A factor under 1 that rises to 1 is the last dividend of a history that keeps its scale.
        is_rescaled = pl.col("is_anchored") & (last_scale > 1 - 1e-9)
        least_split = VISIBLE_SPLIT if has_rescaled else PLAIN_SPLIT
        # From one session to the next, a split that nothing states is a jump like any other, and is judged as one.
        dates = pl.concat([seen["timestamp"], bars["timestamp"]]).unique().sort()
        follows_a_gap = dates.search_sorted(leads["first_day"]) - dates.search_sorted(leads["timestamp"]) > 1
        may_have_split = (
            is_unseen & follows_a_gap & ((pl.col("first_close") / close).log().abs() > math.log(least_split))
        )
        states_nothing = NO_ACTION.keys().isdisjoint(bars.columns)
        may_hide_a_step = (pl.col("starts_with_a_hole") | may_have_split) & states_nothing
        rescaled = first_scale * pl.coalesce(
            close * seen_scale / pl.col("taken_scale"),
            pl.col("first_close") / (1 + pl.col("first_return")),
            close / pl.col("first_split").fill_null(1) - pl.col("first_dividend").fill_null(0),
        )
    if (hidden := leads.filter(is_rescaled & may_hide_a_step)).height:
        raise InputError(
            f"{name}: {hidden['symbol'][0]} may have {'rolled' if futures else 'split or paid a dividend'} since "
            f"{hidden['timestamp'][0]}, and a history that is adjusted afresh shows that only beside that bar: include "
            "it in the file"
        )
    follows_returns = first_scale.is_null() & pl.col("first_return").is_not_null()
    return leads.select(pl.when(is_rescaled).then(rescaled).when(~follows_returns).then("earning")).to_series()
