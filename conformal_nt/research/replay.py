"""The pipeline over a panel, with no engine."""

from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.analysis.results import Results
from conformal_nt.assembly import make_calibrator, make_pipeline
from conformal_nt.conformal import PRESETS
from conformal_nt.data.panel import Panel
from conformal_nt.data.survey import require_settled
from conformal_nt.data.user_tables import UserTables
from conformal_nt.errors import InputError
from conformal_nt.pipeline.bars import Bars
from conformal_nt.pipeline.journal import Journal, Resolved
from conformal_nt.pipeline.jumps import suspects
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.plugins import plugin_name
from conformal_nt.progress import Progress, silent
from conformal_nt.settings.run import Settings

CURVE_LEVELS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.99)


def replay(
    settings: Settings, panel: Panel | None, tables: UserTables, progress: Progress = silent
) -> tuple[Pipeline, Journal]:
    """Sessions are the bars' dates or, without bars, the predictions'."""
    rows = panel or tables.forecasts
    assert rows
    if not panel and not tables.has_outcomes:
        raise InputError("the predictions have no `actual` column: add one, or pass --bars to take outcomes from")
    pipeline, journal = make_pipeline(settings, tables, has_bars=bool(panel)), Journal()
    dates = panel or (Bars(day, rows.symbols_on(day)) for day in rows.days)
    for bars in progress(dates, len(rows.days), "Calibrating"):
        if step := pipeline.step(bars):
            journal.add(step)
    if panel:
        require_settled(suspects(journal.jumps), panel.name, panel.futures)
    # The file already has the last sessions' outcomes, which no decision was allowed to see.
    if tables.has_outcomes:
        symbols = pipeline.market.listings.symbols
        journal.labels += [Resolved(day, tables.outcomes(day, symbols, None)) for day in pipeline.days]
    return pipeline, journal


def add_other_calibrations(results: Results, progress: Progress, curve: bool) -> None:
    """Calibrate the run's own forecasts again: with each of `--versus`, and at nine levels for the curve."""
    inputs = results.inputs
    settings, given = inputs.settings, inputs.tables
    main = plugin_name(settings.calibrator)
    runs = {main: (settings, results.pipeline, results.journal)}
    if rivals := [name for name in settings.versus if name != main]:
        forecasts = results.matrix.intervals()
        tables = UserTables(forecasts, given.features, given.regime, given.groups, outcomes_from_predictions=True)
        tables.declared_jumps = given.declared_jumps
        plain = settings.replace(predictions=forecasts, model="ridge", prediction_kind="return", sizers=())
        for name in rivals:
            rival = plain.replace(calibrator=name, score=None, pools=None, level=None, pool_window=None)
            runs[name] = (rival, *replay(rival, inputs.panel, tables, progress))
            results.rivals[name] = SessionMatrix(*runs[name][1:])
    for name, (own, pipeline, journal) in runs.items():
        if curve and own.calibrator in PRESETS:
            for level in progress(CURVE_LEVELS, len(CURVE_LEVELS), f"Calibration curve of {name}"):
                again = journal if level == own.coverage else _recalibrated(journal, own.replace(coverage=level))
                results.curve.append((name, level, *Coverage(SessionMatrix(pipeline, again), level).pooled()))


def _recalibrated(journal: Journal, settings: Settings) -> Journal:
    """The same forecasts, quantile forecasts included, through a fresh calibrator."""
    calibrator, labels, again = make_calibrator(settings), iter(journal.labels), Journal()
    again.labels = journal.labels
    for entry in journal.entries:
        intervals = calibrator.issue(entry.forecast)
        again.entries.append(entry._replace(lower=intervals.lower, upper=intervals.upper, targets=None))
        if calibrator.due:
            calibrator.resolve(next(labels)[1])
    return again
