"""A run's tables and summary, put together from its journal."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.books import book_tables, daily_periods
from conformal_nt.analysis.coverage import coverage_tables, coverage_verdict
from conformal_nt.analysis.labelled import LabelledReturns
from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.analysis.notes import fractions_note, jumps_note, notes_on, rounding_warning, solver_warning
from conformal_nt.analysis.nothing_traded import require_fills, require_positions
from conformal_nt.analysis.performance import per_year
from conformal_nt.analysis.signal import describe_signal, rank_ic
from conformal_nt.analysis.sizer_results import SizerResults
from conformal_nt.data.inputs import Inputs
from conformal_nt.data.survey import repairs_table
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.plugins import plugin_name
from conformal_nt.trading.book import Book

CURVE = pl.Schema({"calibrator": pl.String} | dict.fromkeys(("target", "coverage", "error"), pl.Float64))


class Results:
    """Add the sizers' results with `add_books` or `add_study`, then `finish`."""

    def __init__(self, inputs: Inputs, pipeline: Pipeline, journal: Journal) -> None:
        if not journal.entries:
            raise InputError("nothing traded: no session has been taken in")
        self.inputs, self.pipeline, self.journal = inputs, pipeline, journal
        self.settings = inputs.settings
        self.matrix = SessionMatrix(pipeline, journal)
        self.sessions_per_year = self.settings.sessions_per_year or per_year(self.matrix.days)
        self.counts = dict(pipeline.counts)
        if inputs.panel and inputs.tables.predictions is not None and self.settings.prediction_kind == "return":
            self.counts["predictions_without_a_bar"] = inputs.tables.predictions.height - int(self.matrix.issued.sum())
        self.counts |= Counter(f"bars.{repair.repair}" for repair in journal.repairs)
        self.notes = [*inputs.notes, *jumps_note(journal)]
        self.warnings = [*solver_warning(self.counts)]  # these lead the verdict
        self.tables: dict[str, pl.DataFrame] = {}
        self.sizers: SizerResults | None = None
        self.rivals: dict[str, SessionMatrix] = {}
        self.curve: list[tuple[str, float, float, float]] = []

    def add_books(self, books: Mapping[str, Book]) -> None:
        require_positions(self.matrix, self.settings)
        require_fills(len(self.journal.fills), self.settings)
        self.tables |= book_tables(self.journal, self.matrix)
        fills, equity = self.tables["fills"], self.tables["equity"]
        self.notes += fractions_note(fills, next(iter(books.values())).instruments)
        self.warnings += rounding_warning(self.journal, self.matrix)
        periods = daily_periods(self.matrix, fills, equity, self.inputs.rate, self.sessions_per_year)
        self.sizers = SizerResults(periods, self._labelled(), headline="net")

    def add_study(self, sparse: bool) -> None:
        require_positions(self.matrix, self.settings)
        labelled, rows = self._labelled(), self.matrix.rebalance.nonzero()[0]
        periods = labelled.periods(rows, per_year(self.matrix.days[rows]) if sparse else None)
        if not len(periods.days):
            raise InputError("nothing traded: no basket has a resolved label")
        self.counts["basket_members_without_a_label"] = labelled.unlabelled
        self.tables["returns"] = periods.table({"return": periods.gross, "net_return": periods.net})
        self.sizers = SizerResults(periods, labelled, headline="gross")

    def finish(self, sources: dict[str, dict[str, str]]) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        """The summary and the tables."""
        settings, matrix = self.settings, self.matrix
        tables = {"intervals": matrix.intervals()} | self.tables
        tables["repairs"] = repairs_table(self.inputs.repaired_bars, self.journal.read_repairs + self.journal.repairs)
        with ThreadPoolExecutor(1) as beside:
            ranking = beside.submit(rank_ic, tables["intervals"], settings.horizon)
            tables |= coverage_tables({plugin_name(settings.calibrator): matrix} | self.rivals, settings.coverage)
            tables["curve"] = pl.DataFrame(self.curve, CURVE, orient="row")
            notes = [*self.notes, *notes_on(matrix, settings)]
            summary: dict[str, Any] = {"verdict": coverage_verdict(tables, settings.coverage)}
            if self.sizers:
                summary, more = self.sizers.complete()
                tables |= more
        warns, signal = describe_signal(ranking.result())
        counts = self.inputs.repairs | self.counts | {"unbounded_intervals": int(np.isinf(matrix.lower).sum())}
        summary |= {
            "verdict": " ".join([*self.warnings, summary["verdict"]]),
            "signal": {"warning": warns, "text": signal},
            "ic": ranking.result(),
            "calibrators": {row.pop("calibrator"): row for row in tables["calibrators"].to_dicts()},
            "data": {
                "symbols": len(matrix.symbols),
                "sessions": len(matrix.days),
                "first": str(date_of(matrix.days[0])),
                "last": str(date_of(matrix.days[-1])),
                "sessions_per_year": self.sessions_per_year,
                "market_state": matrix.state[0],
            },
            "notes": notes,
            "repairs": {name: count for name, count in counts.items() if count},
            "settings": settings.to_json(),
            "inputs": sources,
        }
        if "fills" in tables:
            for sizer, figures in summary["sizers"].items():
                figures["fees_paid"] = round(float(tables["fills"].filter(sizer=sizer)["fee"].sum()), 2)
                figures["final_equity"] = round(tables["equity"].filter(sizer=sizer)["equity"][-1], 2)
        return summary, tables

    def _labelled(self) -> LabelledReturns:
        return LabelledReturns(self.matrix, self.settings, self.inputs.rate, self.sessions_per_year)
