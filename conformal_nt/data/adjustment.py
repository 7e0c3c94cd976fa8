"""Adjusted closes: derived from splits and dividends, and carried over holes. No later row changes an earlier one."""

import polars as pl

from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import Table
from conformal_nt.market.adjustments import VISIBLE_SPLIT, settle

# `applied_split` is yfinance's Stock Splits, which sits beside prices that already allow for splits and dividends.
ACTIONS = ("split", "applied_split", "dividend")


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
    if not actions:
        return table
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
    """Leave `adj_close` and `backadj_close` either complete or absent, and `split` and `dividend` null for none."""
    empty = [name for name in ("adj_close", "backadj_close") if name in table.names and not table.frame[name].count()]
    table = table.holding(table.frame.drop(empty))
    if any(name in table.names for name in ACTIONS):
        table = table.holding(_from_actions(_with_stated_actions(table.frame, log), log))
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
    log.record(
        f"missing_{name}_filled", table.frame.with_columns(filled=carried).filter(column.is_null()), None, "filled"
    )
    return table.holding(table.frame.with_columns(column.fill_null(carried)))


def _with_stated_actions(frame: pl.DataFrame, log: Loaded) -> pl.DataFrame:
    """Without those that the vendor's own convention has put into the prices, where a bar could not show it."""

    def given(name: str) -> pl.Expr:
        return pl.col(name) if name in frame.columns else pl.lit(None, pl.Float64)

    split = pl.coalesce(given("split"), given("applied_split")).replace([0, 1], None)
    factor = given("adj_close") / pl.col("close")
    step = factor / factor.shift().over("symbol") if "adj_close" in frame.columns else given("adj_close")
    from_yfinance = given("applied_split").is_not_null() & given("adj_close").is_null()
    is_small = pl.max_horizontal(split, 1 / split) < VISIBLE_SPLIT
    in_prices = is_small & (from_yfinance | (step.log().abs() < split.log().abs() / 2).fill_null(False))
    if frame.select(from_yfinance.any()).item():
        log.note("Beside a Stock Splits column and no adjusted close, prices are taken to include dividends already.")
    return frame.with_columns(
        split=pl.when(~in_prices).then(split), dividend=pl.when(~from_yfinance).then(given("dividend").replace(0, None))
    ).drop("applied_split", strict=False)


def _from_actions(frame: pl.DataFrame, log: Loaded) -> pl.DataFrame:
    """An adjusted close for each symbol that has none."""
    close, given = pl.col("close"), "adj_close" in frame.columns
    wanted = pl.col("adj_close").is_null().all().over("symbol") if given else pl.lit(True)
    opening = pl.when(pl.col("open") > 0).then("open").otherwise(close) if "open" in frame.columns else close
    events = (
        frame.with_row_index("row")
        .with_columns(previous=close.shift().over("symbol"), opening=opening)
        .filter(wanted, pl.col("previous") > 0, close > 0, pl.any_horizontal(pl.col("split", "dividend").is_not_null()))
        .select("row", "previous", "opening", "close", pl.col("split").fill_null(1), pl.col("dividend").fill_null(0))
    )
    corrections = []
    for _, previous, opened, closed, split, dividend in events.iter_rows():
        settled = settle(previous, opened, closed, 1.0, split, dividend)
        corrections.append(settled.correction)
        log.count("splits_applied" if settled.split != 1 else "splits_already_in_prices", split != 1)
        log.count("dividends_applied" if settled.dividend else "dividends_already_in_prices", dividend > 0)
    if all(correction == 1 for correction in corrections):
        return frame
    log.note("The adjusted close is derived from splits and dividends, forward from each symbol's first bar.")
    steps = pl.ones(frame.height, eager=True).scatter(events["row"], corrections)
    frame = frame.with_columns(step=steps)
    derived = pl.when(wanted).then(close * pl.col("step").cum_prod().over("symbol"))
    return frame.with_columns(adj_close=pl.coalesce("adj_close", derived) if given else derived).drop("step")
