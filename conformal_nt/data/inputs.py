"""Everything that a run reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from conformal_nt.data.bars import read_bars
from conformal_nt.data.guards import check_overlap, check_predictions, matched
from conformal_nt.data.panel import Panel, as_futures
from conformal_nt.data.parsing.source import Loaded, Source, fingerprint
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.survey import declared_jumps
from conformal_nt.data.tables import read_contracts, read_features, read_groups, read_instruments, read_series
from conformal_nt.data.user_tables import Series, UserTables
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.settings.paper import PaperSettings
from conformal_nt.settings.run import Settings, as_rate

SURELY_A_FRACTION, HIGHEST_RATE = 0.1, 0.5
STALE_SERIES_DAYS = 45


@dataclass
class Inputs:
    settings: Settings
    panel: Panel | None = None
    tables: UserTables = field(default_factory=UserTables)
    multipliers: dict[str, float] | None = None
    terms: dict[str, dict[str, Any]] = field(default_factory=dict)
    rate: Callable[[int], float] = lambda day: 0.0
    repairs: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def take(self, role: str, loaded: Loaded) -> pl.DataFrame:
        """Keep what a reader had to say."""
        self.repairs |= {f"{role}.{repair}": count for repair, count in loaded.repairs.items()}
        self.notes += loaded.notes
        return loaded.frame


def load_inputs(bars: Source | None, settings: Settings, *, outcomes_from_predictions: bool = False) -> Inputs:
    """Read the bars and each table that `settings` names, and check them against each other."""
    inputs = Inputs(settings)
    if bars is not None:
        loaded = read_bars(bars, settings, futures=settings.contracts is not None)
        frame = inputs.take("bars", loaded)
        futures = settings.contracts is not None or "backadj_close" in frame.columns
        inputs.panel = Panel(as_futures(frame) if futures else frame, loaded.name)
    load_tables(inputs, outcomes_from_predictions=outcomes_from_predictions)
    inputs.tables.declared_jumps = declared_jumps(settings.jumps, inputs.panel or ())
    return inputs


def load_tables(inputs: Inputs, *, outcomes_from_predictions: bool = False) -> None:
    """Add all but the bars."""
    settings, panel = inputs.settings, inputs.panel
    predictions = features = regime = groups = None
    if settings.predictions is not None:
        loaded = read_predictions(settings.predictions, settings)
        if panel:
            if isinstance(settings, PaperSettings):  # a live account's predictions may run ahead of its bars
                loaded = replace(loaded, frame=loaded.frame.filter(pl.col("timestamp") <= date_of(panel.days[-1])))
            loaded = matched(loaded, panel, settings.drop_unmatched)
        elif outcomes_from_predictions and "actual" in loaded.frame.columns:
            check_overlap(loaded, settings.horizon)
        check_predictions(loaded, panel, settings)
        predictions = inputs.take("predictions", loaded)
    if settings.features is not None:
        loaded = read_features(settings.features, settings)
        if panel and not set(panel.symbols) & set(loaded.frame["symbol"].unique()):
            raise InputError(f"{loaded.name}: none of its symbols, such as {loaded.frame['symbol'][0]}, has bars")
        features = inputs.take("features", loaded)
    if settings.regime is not None:
        regime = _series(inputs, "regime")
    if settings.groups is not None:
        groups = read_groups(settings.groups, settings)
        require_all(panel, groups, "--groups", "group")
    if settings.contracts is not None:
        inputs.multipliers = read_contracts(settings.contracts, settings)
        require_all(panel, inputs.multipliers, "--contracts", "multiplier")
    if settings.instruments is not None:
        inputs.terms = read_instruments(settings.instruments, settings)
        if panel and inputs.terms.keys().isdisjoint(panel.symbols):
            raise InputError(f"--instruments: it gives terms for no symbol of {panel.name}")
    load_rate(inputs)
    inputs.tables = UserTables(predictions, features, regime, groups, outcomes_from_predictions)


def describe_sources(bars: Source | None, settings: Settings) -> dict[str, dict[str, str]]:
    """Each input's name and the hash of its content."""
    sources: dict[str, Any] = {"bars": bars} | settings.tables
    return {
        role: {
            "source": str(source) if isinstance(source, str | Path) else "a data frame",
            "sha256": fingerprint(source, settings if role == "predictions" else None),
        }
        for role, source in sources.items()
        if source is not None
    }


def require_contracts(inputs: Inputs) -> None:
    if inputs.panel and inputs.panel.futures and inputs.multipliers is None:
        raise InputError(f"{inputs.panel.name} has a backadj_close column, so it holds futures: pass --contracts FILE")


def require_all(panel: Panel | None, known: dict[str, Any], option: str, what: str) -> None:
    if panel and (missing := [symbol for symbol in panel.symbols if symbol not in known]):
        raise InputError(f"{option}: {len(missing)} symbol(s) of {panel.name} have no {what}: {', '.join(missing[:5])}")


def _series(inputs: Inputs, role: str) -> pl.DataFrame:
    loaded = read_series(getattr(inputs.settings, role), inputs.settings)
    frame = inputs.take(role, loaded).drop_nulls("value")
    if inputs.panel:
        first, last = frame["timestamp"][0], frame["timestamp"][-1]
        start, end = date_of(inputs.panel.days[0]), date_of(inputs.panel.days[-1])
        if first > end or (start - last).days > STALE_SERIES_DAYS:
            raise InputError(f"{loaded.name} runs from {first} to {last}, and the bars from {start} to {end}")
        if (end - last).days > STALE_SERIES_DAYS:
            inputs.notes.append(f"{loaded.name} ends on {last}; its last value stands from then on.")
    return frame


def load_rate(inputs: Inputs) -> None:
    given, unit = inputs.settings.risk_free, inputs.settings.risk_free_unit
    if given is None:
        return
    if (constant := as_rate(given)) is not None:
        if not abs(constant) <= HIGHEST_RATE:
            raise InputError(f"--risk-free: a yearly rate is a fraction such as 0.04, or 4%; the value is {given}")
        inputs.rate = lambda day: constant
        return
    frame = _series(inputs, "risk_free")
    highest = float(frame.select(pl.col("value").abs().max()).item())
    if unit is None and SURELY_A_FRACTION < highest <= HIGHEST_RATE:
        raise InputError(f"--risk-free: the highest rate is {highest}; pass --risk-free-unit fraction or percent")
    divisor = 100 if unit == "percent" or (unit is None and highest > HIGHEST_RATE) else 1
    inputs.notes.append(f"The highest risk-free rate was read as {highest / divisor:.2%} a year.")
    inputs.rate = Series(frame.with_columns(pl.col("value") / divisor), 0.0)
