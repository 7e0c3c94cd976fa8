"""A strategy's journal as the `Run` that `compare` would give."""

import copy
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from conformal_nt.analysis.results import Results
from conformal_nt.data.inputs import Inputs
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.pipeline.journal import Entry, Journal
from conformal_nt.pipeline.trader import Stage, Trader
from conformal_nt.report.run import Run, make_run
from conformal_nt.sizing.portfolios import TRADED, Targets
from conformal_nt.strategies.incidents import Incident, incidents_warning


def run_of(trader: Trader, inputs: Inputs, incidents: Sequence[Incident]) -> Run:
    if Stage.MARK in trader.stages:
        raise RunError("the last session's orders are still being filled: ask for results once `idle` is true")
    if incidents and not trader.journal.fills:
        raise RunError(f"nothing traded. {incidents_warning(incidents)}")
    # Fills since the last close belong to no return yet, so they join the table after the figures are made.
    journal, last_close = copy.copy(trader.journal), trader.day or 0
    journal.fills = [fill for fill in trader.journal.fills if fill.day <= last_close]
    later = [
        fill._asdict() | {"timestamp": date_of(fill.day)} for fill in trader.journal.fills if fill.day > last_close
    ]

    if journal.marks and journal.entries and journal.marks[0].day < journal.entries[0].day:
        # It was saved in the middle of that close, so the session belongs to the run before.
        journal.marks, journal.bounds = journal.marks[1:], journal.bounds[1:]
    journal.entries = _from_the_first_mark(journal)
    results = Results(inputs, trader.pipeline, journal, trader.instruments)
    results.add_books()
    if incidents:
        results.warnings.append(incidents_warning(incidents))
        results.counts |= Counter(f"incidents.{one.kind.replace(' ', '_')}" for one in incidents)
    summary, tables = results.finish({})
    summary["incidents"] = [one._asdict() | {"date": str(one.date)} for one in incidents]
    if later:
        tables["fills"] = pl.concat([tables["fills"], pl.DataFrame(later, tables["fills"].schema)])
    return make_run("strategy", summary, tables)


def _from_the_first_mark(journal: Journal) -> list[Entry]:
    """A run's figures start at a decision. For a loaded strategy, the book that it brought stands for that one."""
    if not journal.marks or len(journal.marks) < len(journal.entries) or TRADED in journal.entries[0].targets:
        return journal.entries
    first, mark = journal.entries[0], journal.marks[0]
    brought = Targets(mark.holdings.slots, np.sign(mark.values).astype(np.int64), mark.weights[None])
    return [first._replace(targets={TRADED: brought}), *journal.entries[1:]]
