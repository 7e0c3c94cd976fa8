"""A run's tables and summary, put together from its journal. Every figure describes the window."""

from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis import notes
from conformal_nt.analysis.books import Conduct, book_results
from conformal_nt.analysis.cells import Cells
from conformal_nt.analysis.coverage import coverage_tables, coverage_verdict
from conformal_nt.analysis.in_force import settings_in_force
from conformal_nt.analysis.nothing_traded import require_fills, require_positions
from conformal_nt.analysis.performance import Periods, growth, per_year
from conformal_nt.analysis.risk_backtest import risk_shares, risk_summary, risk_tables, shown_first
from conformal_nt.analysis.signal import measure_signal
from conformal_nt.analysis.sizer_results import sizer_results
from conformal_nt.analysis.tracks import Tracks
from conformal_nt.data.inputs import Inputs
from conformal_nt.data.survey import repairs_table
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.plugins import plugin_name
from conformal_nt.trading.instruments import Instruments


class Results:
    """Add the sizers' results with `add_books` or `add_study`, then `finish`."""

    def __init__(self, inputs: Inputs, pipeline: Pipeline, journal: Journal, instruments: Instruments) -> None:
        if not journal.entries:
            raise InputError("nothing traded: no session has been taken in")
        self.inputs, self.pipeline, self.journal, self.instruments = inputs, pipeline, journal, instruments
        self.settings = inputs.settings
        self.cells = cells = Cells(pipeline, journal)
        self.last_day = int(cells.days[-1])
        self.sessions_per_year = self.settings.sessions_per_year or per_year(cells.days)
        self.counts = dict(pipeline.counts) | journal.repair_counts()
        if inputs.panel and inputs.tables.predictions is not None and self.settings.prediction_kind == "return":
            given = inputs.tables.predictions.filter(pl.col("timestamp") <= date_of(self.last_day)).height
            self.counts["predictions_without_a_bar"] = given - int(cells.issued.sum())
        self.notes = [
            *inputs.notes,
            *notes.jump_notes(journal.jumps, inputs.answers, self.last_day),
            *notes.universe_notes(inputs.tables.universe, cells),
        ]
        self.warnings = [*notes.solver_warning(self.counts)]  # these lead the verdict
        self.tables: dict[str, pl.DataFrame] = {}
        self.rivals: dict[str, Cells] = {}
        self.periods: Periods | None = None
        self._conduct: Conduct | None = None
        self._tracks: Tracks | None = None

    def add_books(self, *, may_be_empty: bool = False) -> None:
        """With `may_be_empty`, a run that has yet to trade is no error, and has only its intervals."""
        journal, cells = self.journal, self.cells
        if may_be_empty and not journal.fills:
            return
        require_positions(cells, self.settings)
        require_fills(len(journal.fills), self.settings)
        tables, self.periods, self._conduct = book_results(journal, cells, self.inputs, self.sessions_per_year)
        self.tables |= tables
        schedule = self.pipeline.schedule
        self._tracks = Tracks(cells, self.inputs, self.instruments, self.sessions_per_year, on_bars=schedule.sparse)
        if schedule.tranches > 1 and schedule.is_led:
            error = InputError(
                f"{option('tranches')} cannot be honoured without {option('schedule')}, because sparse predictions "
                "set their own dates"
            )
            if not may_be_empty:
                raise error
            self.warnings.append(f"{error.on_command_line}.")
        self.notes += notes.fractions_note(tables["fills"], self.instruments)
        self.warnings += [*notes.alarm_warnings(journal), *notes.rounding_warning(journal, cells)]
        if journal.bounds:
            state = cells.state[1][-len(journal.bounds) :]
            self.tables |= risk_tables(journal.bounds, cells.sizers, self.settings.risk_levels, state)
            self.tables["risk_shares"] = self._risk_shares()

    def add_study(self, sparse: bool) -> None:
        cells = self.cells
        require_positions(cells, self.settings)
        self._tracks = Tracks(cells, self.inputs, self.instruments, self.sessions_per_year, sparse=sparse)
        periods, followed = self._tracks.study()
        if not len(periods.days):
            raise InputError("nothing traded: no basket has a resolved label")
        self.periods, self.last_day = periods, max(self.last_day, int(periods.days[-1]))
        self.counts["basket_members_without_a_label"] = followed.unlabelled
        returns = {"return": periods.gross, "net_return": periods.net}
        self.tables["returns"] = periods.table(cells.days[followed.rows], returns)
        decided = cells.days[np.intersect1d(followed.rows, [decision.row for decision in cells.decisions])]
        self.warnings += notes.ruin_warnings(periods)
        equity = self.settings.cash * np.vstack((np.ones(len(cells.sizers)), growth(periods.net)[:-1]))
        # As in the published study, turnover leaves out the purchase of the first basket.
        turnover = periods.traded[1:].sum(axis=0) / 2 / max(len(decided) - 1, 1)
        self._conduct = Conduct(
            cells.weights(), decided, turnover, followed.short_earned - followed.borrowing, followed.interest,
            followed.borrowing, followed.pressure, self.settings.impact * followed.pressure * np.sqrt(equity),
        )  # fmt: skip

    def finish(self, sources: dict[str, dict[str, str]]) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        """The summary and the tables."""
        settings, cells = self.settings, self.cells
        calibrations = {plugin_name(settings.calibrator): cells} | self.rivals
        # No second thread: it might collect a finished engine's objects, which only their own thread may free.
        signal, coverage = measure_signal(cells), coverage_tables(calibrations, settings.coverage)
        summary, sized = (
            self._sizers() if self.periods else ({"verdict": coverage_verdict(coverage, settings.coverage)}, {})
        )
        tables = {"intervals": cells.intervals()} | self.tables | sized | coverage | signal.tables
        tables["repairs"] = repairs_table(self.inputs.repaired_bars, self.journal.read_repairs + self.journal.repairs)
        unbounded = int(np.count_nonzero(np.isinf(cells.width) & cells.in_window))
        counts = self.inputs.repairs | self.counts | {"unbounded_intervals": unbounded}
        shorted, jumps = bool((cells.side < 0).any()), notes.jumps_that_counted(self.journal.jumps)
        summary |= {
            "verdict": " ".join([*self.warnings, summary["verdict"], *jumps]),
            "jumps": jumps,
            "warnings": self.warnings,
            "window": {"first": str(date_of(cells.days[cells.first_row])), "last": str(date_of(self.last_day))},
            "signal": signal.tested,
            "ic": signal.published,
            "calibrators": {row.pop("calibrator"): row for row in tables["calibrators"].to_dicts()},
            "data": {
                "symbols": len(cells.symbols),
                "sessions": len(cells.days),
                "first": str(date_of(cells.days[0])),
                "last": str(date_of(cells.days[-1])),
                "sessions_per_year": self.sessions_per_year,
                "market_state": cells.state[0],
            },
            "notes": [*self.notes, *notes.notes_on(cells, settings, self.periods)],
            "repairs": {name: count for name, count in counts.items() if count},
            "settings": settings.to_json(),
            "in_force": settings_in_force(
                settings, self.pipeline, self.instruments.usual, traded="fills" in tables, shorted=shorted
            ),
            "inputs": sources,
        }
        return summary, tables

    def _sizers(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        assert self.periods
        assert self._conduct
        assert self._tracks
        traded = "fills" in self.tables
        starts = self._tracks.by_start()
        summary, tables = sizer_results(
            self.periods, self._conduct, starts, "net" if traded else "gross", self.settings.impact
        )
        tables["weights"] = self.cells.weights() if traded else self._conduct.holdings
        if "risk-budget" in self.cells.sizers:
            summary["risk_budget"] = self._tracks.breaches("risk-budget")
        if "risk" in self.tables:
            summary["risk"] = risk_summary(self.tables, shown_first(self.cells.sizers)[0])
        for column, (sizer, figures) in enumerate(summary["sizers"].items()):
            figures["ruined"] = bool(self.periods.ruined[column])
            if traded:
                figures["fees_paid"] = round(float(self.tables["fills"].filter(sizer=sizer)["fee"].sum()), 2)
                figures["final_equity"] = round(self.tables["equity"].filter(sizer=sizer)["equity"][-1], 2)
        return summary, tables

    def _risk_shares(self) -> pl.DataFrame:
        assert self.pipeline.history
        last = [mark for mark in self.journal.marks[-len(self.cells.sizers) :] if mark.equity > 0]
        books = {mark.sizer: (mark.holdings.slots, mark.weights) for mark in last}
        return risk_shares(self.pipeline.history, self.pipeline.market.listings.symbols, self.last_day, books)
