"""Every check of new bars, predictions and series, whether they come all at once or a few days at a time."""

import datetime
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.data.bars import read_bars
from conformal_nt.data.guards import (
    check_bar_spacing,
    check_booked_labels,
    check_features,
    check_overlap,
    check_predictions,
    check_scale,
    check_span,
    matched,
    typical_size,
)
from conformal_nt.data.inputs import Inputs, panel_of, read_benchmark, read_tables, use_tables
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import require_exact_symbols
from conformal_nt.data.survey import answers_for
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, counted, option
from conformal_nt.forecast.history import DEPTH
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.settings.run import Settings

type Dated = Mapping[str, Loaded]
"""Tables that have dates, by the option that names each."""

CHECKED_HORIZONS, LEAST_CHECKED = 12, 126
KEYS = ["timestamp", "symbol"]


def load_inputs(bars: Source | None, settings: Settings, job: str = "compare") -> Inputs:
    """Read the bars and each table that `settings` names, and check them against each other.

    `calibrate` and `study` take outcomes from the predictions, and a study books them as returns.
    """
    inputs, is_futures = Inputs(settings), settings.contracts is not None
    if bars is not None:
        loaded = _until(read_bars(bars, settings, futures=is_futures), settings.end)
        inputs.panel = panel_of(inputs.take("bars", loaded), loaded.name, is_futures)
    dated = read_tables(inputs)
    dated |= {role: _until(dated[role], settings.end) for role in dated.keys() & {"predictions", "features"}}
    if inputs.panel and job == "paper":  # a live account's predictions may run ahead of its bars
        dated = rows_between(dated, None, inputs.panel.days[-1])
    dated = first_rows(inputs, dated)
    if job == "study" and "predictions" in dated:
        check_booked_labels(dated["predictions"], inputs.panel, settings.horizon)
    use_tables(inputs, dated, outcomes_from_predictions=job in ("calibrate", "study"))
    inputs.answers = answers_for(inputs.panel, settings)
    read_benchmark(inputs)
    return inputs


def first_rows(inputs: Inputs, dated: Dated) -> dict[str, Loaded]:
    """`dated`, without any predictions that are to be dropped, once it and `inputs.panel` are fit to start from."""
    settings, panel = inputs.settings, inputs.panel
    for name in ("min_traded_value", "impact", "max_volume_share"):
        if getattr(settings, name) and not (panel and "volume" in panel.columns):
            raise InputError(f"{option(name)} needs bars with a volume")
    if panel:
        check_bar_spacing(panel, settings.horizon, settings.is_given("horizon"))
        symbol_of_benchmark = None if "benchmark" in settings.tables else settings.benchmark
        if symbol_of_benchmark not in (None, *panel.symbols):
            raise InputError(
                f"{option('benchmark')}: {settings.benchmark!r} is neither a symbol of {panel.name} nor a table's "
                "file name"
            )
    elif "predictions" in dated and "actual" in dated["predictions"].frame.columns:
        check_overlap(dated["predictions"], settings.horizon)
    checked = _matched(inputs, dated, panel, ())
    if panel:
        require_some_symbols(inputs, dated, panel.symbols, panel.name)
    check_against_outcomes(checked, panel, settings)
    return checked


def later_rows(
    inputs: Inputs, fresh: Dated, new: Panel | None, pipeline: Pipeline, label_size: float = 0.0
) -> dict[str, Loaded]:
    """As `first_rows`, for the rows and bars that are `new` to `pipeline`. Without bars, give its labels' size."""
    known_symbols = pipeline.market.listings.slot
    checked = _matched(inputs, fresh, new, known_symbols)
    if new:
        _require_exact_symbols(inputs, fresh, {*new.symbols, *known_symbols}, new.name)
    if new and "features" in fresh:
        _require_a_symbol(fresh["features"], {*new.symbols, *known_symbols}, new.name)
    if "predictions" in checked:
        check_scale(checked["predictions"], label_size or _typical_label(pipeline), inputs.settings)
    return checked


def check_recent_months(inputs: Inputs, dated: Dated, bars: Loaded, new: Panel) -> None:
    """The checks that need outcomes, which `new` has yet to get, on the last months of the file that it came in."""
    frame = bars.frame.filter(pl.col("timestamp") <= date_of(new.days[-1]))
    if frame.height:
        sessions = len(new.days) + sessions_to_judge_by(inputs.settings.horizon)
        first = frame["timestamp"].unique(maintain_order=True).tail(sessions)[0]
        window = panel_of(frame.filter(pl.col("timestamp") >= first), bars.name, new.futures)
        check_against_outcomes(rows_between(dated, window.days[0], window.days[-1]), window, inputs.settings)


def sessions_to_judge_by(horizon: int) -> int:
    return max(CHECKED_HORIZONS * horizon, LEAST_CHECKED)


def rows_between(dated: Dated, first: int | None, last: int) -> dict[str, Loaded]:
    """`dated`, with the predictions and features of these days alone."""
    day = pl.col("timestamp").to_physical()
    is_within = day <= last if first is None else day.is_between(first, last)
    return {
        role: replace(loaded, frame=loaded.frame.filter(is_within)) if role in ("predictions", "features") else loaded
        for role, loaded in dated.items()
    }


def in_first_form(dated: Dated, has_quantiles: bool, features: Sequence[str] | None) -> dict[str, Loaded]:
    """Tables may grow, but must keep the columns that the models have learnt from. Features get their first order."""
    predictions, given = dated.get("predictions"), dated.get("features")
    if predictions and ("q_lower" in predictions.frame.columns) != has_quantiles:
        raise InputError(f"{predictions.name}: q_lower and q_upper must be there, or not, as they were at first")
    if not (given and features):
        return dict(dated)
    if missing := [name for name in features if name not in given.frame.columns]:
        raise InputError(f"{given.name}: the model needs the feature(s) {', '.join(missing)}")
    if added := given.frame.drop(*KEYS, *features).columns:
        given.note(f"These features came after the model's first, and are not used: {', '.join(added)}.")
    return {**dated, "features": replace(given, frame=given.frame.select(*KEYS, *features))}


def require_some_symbols(inputs: Inputs, dated: Dated, symbols: Collection[str], source: str) -> None:
    """A table that names none of the `symbols` of `source` is of another market, or spells them otherwise."""
    _require_exact_symbols(inputs, dated, symbols, source)
    for role in ("predictions", "features", "universe"):
        if role in dated:
            _require_a_symbol(dated[role], symbols, source)
    if inputs.settings.instruments is not None and inputs.terms.keys().isdisjoint(symbols):
        raise InputError(f"{option('instruments')}: it gives terms for no symbol of {source}")
    if unused := sorted(inputs.terms.keys() - set(symbols)):
        inputs.notes.append(
            f"The instruments have {counted(len(unused), 'symbol')} with no bars, whose terms are not used: "
            f"{', '.join(unused[:5])}{', ...' if len(unused) > 5 else ''}."
        )


def require_all(symbols: Iterable[str], source: str, listed: Mapping[str, Any] | None, name: str, what: str) -> None:
    if listed is not None and (missing := [symbol for symbol in symbols if symbol not in listed]):
        raise InputError(
            f"{option(name)}: {len(missing)} symbol(s) of {source} have no {what}: {', '.join(missing[:5])}"
        )


def _typical_label(pipeline: Pipeline) -> float:
    """From the last year's returns, as the newest predictions have no labels yet; 0 without any."""
    if not (history := pipeline.history):
        return 0.0
    return float(typical_size(history.returns(np.arange(len(history.last_move)), DEPTH)) * pipeline.horizon**0.5)


def _matched(inputs: Inputs, dated: Dated, panel: Panel | None, known_symbols: Collection[str]) -> dict[str, Loaded]:
    checked = dict(dated)
    if panel:
        if "predictions" in dated:
            checked["predictions"] = matched(dated["predictions"], panel, inputs.settings.drop_unmatched, known_symbols)
        require_all(panel.symbols, panel.name, inputs.groups, "groups", "group")
        require_all(panel.symbols, panel.name, inputs.multipliers, "contracts", "multiplier")
    return checked


def check_against_outcomes(dated: Dated, panel: Panel | None, settings: Settings) -> None:
    for role, loaded in dated.items():
        if role == "predictions":
            check_predictions(loaded, panel, settings)
        elif panel and role == "features":
            check_features(loaded, panel, settings.horizon)
        elif panel and role in ("regime", "risk_free"):
            check_span(loaded, panel)


def _require_exact_symbols(inputs: Inputs, dated: Dated, symbols: Collection[str], source: str) -> None:
    require_exact_symbols(option("instruments"), inputs.terms, symbols, source)
    if universe := dated.get("universe"):
        require_exact_symbols(universe.name, universe.frame["symbol"].unique(), symbols, source)


def _require_a_symbol(table: Loaded, symbols: Collection[str], source: str) -> None:
    named = table.frame["symbol"]
    if len(named) and not named.is_in(list(symbols)).any():
        raise InputError(f"{table.name}: none of its symbols has bars in {source}; one is {named[0]}")


def _until(loaded: Loaded, end: datetime.date | None) -> Loaded:
    if end is None:
        return loaded
    if (frame := loaded.frame.filter(pl.col("timestamp") <= end)).is_empty():
        raise InputError(f"{loaded.name} starts on {loaded.frame['timestamp'][0]}, after {option('end', str(end))}")
    return replace(loaded, frame=frame, rows=[rows.filter(pl.col("timestamp") <= end) for rows in loaded.rows])
