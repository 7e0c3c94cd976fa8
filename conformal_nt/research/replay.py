"""The pipeline over a panel, with no engine."""

from collections.abc import Iterator

from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.grid import Grid
from conformal_nt.errors import InputError
from conformal_nt.inputs.load import Inputs
from conformal_nt.inputs.panel import Panel, Rows
from conformal_nt.inputs.user_tables import UserTables
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.market import Closes
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.plugins import plugin_name
from conformal_nt.progress import Progress, silent
from conformal_nt.report.findings import Findings, grid_of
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
    futures, sizes_all = bool(panel and panel.futures), settings.all_starts and bool(settings.sizers)
    pipeline = Pipeline(settings, tables, has_bars=bool(panel), futures=futures, every_session=sizes_all)
    journal = Journal()
    for closes in progress(_closes(rows), len(rows.days), "Calibrating"):
        if step := pipeline.step(closes):
            journal.add(step)
    # The file already has the last sessions' outcomes, which no decision was allowed to see.
    if tables.has_outcomes:
        journal.labels += [
            (day, labels) for day in pipeline.days if (labels := tables.outcomes(day, pipeline.market.slot)) is not None
        ]
    return pipeline, journal


def add_other_calibrations(findings: Findings, inputs: Inputs, progress: Progress, curve: bool) -> None:
    """Calibrate the run's own forecasts again: with each of `--versus`, and at nine levels for the curve."""
    settings = inputs.settings
    if not (curve or settings.versus):
        return
    given = inputs.tables
    forecasts = findings.grid.intervals()
    tables = UserTables(forecasts, given.features, given.regime, given.groups, outcomes_from_predictions=True)
    plain = settings.replace(predictions=forecasts, model="ridge", prediction_kind="return", sizers=())
    presets = {"score": None, "pools": None, "level": None, "pool_window": None}
    main = plugin_name(settings.calibrator)
    variants = {main: plain} | {
        name: plain.replace(calibrator=name, **presets) for name in settings.versus if name != main
    }

    def grid(variant: Settings, source: UserTables) -> Grid:
        return grid_of(*replay(variant, inputs.panel, source))

    for name, variant in progress(variants.items(), len(variants), "Other calibrators"):
        own = findings.grid if name == main else findings.rivals.setdefault(name, grid(variant, tables))
        if curve and isinstance(variant.calibrator, str) and ":" not in variant.calibrator:
            # Quantile forecasts stay those of the run's own level; only their calibration moves.
            fixed = UserTables(own.intervals(), None, given.regime, given.groups, outcomes_from_predictions=True)
            for level in progress(CURVE_LEVELS, len(CURVE_LEVELS), f"Calibration curve of {name}"):
                at_level = own if level == settings.coverage else grid(variant.replace(coverage=level), fixed)
                overall = Coverage(at_level, level).overall()
                findings.curve.append((name, level, overall["coverage"], overall["error"]))


def _closes(rows: Rows) -> Iterator[Closes]:
    if isinstance(rows, Panel):
        return (Closes(session.day, session.symbols, session.close, session.quoted) for session in rows)
    return (Closes(day, rows.symbols_on(day)) for day in rows.days)
