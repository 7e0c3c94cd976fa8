"""`calibrate` and `study`: a prediction panel's intervals, and the sizers on its labels."""

from pathlib import Path
from typing import Any

import numpy as np

from conformal_nt.analysis.results import Results
from conformal_nt.data.inputs import Inputs, describe_sources, load_inputs
from conformal_nt.data.parsing.source import Source
from conformal_nt.days import date_of
from conformal_nt.pipeline.journal import Journal
from conformal_nt.progress import Progress, on_terminal, silent
from conformal_nt.report.run import Run, check_folder, make_run
from conformal_nt.research.replay import add_other_calibrations, replay
from conformal_nt.settings.run import DEFAULT_SIZERS, Settings

SPARSE_DAYS = 4
LEAST_SPACING = 0.85  # of a horizon: February is a month too


def calibrate(
    predictions: Source,
    bars: Source | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress = on_terminal,
    **options: Any,
) -> Run:
    """Issue an interval for each prediction, from resolved labels only, and measure where they hold.

    `options` are those of the command, as in `horizon=5, calibrator="aci"`.
    """
    settings = Settings.from_options(options | {"predictions": predictions}).replace(sizers=(), schedule=None)
    check_folder(out, "calibrate")
    inputs = load_inputs(bars, settings, "calibrate")
    results = Results(inputs, *replay(settings, inputs.panel, inputs.tables, progress))
    add_other_calibrations(results, progress, curve=settings.curve is not False)
    return make_run("calibrate", *results.finish(describe_sources(bars, settings))).saved(out)


def study(
    predictions: Source,
    bars: Source | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress = on_terminal,
    **options: Any,
) -> Run:
    """Compare sizers on the predictions' own labels, with no engine: the quick first look."""
    settings = Settings.from_options(options | {"predictions": predictions})
    check_folder(out, "study")
    inputs = load_inputs(bars, settings, "study")
    return make_run("study", *run_study(inputs, progress).finish(describe_sources(bars, settings))).saved(out)


def run_study(inputs: Inputs, progress: Progress = silent) -> Results:
    given, panel = inputs.settings, inputs.panel
    days = np.array(inputs.tables.forecasts.days if inputs.tables.forecasts else [0])
    # Given a number of sessions a year and no bars, the user has said that these dates are the sessions.
    sparse = bool(len(days) > 1 and np.median(np.diff(days)) > SPARSE_DAYS and (panel or not given.sessions_per_year))
    sizers = given.sizers or (DEFAULT_SIZERS if panel else DEFAULT_SIZERS[:3])
    settings = inputs.settings = given.replace(sizers=sizers, gross=1.0, schedule=1 if sparse else None)
    pipeline, journal = replay(settings, panel, inputs.tables, progress)
    if sparse:
        _space_out(journal, settings.horizon)
    results = Results(inputs, pipeline, journal)
    if sparse and not panel:
        results.sessions_per_year = 252.0
        results.notes.append(
            f"Sessions cannot be counted from sparse predictions, so each label was held back for {settings.horizon} "
            "prediction dates. Pass --bars to use labels sooner, or --sessions-per-year if --horizon counts these."
        )
    results.add_study(sparse)
    add_other_calibrations(results, progress, curve=bool(settings.curve))
    return results


def _space_out(journal: Journal, horizon: int) -> None:
    """Sparse predictions rebalance whenever they come; drop those that would overlap the period before."""
    last = None
    for row, entry in enumerate(journal.entries):
        if entry.rebalance:
            today = date_of(entry.day)
            if last is None or np.busday_count(last, today) >= LEAST_SPACING * horizon:
                last = today
            else:
                journal.entries[row] = entry._replace(rebalance=False, targets=None)
