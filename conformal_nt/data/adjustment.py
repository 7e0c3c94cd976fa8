"""Adjusted closes: derived from splits and dividends, and carried over holes. No later row changes an earlier one."""

import math

import polars as pl

from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import Table

# `applied_split` is yfinance's Stock Splits, which sits beside prices that already allow for splits and dividends.
ACTIONS = ("split", "applied_split", "dividend")
_VISIBLE_SPLIT = math.log(1.24)  # a smaller one cannot be told from an ordinary day's move


def split_ratios(frame: pl.DataFrame) -> pl.DataFrame:
    """Spell 2:1, 2/1 and 2-for-1 as a plain number."""
    if frame.schema.get("split") != pl.String:
        return frame
    parts = pl.col("split").str.extract_groups(r"^\s*([\d.]+)\s*(?::|/|[- ]for[- ])\s*([\d.]+)\s*$").struct
    new, old = (parts[at].cast(pl.Float64, strict=False) for at in (0, 1))
    return frame.with_columns(split=pl.coalesce((new / old).cast(pl.String).str.strip_suffix(".0"), "split"))


def with_actions_on_bars(table: Table) -> Table:
    """Refuse negative actions, and move those of a row with no close to the symbol's next bar."""
    frame = table.frame
    actions = [name for name in ACTIONS if name in table.names]
    if not actions or ("adj_close" in table.names and frame["adj_close"].count() >= frame["close"].count()):
        return table.holding(frame.drop(actions))
    for name in actions:
        table.refuse(pl.col(name) < 0, name, "a split or a dividend cannot be negative")
    frame = frame.with_columns(pl.col(name).fill_null(0).replace(0, 1) for name in actions if name == "split")
    if frame["close"].has_nulls():
        frame = frame.sort("timestamp", maintain_order=True)
        bar = pl.col("close").is_not_null().cum_sum(reverse=True).over("symbol")
        merged = {"split": pl.col("split").product(), "dividend": pl.col("dividend").sum()}
        frame = frame.with_columns(bar=bar).with_columns(
            merged[name].over("symbol", "bar") for name in actions if name in merged
        )
    return table.holding(frame.drop("bar", strict=False))


def with_adjusted_closes(table: Table, log: Loaded, *, signed: bool) -> Table:
    """Leave `adj_close` and `backadj_close` either complete or absent."""
    empty = [name for name in ("adj_close", "backadj_close") if name in table.names and not table.frame[name].count()]
    table = table.holding(table.frame.drop(empty))
    if any(name in table.names for name in ACTIONS):
        table = table.holding(_from_actions(table.frame, log).drop(ACTIONS, strict=False))
    close = pl.col("close")
    if "adj_close" in table.names:
        if not signed:
            table.refuse(pl.col("adj_close") <= 0, "adj_close", "the adjusted close of a stock must be positive")
        ratio = (pl.col("adj_close") / close.replace(0, None)).forward_fill().over("symbol").fill_null(1)
        table = _filled(table, "adj_close", close * ratio, log)
    if "backadj_close" in table.names:
        offset = (pl.col("backadj_close") - close).forward_fill().over("symbol").fill_null(0)
        table = _filled(table, "backadj_close", close + offset, log)
    return table


def _filled(table: Table, name: str, carried: pl.Expr, log: Loaded) -> Table:
    missing = table.frame[name].null_count()
    if not missing:
        return table
    column = pl.col(name)
    table.refuse(
        (column.forward_fill().is_null() & (column.count() > 0)).over("symbol"),
        name,
        f"a symbol that has a {name} needs one on its first bar, or its return would jump where the column starts",
        "Fill in those rows or remove them.",
    )
    log.count(f"missing_{name}_filled", missing)
    return table.holding(table.frame.with_columns(column.fill_null(carried)))


def _from_actions(frame: pl.DataFrame, log: Loaded) -> pl.DataFrame:
    def given(name: str) -> pl.Expr:
        return pl.col(name) if name in frame.columns else pl.lit(None, pl.Float64)

    close = pl.col("close")
    applied = given("applied_split").is_not_null()
    split = pl.coalesce(given("split"), given("applied_split"), 1.0).replace(0, 1)
    # The bar itself shows whether the price is as quoted (1), already adjusted (0), or the ratio is old for new (-1).
    seen = ((close.shift().over("symbol") / close).log() / split.log()).round().clip(-1, 1)
    power = pl.when(split.log().abs() > _VISIBLE_SPLIT).then(seen).when(applied).then(0).otherwise(1)
    wanted = given("adj_close").is_null().all().over("symbol") if "adj_close" in frame.columns else pl.lit(True)
    later = wanted & (close > 0) & (close.shift().over("symbol") > 0)
    steps = frame.select(
        "symbol",
        wanted=wanted,
        stated=later & (split != 1),
        split=pl.when(later).then(split.pow(power)).otherwise(1.0),
        payout=pl.when(later & ~applied).then(given("dividend") / close).fill_null(0),
    )
    splits, dividends = (steps["split"] != 1).sum(), (steps["payout"] > 0).sum()
    log.count("splits_applied", splits)
    log.count("splits_already_in_prices", int(steps["stated"].sum()) - int(splits))
    log.count("dividends_applied", dividends)
    if "applied_split" in frame.columns:
        log.note("Beside a Stock Splits column and no adjusted close, prices are taken to include dividends already.")
    if not splits and not dividends:
        return frame
    log.note("The adjusted close is derived from splits and dividends, forward from each symbol's first bar.")
    growth = (pl.col("split") * (1 + pl.col("payout"))).cum_prod().over("symbol")
    factor = steps.select(pl.when("wanted").then(growth)).to_series()
    return frame.with_columns(adj_close=pl.coalesce(given("adj_close"), close * factor))
