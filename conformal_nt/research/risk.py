"""`risk`: the loss bound of a book that was made anywhere, and its backtest."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import market_volatility
from conformal_nt.analysis.in_force import given_settings
from conformal_nt.analysis.notes import jump_notes, jumps_that_counted
from conformal_nt.analysis.risk_backtest import next_session_text, risk_shares, risk_summary, risk_tables, shown_first
from conformal_nt.arrays import Floats, Ints
from conformal_nt.assembly import make_market
from conformal_nt.bounds.loss_bound import Close, LossBound
from conformal_nt.bounds.replay import BoundReplay
from conformal_nt.data.inputs import Inputs, describe_sources
from conformal_nt.data.intake import load_inputs
from conformal_nt.data.parsing.source import Source
from conformal_nt.data.survey import repairs_table, require_settled, with_target_weights
from conformal_nt.data.user_tables import BySlot
from conformal_nt.data.weights import priced, read_weights
from conformal_nt.days import date_of, day_of
from conformal_nt.errors import InputError
from conformal_nt.forecast.history import History
from conformal_nt.market.jumps import in_doubt
from conformal_nt.pipeline.journal import Journal
from conformal_nt.progress import Progress, on_terminal
from conformal_nt.report.run import Run, check_folder, make_run
from conformal_nt.settings.keywords import RiskKeywords
from conformal_nt.settings.run import RISK_OPTIONS, Settings


def risk(
    weights: Source,
    bars: Source,
    *,
    out: str | Path | None = None,
    progress: Progress = on_terminal,
    **options: Unpack[RiskKeywords],
) -> Run:
    """Bound the next session's loss of any book at every close, and test the bound against what followed.

    `weights` has `timestamp`, `symbol` and `weight`, or a column for each symbol. Weights are signed shares of equity,
    and hold from their date's close until the book's next date. A `sizer` column names several books.
    """
    settings = Settings.from_options(options)
    settings.refuse(settings.given - set(RISK_OPTIONS), "risk")
    check_folder(out, "risk")
    given = read_weights(weights, settings)
    inputs = load_inputs(bars, settings, "risk")
    assert inputs.panel
    replay = BookReplay(inputs, inputs.take("weights", priced(given, inputs.panel)))
    replay.run(progress)
    summary, tables = replay.results()
    return make_run("risk", summary | {"inputs": describe_sources(bars, settings, weights=weights)}, tables).saved(out)


class GivenBooks:
    """Each book's latest weights, a day at a time."""

    def __init__(self, weights: pl.DataFrame) -> None:
        frames = weights.partition_by("sizer", as_dict=True)
        self.names = [str(name) for (name,) in frames]
        self.tables = [BySlot(frame, ["weight"]) for frame in frames.values()]
        self.first_day = day_of(weights.filter(pl.col("weight") != 0)["timestamp"].sort()[0])
        self.slots: Ints = np.zeros(0, np.int64)
        self.weights: Floats = np.zeros((len(self.names), 0))
        self._changes = sorted({day for table in self.tables for day in table.days}, reverse=True)
        self._listed = 0

    def advance(self, day: int, symbols: list[str]) -> None:
        """`symbols` names each slot. Weights that are dated between two sessions start at the later one's close."""
        is_stale = len(symbols) != self._listed
        while self._changes and self._changes[-1] <= day:
            self._changes.pop()
            is_stale = True
        if is_stale:
            held = np.nan_to_num([table.on(table.latest_day(day), symbols)[0] for table in self.tables])
            self.slots, self._listed = held.any(axis=0).nonzero()[0], len(symbols)
            self.weights = held.take(self.slots, axis=1)


class BookReplay:
    """The bars and the weights, taken in a session at a time, as a run takes them."""

    def __init__(self, inputs: Inputs, weights: pl.DataFrame) -> None:
        self.inputs, self.settings, self.weights, self.books = inputs, inputs.settings, weights, GivenBooks(weights)
        self.market = make_market(inputs)
        self.history, self.journal = History(), Journal()
        self.replay = BoundReplay(LossBound(len(self.books.names), self.settings.risk_levels), self.history)
        self.market_returns: list[float] = []

    def run(self, progress: Progress) -> None:
        panel, books, journal, start = self.inputs.panel, self.books, self.journal, self.settings.start
        assert panel
        first_day = max(books.first_day, day_of(start)) if start else books.first_day
        days = []
        for bars in progress(panel, len(panel.days), "Bounding losses"):
            if (session := self.market.advance(bars)) is None:
                continue
            assert session.returns is not None
            self.history.add(session.returns)
            self.market_returns.append(self.history.market_return)
            days.append(session.day)
            journal.jumps += session.events.jumps
            journal.repairs += session.events.repairs
            books.advance(session.day, self.market.listings.symbols)
            self.replay.add_returns(np.arange(len(session.returns)), session.returns, self.history.market_return)
            self.replay.add_close(Close(session.day, [(books.slots, own) for own in books.weights]))
        journal.bounds = [bounds for bounds in self.replay.take_bounds() if bounds.day >= first_day]
        journal.jumps = with_target_weights(journal.jumps, self.weights, days)
        require_settled(in_doubt(journal.jumps), panel.name, panel.futures)
        if not journal.bounds:
            raise InputError(f"{panel.name} has no session on or after {date_of(first_day)}, where the window starts")

    def results(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        inputs, books, bounds, listings = self.inputs, self.books, self.journal.bounds, self.market.listings
        assert inputs.panel
        state = market_volatility(np.array(self.market_returns))[-len(bounds) :]
        tables = risk_tables(bounds, books.names, self.settings.risk_levels, state)
        held = {
            name: (books.slots[own != 0], own[own != 0]) for name, own in zip(books.names, books.weights, strict=True)
        }
        tables["risk_shares"] = risk_shares(self.history, listings.symbols, bounds[-1].day, held)
        tables["repairs"] = repairs_table(inputs.repaired_bars, self.journal.repairs)
        first, last = str(date_of(bounds[0].day)), str(date_of(bounds[-1].day))
        shown = shown_first(books.names)[0]
        record = risk_summary(tables, shown)
        counts = inputs.repairs | self.journal.repair_counts()
        jumps = jumps_that_counted(self.journal.jumps)
        summary = {
            "verdict": " ".join(filter(None, (record["text"], next_session_text(tables, shown), *jumps))),
            "jumps": jumps,
            "warnings": [],
            "window": {"first": first, "last": last},
            "risk": record,
            "data": {
                "symbols": len(listings.slot),
                "sessions": listings.session,
                "first": str(date_of(inputs.panel.days[0])),
                "last": last,
                "market_state": "market volatility",
            },
            "notes": [*inputs.notes, *jump_notes(self.journal.jumps, inputs.answers, bounds[-1].day)],
            "repairs": {name: count for name, count in counts.items() if count},
            "settings": {name: value for name, value in self.settings.to_json().items() if name in RISK_OPTIONS},
            "in_force": given_settings(self.settings.to_json(), RISK_OPTIONS),
        }
        return summary, tables
