"""What is in a set of bars, and what looks wrong with it."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Unpack

import polars as pl

from conformal_nt.data.bars import read_bars
from conformal_nt.data.convert import check_target, write_table
from conformal_nt.data.inputs import panel_of
from conformal_nt.data.parsing.source import Source
from conformal_nt.data.parsing.symbols import as_spreadsheet_text
from conformal_nt.data.survey import Survey, answers_for, repairs_table, survey
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.market.jumps import Answers, JumpJudge, in_doubt
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.market.market import Market
from conformal_nt.settings.keywords import ReadKeywords
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

_FROZEN_BARS = 5
STOPS, STOPS_IF_HELD = "stops a run", "stops a run if held"
VERDICTS = {"real": "real", "unsettled": "taken as real", "scale": "change of scale"}
JUMPS = pl.Schema(
    {"timestamp": pl.Date, "symbol": pl.String, "change": pl.Float64, "ratio": pl.Float64, "verdict": pl.String}
    | {"answer": pl.String}
)


@dataclass(frozen=True)
class DataCheck:
    """`per_symbol` has `symbol, bars, first, last, gaps, longest_gap, delisted, suspected_splits, frozen_bars`.

    `jumps` has every large move with a run's verdict on it, and `splits` those that it rescales or stops at.
    `repaired` is what a run writes to `repairs.parquet`, and `repairs` counts it.
    """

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
    jumps: pl.DataFrame
    splits: pl.DataFrame
    repaired: pl.DataFrame
    frozen: pl.DataFrame
    non_positive_closes: int
    repairs: dict[str, int]
    notes: list[str]

    def write_jumps(self, out: str | Path) -> None:
        """Write a CSV file for `--jumps`, with a `verdict` to fill in where a jump is in doubt or judged wrongly."""
        target = Path(out).expanduser()
        if target.suffix.lower() != ".csv":
            raise InputError(f"{out}: the jumps are written to a .csv file")
        check_target(target)
        change = (100 * pl.col("change")).round(1).cast(pl.String) + "%"
        rows = self.jumps.select("timestamp", "symbol", verdict="answer", change=change, found="verdict")
        write_table(rows.with_columns(as_spreadsheet_text(pl.col("symbol"))), target)


def check_bars(source: Source, options: ReadOptions = DEFAULT_READING, **reading: Unpack[ReadKeywords]) -> DataCheck:
    """Read the bars and describe them. A gap is a session with no bar between a symbol's first and last."""
    options = options.with_keywords(reading)
    bars = read_bars(source, options, futures=None)
    frame = bars.frame
    panel = panel_of(frame, bars.name, has_contracts=bool((frame["close"] <= 0).any()))
    answers = answers_for(panel, options)
    found = survey(Market(JumpJudge(options.jump_policy, answers)), panel)
    stray, jumps = [date_of(day) for day in found.stray_days], _jumps(found, answers)
    session = (pl.col("timestamp").is_first_distinct() & ~pl.col("timestamp").is_in(stray)).cum_sum()
    numbered = frame.select("timestamp", "symbol", session=session.cast(pl.Int64))
    sessions = numbered["session"][-1]
    missed = (pl.col("session").filter(~pl.col("timestamp").is_in(stray)).diff() - 1).fill_null(0)
    splits = jumps.filter(pl.col("verdict").is_in(["change of scale", STOPS, STOPS_IF_HELD]))
    frozen = frozen_quotes(frame)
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
        jumps=jumps,
        splits=splits,
        repaired=repairs_table(bars.rows, found.repairs),
        frozen=frozen,
        non_positive_closes=int((frame["close"] <= 0).sum()),
        repairs=bars.repairs | Counter(repair.repair for repair in found.repairs),
        notes=bars.notes,
    )


def _jumps(found: Survey, answers: Answers) -> pl.DataFrame:
    stops, rows = {(jump.day, jump.symbol) for jump in in_doubt(found.jumps)}, []
    for jump in found.jumps:
        key, ratio = (jump.day, jump.symbol), jump.ratio if jump.verdict == "scale" else None
        verdict = STOPS_IF_HELD if jump.is_unclear else VERDICTS.get(jump.verdict, "bad close")
        verdict = STOPS if key in stops else verdict
        rows.append((date_of(jump.day), jump.symbol, math.expm1(jump.move), ratio, verdict, answers.get(key)))
    return pl.DataFrame(rows, JUMPS, orient="row")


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
