"""The user's predictions, features, series and groups, handed out a day at a time."""

import datetime
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.data.panel import Rows
from conformal_nt.forecast.forecaster import UserRows


class BySlot(Rows):
    """Some columns of a table, as cross-sections."""

    def __init__(self, frame: pl.DataFrame, columns: list[str]) -> None:
        super().__init__(frame)
        self.values: Floats = np.array([frame[column].cast(pl.Float64).to_numpy() for column in columns])
        self._slots: Ints = np.zeros(0, np.int64)
        self._universe = -1

    def on(self, day: int, symbols: list[str]) -> Floats:
        """One row per column. `symbols` names each slot; a symbol that was listed twice is at its later one."""
        if len(symbols) != self._universe:
            slot = {symbol: slot for slot, symbol in enumerate(symbols)}
            self._slots, self._universe = (
                np.array([slot.get(name, -1) for name in self.symbols], np.int64),
                len(symbols),
            )
        section = np.full((len(self.values), len(symbols) + 1), np.nan)  # the spare takes those with no bar yet
        if rows := self.rows.get(day):
            section[:, self._slots.take(self.codes[rows])] = self.values[:, rows]
        return section[:, :-1]


class Series:
    """The last value known on each day."""

    def __init__(self, frame: pl.DataFrame, before: float) -> None:
        self.days: list[int] = frame["timestamp"].to_physical().to_list()
        self.values: list[float] = [before, *frame["value"].to_list()]

    def __call__(self, day: int) -> float:
        return self.values[bisect(self.days, day)]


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


@dataclass
class UserTables:
    predictions: pl.DataFrame | None = None
    features: pl.DataFrame | None = None
    regime: pl.DataFrame | None = None
    groups: dict[str, str] | None = None
    outcomes_from_predictions: bool = False
    universe: pl.DataFrame | None = None
    group_names: list[str | None] = field(default_factory=list)
    """A group's number is its place here. They are added as they first appear, so a later listing renumbers none."""

    def __post_init__(self) -> None:
        predictions, features = self.predictions, self.features
        columns = [] if predictions is None else predictions.columns
        self.has_quantiles = "q_lower" in columns and "q_upper" in columns
        self.forecasts = self._outcomes = self._features = None
        self._folds = Series(pl.DataFrame({"timestamp": [], "value": []}), 0)
        if predictions is not None:
            quantiles = ["q_lower", "q_upper"] if self.has_quantiles else []
            self.forecasts = BySlot(predictions, ["prediction", *quantiles])
            if self.outcomes_from_predictions and "actual" in columns:
                self._outcomes = BySlot(predictions, ["actual"])
            self._folds = Series(_folds(predictions), 0)
        if features is not None:
            self._features = BySlot(features, features.drop("timestamp", "symbol").columns)
        self._group_numbers: Ints = np.zeros(0, np.int64)
        self._membership = None if self.universe is None else Membership(self.universe)
        self.has_outcomes = self._outcomes is not None
        self._regime = None if self.regime is None else Series(self.regime, np.nan)

    def today(self, day: int, symbols: list[str]) -> UserRows:
        prediction = quantiles = fold = None
        if self.forecasts:
            section = self.forecasts.on(day, symbols)
            prediction, quantiles = section[0], section[1:] if self.has_quantiles else None
            fold = int(self._folds(day))
        features = self._features.on(day, symbols) if self._features else None
        regime = self._regime(day) if self._regime else None
        members = self._membership.on(day, symbols) if self._membership else None
        return UserRows(prediction, quantiles, fold, features, regime, self._groups(symbols), self.group_names, members)

    @property
    def last_forecast_day(self) -> int | None:
        """Where the user's predictions or features end."""
        source = self.forecasts or self._features
        return source.days[-1] if source else None

    def rows_on(self, date: datetime.date) -> dict[str, pl.DataFrame]:
        """What each dated table says of `date`, apart from outcomes."""
        return {
            role: table.filter(timestamp=date).drop("actual", strict=False) for role, table in self._dated().items()
        }

    def with_rows(self, date: datetime.date, rows: Mapping[str, list[dict[str, Any]]]) -> "UserTables":
        """These tables, with `rows` on `date` in place of any that they have for the same symbols."""
        changed: dict[str, Any] = {}
        for role, table in self._dated().items():
            if rows.get(role):
                keys = [key for key in ("timestamp", "symbol") if key in table.columns]
                kept = pl.DataFrame(rows[role], infer_schema_length=None).with_columns(timestamp=date)
                later = table.filter(pl.col("timestamp") >= date).join(kept, on=keys, how="anti")
                changed[role] = pl.concat([later, kept], how="diagonal_relaxed").sort(keys)
        return replace(self, **changed)

    def outcomes(self, day: int, symbols: list[str], from_bars: Floats | None) -> Floats:
        # The bars before the first prediction give labels too, which warm the calibrator up.
        if self._outcomes is None or (from_bars is not None and day < self._outcomes.days[0]):
            assert from_bars is not None
            return from_bars
        actual: Floats = self._outcomes.on(day, symbols)[0]
        return actual

    def _dated(self) -> dict[str, pl.DataFrame]:
        named = {"predictions": self.predictions, "features": self.features, "regime": self.regime}
        return {role: table for role, table in named.items() if table is not None}

    def _groups(self, symbols: list[str]) -> Ints | None:
        if self.groups is None:
            return None
        if len(symbols) != len(self._group_numbers):
            numbers = {name: number for number, name in enumerate(self.group_names)}
            self._group_numbers = np.array(
                [numbers.setdefault(self.groups.get(name), len(numbers)) for name in symbols]
            )
            self.group_names = list(numbers)
        return self._group_numbers


def _folds(predictions: pl.DataFrame) -> pl.DataFrame:
    """Each date's fold: the file's own, or else the calendar year. A date that two folds share is the later one's."""
    if "fold" not in predictions.columns:
        return predictions.select(pl.col("timestamp").unique().sort()).with_columns(value=pl.col("timestamp").dt.year())
    starts = predictions.drop_nulls("fold").group_by("fold").agg(pl.col("timestamp").min())
    return starts.sort("timestamp", "fold").select("timestamp", value="fold")
