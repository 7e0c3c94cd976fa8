"""What is in a set of bars, and what looks wrong with it."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from conformal_nt.data.bars import read_bars
from conformal_nt.data.panel import Rows
from conformal_nt.data.parsing.source import Source
from conformal_nt.days import date_of
from conformal_nt.pipeline.listings import DELISTED_AFTER, Listings
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

_FROZEN_BARS = 5
_SPLITS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100)
_SPLIT_TOLERANCE = 0.04


@dataclass(frozen=True)
class DataCheck:
    """`per_symbol` has `symbol, bars, first, last, gaps, longest_gap, delisted, suspected_splits, frozen_bars`."""

    name: str
    per_symbol: pl.DataFrame
    columns: list[str]
    rows: int
    symbols: int
    sessions: int
    first: date
    last: date
    gaps: int
    delisted: int
    stray_dates: list[date]
    splits: pl.DataFrame
    frozen: pl.DataFrame
    non_positive_closes: int
    repairs: dict[str, int]
    notes: list[str]


def check_bars(source: Source, options: ReadOptions = DEFAULT_READING) -> DataCheck:
    """Read the bars and describe them. A gap is a session with no bar between a symbol's first and last."""
    bars = read_bars(source, options, futures=None)
    frame = bars.frame
    stray = _stray_dates(frame)
    session = (pl.col("timestamp").is_first_distinct() & ~pl.col("timestamp").is_in(stray)).cum_sum()
    numbered = frame.select("timestamp", "symbol", session=session.cast(pl.Int64))
    sessions = numbered["session"][-1]
    missed = (pl.col("session").filter(~pl.col("timestamp").is_in(stray)).diff() - 1).fill_null(0)
    splits, frozen = suspected_splits(frame), frozen_quotes(frame)
    per_symbol = (
        numbered.group_by("symbol")
        .agg(
            bars=pl.len(),
            first=pl.col("timestamp").first(),
            last=pl.col("timestamp").last(),
            gaps=missed.sum(),
            longest_gap=missed.max(),
            delisted=sessions - pl.col("session").last() >= DELISTED_AFTER,
        )
        .join(splits.group_by("symbol").len("suspected_splits"), on="symbol", how="left")
        .join(frozen.group_by("symbol").agg(frozen_bars=pl.col("bars").sum()), on="symbol", how="left")
        .fill_null(0)
        .sort("symbol")
    )
    return DataCheck(
        name=bars.name,
        per_symbol=per_symbol,
        columns=frame.columns,
        rows=len(frame),
        symbols=len(per_symbol),
        sessions=sessions,
        first=frame["timestamp"][0],
        last=frame["timestamp"][-1],
        gaps=int(per_symbol["gaps"].sum()),
        delisted=int(per_symbol["delisted"].sum()),
        stray_dates=stray,
        splits=splits,
        frozen=frozen,
        non_positive_closes=int((frame["close"] <= 0).sum()),
        repairs=bars.repairs,
        notes=bars.notes,
    )


def suspected_splits(frame: pl.DataFrame) -> pl.DataFrame:
    """Canonical bars whose adjusted price jumps by a usual split's ratio: `timestamp, symbol, change, ratio`.

    `ratio` is new shares for each old one. A split happens overnight, so the open is compared where there is one.
    A real crash of the same size looks the same.
    """
    close = pl.col("adj_close" if "adj_close" in frame.columns else "close")
    opening = (pl.col("open") * close / pl.col("close")).fill_null(close) if "open" in frame.columns else close
    before = close.shift().over("symbol")
    bars = frame.clear() if "backadj_close" in frame.columns else frame
    jumps = bars.select("timestamp", "symbol", change=close / before - 1, fall=before / opening).filter(
        pl.col("fall").log().abs().fill_nan(0) > 0.3, (pl.col("change") + 1).log().abs().fill_nan(0) > 0.3
    )
    ratios = [1.5, *_SPLITS, *(1 / ratio for ratio in _SPLITS)]
    near = (pl.when((pl.col("fall") / ratio - 1).abs() < _SPLIT_TOLERANCE).then(float(ratio)) for ratio in ratios)
    return jumps.select("timestamp", "symbol", "change", ratio=pl.coalesce(near)).drop_nulls("ratio")


def frozen_quotes(frame: pl.DataFrame) -> pl.DataFrame:
    """Runs of five or more bars with one close: `symbol, first, last, bars, close`."""
    return (
        frame.select("timestamp", "symbol", "close", run=pl.col("close").rle_id().over("symbol"))
        .group_by("symbol", "run")
        .agg(first=pl.col("timestamp").min(), last=pl.col("timestamp").max(), bars=pl.len(), close=pl.first("close"))
        .filter(pl.col("bars") >= _FROZEN_BARS)
        .drop("run")
        .sort("symbol", "first")
    )


def _stray_dates(frame: pl.DataFrame) -> list[date]:
    """The dates that a run would not count as sessions."""
    rows, listings, stray = Rows(frame), Listings(), []
    for day in rows.days:
        symbols = rows.symbols_on(day)
        is_session = listings.is_session(day, len(symbols))
        listings.count_date(day, len(symbols))
        if is_session:
            listings.advance(listings.slots_of(symbols))
        else:
            stray.append(date_of(day))
    return stray
