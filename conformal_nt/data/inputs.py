"""Everything that a run reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from conformal_nt.data.levels import read_levels
from conformal_nt.data.panel import Panel, as_futures
from conformal_nt.data.parsing.source import Loaded, Source, fingerprint
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.rates import after_past_rates, read_rates
from conformal_nt.data.side_tables import read_contracts, read_features, read_groups, read_instruments, read_series
from conformal_nt.data.universe import read_universe
from conformal_nt.data.user_tables import Series, UserTables
from conformal_nt.errors import InputError, option
from conformal_nt.market.jumps import Answers
from conformal_nt.settings.run import Settings, as_rate

HIGHEST_RATE = 0.5


@dataclass
class Inputs:
    settings: Settings
    panel: Panel | None = None
    tables: UserTables = field(default_factory=UserTables)
    groups: dict[str, str] | None = None
    multipliers: dict[str, float] | None = None
    terms: dict[str, dict[str, Any]] = field(default_factory=dict)
    benchmark: Loaded | None = None
    """The levels of `--benchmark`, if it is a file."""
    rate: Callable[[int], float] = lambda day: 0.0
    answers: Answers = field(default_factory=dict)
    repairs: dict[str, int] = field(default_factory=dict)
    repaired_bars: list[pl.DataFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def futures(self) -> bool:
        return bool(self.multipliers or (self.panel and self.panel.futures))

    def take(self, role: str, loaded: Loaded) -> pl.DataFrame:
        """Keep what a reader had to say."""
        self.repairs |= {f"{role}.{repair}": count for repair, count in loaded.repairs.items()}
        self.notes += loaded.notes
        if role == "bars":
            self.repaired_bars += loaded.rows
        return loaded.frame


def panel_of(bars: pl.DataFrame, name: str, has_contracts: bool) -> Panel:
    return Panel(as_futures(bars) if has_contracts or "backadj_close" in bars.columns else bars, name)


def read_tables(inputs: Inputs, past_rates: Sequence[tuple[int, float]] = ()) -> dict[str, Loaded]:
    """Read the tables by symbol into `inputs`, and give the dated ones by option."""
    settings = inputs.settings

    def by_symbol[T](role: str, read: Callable[[Source, Settings, Loaded], T]) -> T | None:
        if role not in settings.tables:
            return None
        log = Loaded.of(settings.tables[role])
        table = read(settings.tables[role], settings, log)
        inputs.take(role, log)
        return table

    inputs.groups, inputs.multipliers = by_symbol("groups", read_groups), by_symbol("contracts", read_contracts)
    inputs.terms = by_symbol("instruments", read_instruments) or {}
    readers = {
        "predictions": read_predictions,
        "features": read_features,
        "regime": read_series,
        "universe": read_universe,
    }
    dated = {role: read(settings.tables[role], settings) for role, read in readers.items() if role in settings.tables}
    return dated | read_risk_free(inputs, past_rates)


def read_benchmark(inputs: Inputs) -> None:
    if "benchmark" in inputs.settings.tables:
        inputs.benchmark = read_levels(inputs.settings.benchmark, inputs.settings, inputs.answers)
        inputs.notes += [note for note in inputs.benchmark.notes if note not in inputs.notes]


def read_risk_free(inputs: Inputs, past_rates: Sequence[tuple[int, float]]) -> dict[str, Loaded]:
    """Set `inputs.rate`. A series is also given back, and the settings then hold the unit that it was read in."""
    settings = inputs.settings
    if "risk_free" in settings.tables:
        loaded, unit = read_rates(settings.risk_free, settings, settings.risk_free_unit)
        loaded = replace(loaded, frame=after_past_rates(loaded.frame, past_rates))
        inputs.rate, inputs.settings = Series(loaded.frame, 0.0), settings.replace(risk_free_unit=unit)
        return {"risk_free": loaded}
    rate = as_rate(settings.risk_free) or 0.0
    if not abs(rate) <= HIGHEST_RATE:
        raise InputError(
            f"{option('risk_free')}: a yearly rate is a fraction such as 0.04, or 4%; the value is {settings.risk_free}"
        )
    inputs.rate = lambda day: rate
    return {}


def use_tables(inputs: Inputs, dated: Mapping[str, Loaded], *, outcomes_from_predictions: bool = False) -> None:
    frames = {role: inputs.take(role, loaded) for role, loaded in dated.items()}
    inputs.tables = UserTables(
        frames.get("predictions"),
        frames.get("features"),
        frames.get("regime"),
        inputs.groups,
        outcomes_from_predictions,
        frames.get("universe"),
    )


def describe_sources(bars: Source | None, settings: Settings, **others: Source) -> dict[str, dict[str, str]]:
    """Each input's name and the hash of its content."""
    sources: dict[str, Any] = {"bars": bars} | others | settings.tables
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
        raise InputError(
            f"{inputs.panel.name} has a backadj_close column, so it holds futures: pass {option('contracts', 'FILE')}"
        )
