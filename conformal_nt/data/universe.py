"""Who was in the universe on each date, as spells."""

import datetime
from dataclasses import replace

import numpy as np
import polars as pl

from conformal_nt.arrays import Bools
from conformal_nt.data.parsing.columns import match_columns
from conformal_nt.data.parsing.dates import with_dates
from conformal_nt.data.parsing.keyed import read_rows, renamed, with_symbol
from conformal_nt.data.parsing.numerals import MISSING
from conformal_nt.data.parsing.opening import open_tables
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import with_labels
from conformal_nt.data.parsing.table import LINE, Table
from conformal_nt.data.side_tables import NO, YES
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

ALWAYS, FOR_EVER = datetime.date(1, 1, 1), datetime.date(9999, 12, 31)
SPELL = ("symbol", "start", "end")


def read_universe(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `symbol, start, end`, both dates included, or `timestamp, symbol`, where a list holds until the next.

    Either way the frame has spells. An empty `start` or `end` is open.
    """
    log = Loaded.of(source)
    tables = open_tables(source, options, log)
    if any(match_columns(table.name, table.names, ["start"], options) for table in tables):
        frame = pl.concat(_spells(table, options, log) for table in tables)
    else:
        log = Loaded.of(source)
        frame = _lists(source, options, log)
    return replace(log, frame=frame.select(SPELL).sort("start", "symbol"))


def _spells(table: Table, options: ReadOptions, log: Loaded) -> pl.DataFrame:
    columns = match_columns(table.name, table.names, SPELL, options)
    if len(columns) < len(SPELL):
        raise InputError(f"{table.name}: spells need the columns symbol, start and end; leave an open end empty")
    sides = []
    for side in ("start", "end"):
        frame = renamed(table, columns[side], {"symbol": columns["symbol"]}, options).frame
        text = frame["timestamp"].cast(pl.String).str.strip_chars().str.to_lowercase()
        is_open = text.is_null() | text.is_in([*MISSING, "nat"]) | text.str.contains(r"^9999\D|\D9999\b|^99991231")
        sides.append(frame.with_columns(side=pl.lit(side)).filter(~is_open))
    spells = with_labels(table.holding(table.frame.select(LINE, symbol=columns["symbol"])), "symbol").frame
    if not (dated := [side for side in sides if side.height]):
        return spells.with_columns(start=ALWAYS, end=FOR_EVER)
    # Both columns are read as one, so that either can settle how the dates are written.
    dates = with_dates(table.holding(pl.concat(dated, how="vertical_relaxed")), options, log, closing=False).frame
    for side, default in (("start", ALWAYS), ("end", FOR_EVER)):
        own = dates.filter(side=side).select(LINE, pl.col("timestamp").alias(side))
        spells = spells.join(own, LINE, "left", maintain_order="left").with_columns(pl.col(side).fill_null(default))
    if (backwards := spells.filter(pl.col("end") < pl.col("start"))).height:
        symbol, start, end = backwards.select(SPELL).row(0)
        raise InputError(f"{table.name}: the spell of {symbol} ends on {end}, before its start on {start}")
    return spells


def _lists(source: Source, options: ReadOptions, log: Loaded) -> pl.DataFrame:
    def pick(table: Table, date: str) -> Table:
        table = with_symbol(table, date, match_columns(table.name, table.names, ["member"], options), options, log)
        if table.frame.schema.get("member") != pl.String:
            return table
        word = pl.col("member").str.strip_chars().str.to_lowercase()
        return table.holding(table.frame.with_columns(word.replace(dict.fromkeys(YES, "1") | dict.fromkeys(NO, "0"))))

    frame, day = read_rows(source, options, log, pick).frame, pl.col("timestamp")
    lists = frame.select(day.unique().sort()).with_columns(end=day.shift(-1).dt.offset_by("-1d").fill_null(FOR_EVER))
    frame = frame.filter(pl.col("member") > 0) if "member" in frame.columns else frame
    return frame.join(lists, on="timestamp").rename({"timestamp": "start"})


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
