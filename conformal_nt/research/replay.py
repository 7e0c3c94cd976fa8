"""The pipeline over a panel, with no engine."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from conformal_nt.analysis.cells import Cells
from conformal_nt.analysis.results import Results
from conformal_nt.assembly import make_instruments, make_pipeline
from conformal_nt.data.inputs import Inputs
from conformal_nt.data.survey import require_settled
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import in_doubt
from conformal_nt.market.listings import Listings
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Pipeline, Resolution
from conformal_nt.plugins import plugin_name
from conformal_nt.progress import Progress, silent


def replay(inputs: Inputs, progress: Progress = silent, *, each_date: bool = False) -> tuple[Pipeline, Journal]:
    """Sessions are the bars' dates or, without bars, the predictions'. With `each_date`, all of those rebalance."""
    settings = inputs.settings.replace(schedule=1) if each_date else inputs.settings
    panel, tables = inputs.panel, inputs.tables
    rows = panel or tables.forecasts
    assert rows
    if not panel and not tables.has_outcomes:
        raise InputError(
            f"the predictions have no `actual` column: add one, or pass {option('bars')} to take outcomes from"
        )
    pipeline = make_pipeline(replace(inputs, settings=settings), make_instruments(inputs), has_bars=bool(panel))
    journal = Journal()
    listings = pipeline.market.listings
    dates_in_window = within_window(rows, listings, inputs, inputs.settings.holding_sessions)
    for bars in progress(dates_in_window, len(rows.days), "Calibrating"):
        if step := pipeline.step(bars):
            journal.add(step)
    if panel:
        require_settled(in_doubt(journal.jumps), panel.name, panel.futures)
    # The file already has the last sessions' outcomes, which no decision was allowed to see. They end after --end.
    if tables.has_outcomes and inputs.settings.end is None:
        for day in pipeline.days:
            journal.add_labels(Resolution(day, tables.outcomes(day, listings.symbols, None), None), listings.by_name)
    return pipeline, journal


def within_window(dates: Iterable[Bars], listings: Listings, inputs: Inputs, holding: int) -> Iterator[Bars]:
    """`dates`, up to `holding` sessions after the user's last forecast. Take each in before asking for the next."""
    last_forecast = inputs.tables.last_forecast_day
    last_session = None
    for bars in dates:
        if last_session is None and last_forecast is not None and bars.day > last_forecast:
            last_session = listings.session + holding
        if last_session is not None and listings.session >= last_session:
            assert last_forecast is not None
            note = f"The forecasts end on {date_of(last_forecast)}, so the window ends one holding period later."
            inputs.notes += [note] if note not in inputs.notes else []
            return
        yield bars


def add_rivals(results: Results, progress: Progress) -> None:
    """Calibrate the run's own forecasts again, with each of `--versus`."""
    inputs, settings = results.inputs, results.settings
    rivals = [name for name in settings.versus if name != plugin_name(settings.calibrator)]
    if rivals and results.cells.issued.any():
        forecasts = results.cells.intervals().select(pl.exclude(r"^(lower|upper).*$"))
        tables = replace(inputs.tables, predictions=forecasts, outcomes_from_predictions=True)
        plain = settings.replace(predictions=forecasts, model="ridge", prediction_kind="return", sizers=(), levels=())
        plain = plain.replace(
            selection=settings.selection_in_force, score=None, pools=None, level=None, pool_window=None
        )
        for name in rivals:
            rival = replace(inputs, settings=plain.replace(calibrator=name), tables=tables, notes=[])
            results.rivals[name] = Cells(*replay(rival, progress))
