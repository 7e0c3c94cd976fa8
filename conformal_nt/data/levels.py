"""A benchmark from a file: one symbol's bars, or an index's levels."""

from pathlib import Path

import numpy as np
import polars as pl

from conformal_nt.data.bars import read_bars
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.columns import match_columns
from conformal_nt.data.parsing.opening import open_tables
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.survey import BENCHMARK, answers_in_hindsight, described, require_settled
from conformal_nt.errors import InputError, option
from conformal_nt.market.jumps import Answers, Jump, JumpJudge, concluded, in_doubt
from conformal_nt.market.market import Market
from conformal_nt.settings.run import Settings


def read_levels(source: Source, settings: Settings, answers: Answers) -> Loaded:
    """`timestamp` and `value`: the growth of 1, with any dividends in the file, repaired as all bars are."""
    loaded = read_bars(_with_a_symbol(source, settings), settings.replace(wide=True, calendar=None))
    if (count := loaded.frame["symbol"].n_unique()) > 1:
        raise InputError(
            f"{option('benchmark')}: {loaded.name} has {count} symbols or columns of numbers, and must have one"
        )
    panel, returns, jumps = Panel(loaded.frame.with_columns(symbol=pl.lit(BENCHMARK)), loaded.name), [], list[Jump]()
    market = Market(JumpJudge(settings.jump_policy, {**answers, **answers_in_hindsight(panel, settings)}))
    for bars in panel:
        session = market.advance(bars)
        assert session
        assert session.returns is not None
        returns.append(session.returns[-1])
        jumps += session.events.jumps
    require_settled(in_doubt(jumps), loaded.name, futures=False)
    left_out = ", ".join(described(jump) for jump in concluded(jumps) if jump.is_rescaled or jump.is_unclear)
    notes = [f"The benchmark leaves out jumps that may be splits or bad prices: {left_out}."] if left_out else []
    levels = loaded.frame.select("timestamp", value=pl.Series(np.nancumprod(1 + np.array(returns))))
    return Loaded(levels, Path(source).stem if isinstance(source, str | Path) else "series", notes=notes)


def _with_a_symbol(source: Source, settings: Settings) -> Source:
    """A file's name stands in for its symbol, but a frame of one symbol's bars has none."""
    if isinstance(source, str | Path):
        return source
    table = open_tables(source, settings, Loaded.of(source))[0]
    columns = match_columns(table.name, table.names, ["symbol", "close", "adj_close"], settings)
    return source if "symbol" in columns or not columns else table.frame.select(*table.names, symbol=pl.lit("series"))
