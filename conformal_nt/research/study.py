"""`calibrate` and `study`: a prediction panel's intervals, and the sizers on its labels."""

from pathlib import Path
from typing import Unpack

import numpy as np

from conformal_nt.analysis.results import Results
from conformal_nt.assembly import make_instruments
from conformal_nt.data.inputs import Inputs, describe_sources
from conformal_nt.data.intake import load_inputs
from conformal_nt.data.parsing.source import Source
from conformal_nt.data.survey import require_settled, with_target_weights
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.market.jumps import in_doubt
from conformal_nt.pipeline.journal import Journal
from conformal_nt.progress import Progress, on_terminal, silent
from conformal_nt.report.run import Run, check_folder, make_run
from conformal_nt.research.replay import add_rivals, replay
from conformal_nt.settings.keywords import IntervalKeywords, SizingKeywords
from conformal_nt.settings.run import DEFAULT_SIZERS, IntervalOptions, Settings, SizingOptions
from conformal_nt.sizing.portfolios import TRADED

SPARSE_DAYS = 4
LEAST_SPACING = 0.85  # of a horizon: February is a month too


def calibrate(
    predictions: Source,
    bars: Source | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress = on_terminal,
    **options: Unpack[IntervalKeywords],
) -> Run:
    """Issue an interval for each prediction, from resolved labels only, and measure where they hold.

    `options` are those of the command, as in `horizon=5, calibrator="aci"`.
    """
    settings = Settings.from_options({**options, "predictions": predictions})
    settings.refuse_beyond(IntervalOptions, "calibrate", "predictions")
    check_folder(out, "calibrate")
    inputs = load_inputs(bars, settings, "calibrate")
    results = Results(inputs, *replay(inputs, progress), make_instruments(inputs))
    add_rivals(results, progress)
    return make_run("calibrate", *results.finish(describe_sources(bars, settings))).saved(out)


def study(
    predictions: Source,
    bars: Source | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress = on_terminal,
    **options: Unpack[SizingKeywords],
) -> Run:
    """Compare sizers on the predictions' own labels, with no engine: the quick first look."""
    settings = Settings.from_options({**options, "predictions": predictions})
    settings.refuse_beyond(SizingOptions, "study", "predictions")
    check_folder(out, "study")
    inputs = load_inputs(bars, settings, "study")
    return make_run("study", *run_study(inputs, progress).finish(describe_sources(bars, settings))).saved(out)


def run_study(inputs: Inputs, progress: Progress = silent) -> Results:
    given, panel = inputs.settings, inputs.panel
    days = np.array(inputs.tables.forecasts.days if inputs.tables.forecasts else [0])
    # Given a number of sessions a year and no bars, the user has said that these dates are the sessions.
    sparse = bool(len(days) > 1 and np.median(np.diff(days)) > SPARSE_DAYS and (panel or not given.sessions_per_year))
    sizers = given.sizers or (DEFAULT_SIZERS if panel else DEFAULT_SIZERS[:3])
    for name, is_set in (("schedule", given.schedule not in (None, given.horizon)), ("tranches", given.tranches > 1)):
        if is_set and (sparse or not panel):
            reason = (
                "sparse predictions set their own dates"
                if sparse
                else f"labels span one horizon; pass {option('bars')}"
            )
            raise InputError(f"{option(name)} cannot be honoured in this study: {reason}")
    settings = inputs.settings = given.replace(sizers=sizers)
    pipeline, journal = replay(inputs, progress, each_date=sparse)
    if sparse and _space_out(journal, settings.horizon) and settings.buffer > 1:
        raise InputError(
            f"{option('buffer')} cannot be honoured in this study: it leaves out sparse predictions that come less "
            "than a horizon apart. Use `compare`, or keep one date for each horizon"
        )
    results = Results(inputs, pipeline, journal, make_instruments(inputs))
    if panel and journal.jumps and results.cells.decisions:
        journal.jumps = with_target_weights(journal.jumps, results.cells.weights(), results.cells.days.tolist())
        require_settled(in_doubt(journal.jumps), panel.name, panel.futures)
    if sparse and not panel:
        results.sessions_per_year = 252.0
        results.notes.append(
            f"Sessions cannot be counted from sparse predictions, so each label was held back for {settings.horizon} "
            "prediction dates. Pass --bars to use labels sooner, or --sessions-per-year if --horizon counts these."
        )
    results.add_study(sparse)
    add_rivals(results, progress)
    return results


def _space_out(journal: Journal, horizon: int) -> int:
    """Sparse predictions rebalance whenever they come; drop, and count, those that would overlap the period before."""
    last, dropped = None, 0
    for row, entry in enumerate(journal.entries):
        if TRADED in entry.targets:
            today = date_of(entry.day)
            if last is None or np.busday_count(last, today) >= LEAST_SPACING * horizon:
                last = today
            else:
                journal.entries[row] = entry._replace(targets={})
                dropped += 1
    return dropped
