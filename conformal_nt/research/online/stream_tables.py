"""What a `PanelCalibrator` remembers of the tables that it has been given, and how it serves them to the pipeline."""

import io
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.arrays import Floats
from conformal_nt.data.continuing import NO_BARS, OVERLAP, as_seen, continued_panel
from conformal_nt.data.guards import typical_size
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded, UnpricedAction
from conformal_nt.data.user_tables import UserTables
from conformal_nt.forecast.forecaster import UserRows
from conformal_nt.state import Stateful


class StreamTables(Stateful):
    """Each call brings only new rows, so this keeps what later rows need: the last bars, and labels not yet due."""

    saved = (
        "has_bars",
        "futures",
        "has_quantiles",
        "has_regime",
        "labels",
        "labelled",
        "fold",
        "regime",
        "label_size",
        "were_late",
        "unpriced",
    )

    def __init__(self) -> None:
        self.has_bars = self.futures = self.has_quantiles = self.has_regime = False
        self.were_late = False  # whether the bars were stamped a day late
        self.unpriced: list[UnpricedAction] = []
        self.tables = UserTables()
        self.recent = NO_BARS
        self.labels: dict[int, dict[str, float]] = {}
        self.labelled: tuple[int, int] | None = None  # the first and last days that have the user's own labels
        self.fold, self.regime = 0, float("nan")
        self.label_size = 0.0  # what is typical of the last labels that were given

    def continuing(self, bars: Loaded) -> tuple[Panel, pl.DataFrame]:
        """The bars that are new, on the scale of those before them; and what `recent` will be once they are in."""
        new = as_seen(bars.frame, self.recent, self.futures)
        both = pl.concat([self.recent, new.select(self.recent.columns).cast(self.recent.schema)])
        first_kept = both["timestamp"].unique(maintain_order=True).tail(OVERLAP)[0]
        is_kept = (pl.col("timestamp") >= first_kept) | pl.col("symbol").is_last_distinct()
        return continued_panel(new, self.recent, self.futures, bars.name), both.filter(is_kept)

    def add_labels(self, labels: pl.DataFrame, first_open: int) -> None:
        """Those before `first_open` have been used already."""
        rows = labels.filter(pl.col("timestamp").to_physical() >= first_open).drop_nulls("actual")
        self.label_size = typical_size(rows["actual"].to_numpy()) or self.label_size
        for day, symbols, values in rows.group_by(pl.col("timestamp").to_physical()).agg("symbol", "actual").rows():
            self.labels.setdefault(day, {}).update(zip(symbols, values, strict=True))
            first, last = self.labelled or (day, day)
            self.labelled = min(first, day), max(last, day)

    def today(self, day: int, symbols: list[str]) -> UserRows:
        rows = self.tables.today(day, symbols)
        if self.tables.forecasts and day >= self.tables.forecasts.days[0]:
            self.fold = rows.fold or 0
        if rows.regime is not None and not np.isnan(rows.regime):
            self.regime = rows.regime
        if rows.prediction is None:
            nothing = np.full((3, len(symbols)), np.nan)
            rows = rows._replace(prediction=nothing[0], quantiles=nothing[1:] if self.has_quantiles else None)
        return rows._replace(fold=self.fold, regime=self.regime if self.has_regime else None)

    def outcomes(self, day: int, symbols: list[str], from_bars: Floats | None) -> Floats:
        own = self.own_labels(day, symbols)
        self.labels.pop(day, None)
        is_covered = self.labelled and self.labelled[0] <= day <= self.labelled[1]
        return own if is_covered or from_bars is None else from_bars

    def own_labels(self, day: int, symbols: list[str]) -> Floats:
        own = self.labels.get(day, {})
        return np.array([own.get(symbol, np.nan) for symbol in symbols])

    def get_state(self) -> dict[str, Any]:
        recent = io.BytesIO()
        self.recent.write_parquet(recent)
        kept = {"recent": np.frombuffer(recent.getvalue(), np.uint8), "group_names": self.tables.group_names}
        return super().get_state() | kept

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.recent = pl.read_parquet(state["recent"].tobytes())
        self.tables = UserTables(group_names=state["group_names"])
