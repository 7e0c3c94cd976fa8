"""Who was in the universe on each date, as spells."""

import datetime
from dataclasses import replace

import numpy as np
import polars as pl

from conformal_nt.arrays import Bools
from conformal_nt.data.parsing.columns import match_columns
from conformal_nt.data.parsing.keyed import read_rows, renamed, with_symbol
from conformal_nt.data.parsing.source import Loaded, Source, name_of
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

ALWAYS, FOR_EVER = datetime.date(1, 1, 1), datetime.date(9999, 12, 31)


def read_universe(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `symbol, start, end`, both dates included, or `timestamp, symbol`, where a list holds until the next.

    Either way the frame has spells. An empty `start` or `end` is open.
    """
    log, has_ends = Loaded(pl.DataFrame(), name_of(source)), False

    def pick(table: Table, date: str) -> Table:
        nonlocal has_ends
        columns = match_columns(table.name, table.names, ["symbol", "start", "end"], options)
        if "start" not in columns:
            return with_symbol(table, date, match_columns(table.name, table.names, ["member"], options), options, log)
        if columns.keys() != {"symbol", "start", "end"}:
            raise InputError(f"{table.name}: spells need the columns symbol, start and end; leave an open end empty")
        has_ends = True
        # Both columns are read as one, so that either can settle how the dates are written.
        parts = [
            renamed(table, columns[side], {"symbol": columns["symbol"]}, options).frame for side in ("start", "end")
        ]
        sides = [
            part.with_columns(side=float(side), spell=pl.col(LINE).cast(pl.Float64)) for side, part in enumerate(parts)
        ]
        dates = pl.concat(sides, how="vertical_relaxed")
        if dates.schema["timestamp"] == pl.String:
            dates = dates.with_columns(pl.col("timestamp").str.strip_chars().replace("", None))
        return table.holding(dates.drop_nulls("timestamp"))

    table = read_rows(source, options, log, pick)
    frame, day = table.frame, pl.col("timestamp")
    if has_ends:
        frame = frame.group_by("symbol", "spell", maintain_order=True).agg(
            start=day.filter(pl.col("side") == 0).first().fill_null(ALWAYS),
            end=day.filter(pl.col("side") == 1).first().fill_null(FOR_EVER),
        )
        for symbol, start, end in frame.filter(pl.col("end") < pl.col("start")).select("symbol", "start", "end").rows():
            raise InputError(f"{log.name}: the spell of {symbol} ends on {end}, before its start on {start}")
    else:
        lists = frame.select(day.unique().sort()).with_columns(
            end=day.shift(-1).dt.offset_by("-1d").fill_null(FOR_EVER)
        )
        frame = frame.filter(pl.col("member") > 0) if "member" in frame.columns else frame
        frame = frame.join(lists, on="timestamp").rename({"timestamp": "start"})
    return replace(log, frame=frame.select("symbol", "start", "end").sort("start", "symbol"))


class Membership:
    """Spells, served as a cross-section for each day in turn."""

    def __init__(self, spells: pl.DataFrame) -> None:
        self.names: list[str] = spells["symbol"].unique().sort().to_list()
        codes = spells["symbol"].cast(pl.Enum(self.names)).to_physical().to_numpy()
        starts, ends = (spells[side].to_physical().to_numpy() for side in ("start", "end"))
        days = np.concatenate((starts, ends + 1))
        order = days.argsort(kind="stable")
        self.days, self.codes = days[order], np.tile(codes, 2)[order]
        self.steps = np.repeat([1, -1], len(codes))[order]
        self._spells = np.zeros(len(self.names) + 1, np.int64)  # each name's open ones; the last is for unnamed symbols
        self._done = 0
        self._code_of_slot = np.zeros(0, np.int64)

    def on(self, day: int, symbols: list[str]) -> Bools:
        if len(symbols) != len(self._code_of_slot):
            code = {name: number for number, name in enumerate(self.names)}
            self._code_of_slot = np.array([code.get(symbol, -1) for symbol in symbols], np.int64)
        due = int(self.days.searchsorted(day, "right"))
        if due < self._done:  # a second pass over the dates
            self._spells[:], self._done = 0, 0
        np.add.at(self._spells, self.codes[self._done : due], self.steps[self._done : due])
        self._done = due
        members: Bools = self._spells.take(self._code_of_slot) > 0
        return members
