"""Returns on target weights, with no engine: a study's own, and those of every other start date."""

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from conformal_nt.analysis.benchmark import equally, own_benchmark
from conformal_nt.analysis.cells import Allocation, Cells
from conformal_nt.analysis.holding import HeldWeights
from conformal_nt.analysis.performance import UNIVERSE, Periods, per_year, sharpe, until_ruin
from conformal_nt.arrays import Floats, Ints, known
from conformal_nt.data.inputs import Inputs
from conformal_nt.sizing.portfolios import REHEARSED, TRADED
from conformal_nt.trading.instruments import Instruments


class Followed(NamedTuple):
    """One row per period, and one column per sizer."""

    rows: Ints
    last_rows: Ints
    earned: Floats
    short_earned: Floats
    interest: Floats
    risk_free: Floats
    traded: Floats
    borrowing: Floats
    pressure: Floats
    """What an impact of 1 would cost an account of 1. It grows with the root of the account."""
    unlabelled: int


class Tracks:
    """A book trades at its decision's close, and pays on each change of its target weights.

    It earns the bars' returns up to the next decision. The labels stand in for them over a period of one horizon in
    which everything traded, and where there are no bars; there a member without a label earns nothing. `sparse` says
    that the decisions have been spaced a horizon apart, and `on_bars` that they come whenever predictions do.
    """

    def __init__(
        self,
        cells: Cells,
        inputs: Inputs,
        instruments: Instruments,
        sessions_per_year: float,
        *,
        sparse: bool = False,
        on_bars: bool = False,
    ) -> None:
        self.cells, self.inputs, self.settings = cells, inputs, inputs.settings
        self.on_labels = sparse or (
            not on_bars
            and self.settings.holding_sessions == cells.horizon
            and self.settings.tranches == 1
            and not isinstance(self.settings.schedule, str)
        )
        self.sessions_per_year, self.sparse = sessions_per_year, sparse
        self.usual_period = None if sparse or on_bars else self.settings.holding_sessions // self.settings.tranches
        self.borrow_rates = np.array([instruments[symbol].borrow_rate for symbol in cells.symbols])
        self.resolved = cells.by_session(known(cells.actual)) > 0
        self._liquid_rows = [row for row, entry in enumerate(cells.entries) if entry.liquidity]

    def study(self) -> tuple[Periods, Followed]:
        """The traded track, with the benchmark."""
        cells, followed = self.cells, self.follow(self.cells.decisions, self.settings.gross, with_pressure=True)
        gross, cost = self._gross_and_cost(followed)
        starts, ends = cells.days[followed.rows], self._end_days(followed.rows, followed.last_rows)
        if own := own_benchmark(cells, self.inputs):
            name, benchmark, traded, is_priced = own(starts, ends, followed.risk_free)
        else:
            universe = self.follow([self._equally(decision.row) for decision in cells.decisions], 1.0)
            name, traded, is_priced = UNIVERSE, universe.traded[:, 0], None
            benchmark = (universe.earned + universe.interest)[:, 0] - self.settings.cost_rate * traded
        per_horizon = 1 if self.on_labels else self.settings.tranches
        periods = Periods(
            ends, cells.sizers, gross, cost, followed.traded, followed.risk_free, benchmark,
            self._per_year(followed), per_horizon, traded, name, is_priced,
        )  # fmt: skip
        return periods, followed

    def by_start(self) -> pl.DataFrame:
        """Each sizer's net Sharpe ratio from each start date. Sparse predictions have only one."""
        tracks, ratios = self.cells.tracks, []
        for start in sorted(tracks) if self.settings.all_starts else ():
            if start != REHEARSED and 2 * len(tracks[start]) >= len(tracks[TRADED]):
                followed = self.follow(tracks[start], self.settings.gross, with_pressure=bool(self.settings.impact))
                gross, cost = self._gross_and_cost(followed)
                own = sharpe(gross - cost - followed.risk_free[:, None], self._per_year(followed))
                own[(gross <= -1).any(axis=0)] = np.nan
                ratios += [(start, sizer, ratio) for sizer, ratio in zip(self.cells.sizers, own.tolist(), strict=True)]
        return pl.DataFrame(ratios, {"start": pl.Int64, "sizer": pl.String, "sharpe": pl.Float64}, orient="row")

    def breaches(self, sizer: str) -> dict[str, float]:
        """How often, over every session's basket, and by how much a loss over the horizon passed the budget."""
        cells, settings, column = self.cells, self.settings, self.cells.sizers.index(sizer)
        baskets = [one for one in (*cells.decisions, *cells.tracks.get(REHEARSED, ())) if one.row >= cells.first_row]
        held = [one for one in baskets if self.resolved[one.row] and one.weights[column].any()]
        losses = -np.array(
            [np.nansum(one.weights[column] * cells.section(cells.actual, one.row)[one.columns]) for one in held]
        )
        exposure = np.array([np.abs(one.weights[column]).sum() for one in held])
        beyond, periods = losses[losses > settings.loss_budget], len(losses) or np.nan
        return {
            "budget": settings.loss_budget,
            "allowed_rate": settings.breach_rate,
            "periods": len(losses),
            "binding_share": float((exposure < settings.max_leverage * settings.gross - 1e-9).sum() / periods),
            "breach_rate": len(beyond) / periods,
            "mean_breach_loss": float(beyond.mean()) if len(beyond) else np.nan,
            "worst_loss": float(losses.max()) if len(losses) else np.nan,
        }

    def follow(self, decisions: Sequence[Allocation], gross: float, *, with_pressure: bool = False) -> Followed:
        cells, books = self.cells, len(decisions[0].weights)
        periods, by_row = self._periods([one.row for one in decisions]), {one.row: one for one in decisions}
        earned, short_earned, invested, traded, borrowing, pressure = np.zeros((6, len(periods), books))
        held = HeldWeights(cells, books, gross, futures=self.inputs.futures)
        targets, unlabelled = np.zeros((len(cells.symbols), books)), 0
        for number, (row, last_row) in enumerate(periods):
            if decision := by_row.get(row):
                before, targets = targets, decision.by_symbol(len(cells.symbols))
                changes = np.abs(targets - before)
                traded[number] = changes.sum(axis=0)
                if with_pressure:
                    pressure[number] = self._thinness(row) @ changes**1.5
                held.rebalance(targets)

            stretch = held.hold(row, last_row) if cells.has_bars and last_row < len(cells.days) else None
            labels = cells.section(cells.actual, row).take(decision.columns) if decision and self.on_labels else None
            is_labelled = last_row == row + cells.horizon and labels is not None and known(labels).all()
            if stretch and not (stretch.is_plain and is_labelled):
                weights = stretch.weights
                earned[number], short_earned[number] = stretch.gains.sum(axis=0), stretch.short_gain
            else:
                assert decision
                assert labels is not None
                weights, outcomes = targets, np.where(known(labels), labels, 0.0)
                unlabelled += len(labels) - int(np.count_nonzero(known(labels)))
                earned[number] = decision.weights @ outcomes
                short_earned[number] = np.minimum(decision.weights, 0.0) @ outcomes
            if stretch:  # a book that is ruined on the way does not come back
                lowest = stretch.gains.cumsum(axis=0).min(axis=0)
                earned[number] = np.where(lowest <= -1, np.minimum(lowest, earned[number]), earned[number])
            invested[number], borrowing[number] = weights.sum(axis=0), self.borrow_rates @ np.maximum(-weights, 0.0)

        rows, last_rows = np.array(periods, np.int64).reshape(-1, 2).T
        years = (last_rows - rows) / self.sessions_per_year
        risk_free = np.array([self.inputs.rate(day) for day in cells.days[rows].tolist()]) * years
        interest = (np.ones_like(invested) if self.inputs.futures else 1 - invested) * risk_free[:, None]
        return Followed(
            rows, last_rows, earned, short_earned, interest, risk_free, traded, borrowing * years[:, None], pressure,
            unlabelled,
        )  # fmt: skip

    def _end_days(self, rows: Ints, last_rows: Ints) -> Ints:
        """Beyond the last date, and between sparse dates without bars, sessions are counted on weekdays."""
        days, horizon = self.cells.days, self.cells.horizon
        weekdays = "1111111" if self.sessions_per_year > 300 else "1111100"
        if self.sparse and not self.cells.has_bars:
            known_days, further = days[rows], np.full(len(rows), horizon)
        else:
            known_days, further = days[last_rows.clip(max=len(days) - 1)], (last_rows - len(days) + 1).clip(0)
            if self.sessions_per_year < 200:
                return known_days + np.rint(further * 365.25 / self.sessions_per_year).astype(np.int64)
        counted = np.busday_offset(known_days.astype("M8[D]"), further, "backward", weekdays).astype(np.int64)
        return np.where(further > 0, counted, known_days)

    def _periods(self, decided: list[int]) -> list[tuple[int, int]]:
        """The first and last row of each period whose outcome is known."""
        cells, usual, last = self.cells, self.usual_period, len(self.cells.days) - 1
        if not cells.has_bars:
            resolved = max((row for row in decided if self.resolved[row]), default=-1)
            return [(row, row + cells.horizon) for row in decided if row <= resolved]
        rows = []
        for row, until in pairwise([*decided, last]):
            # Where forecasts have a hole the book is held through it, and the periods keep their length.
            rows += [row, *(range(row + usual, until - usual + 1, usual) if usual else ())]
        periods = list(pairwise([*rows, last]))
        if self.on_labels:  # the last period is a whole one, for which the labels may reach past the bars
            row, _ = periods.pop()
            if row + cells.horizon <= last or self.resolved[row]:
                periods.append((row, row + cells.horizon))
            end = periods[-1][1] if periods else last
            if end < last and cells.settles_a_halt_after(end):
                periods.append((end, last))
        return [(row, until) for row, until in periods if until > row]

    def _equally(self, row: int) -> Allocation:
        cells = self.cells
        return equally(cells, row, cells.has_bars or known(cells.actual[cells.at(row)]))

    def _thinness(self, row: int) -> Floats:
        """By column, daily volatility over the root of the usual traded value, as of the last rebalance."""
        thinness, place = np.zeros(len(self.cells.symbols)), bisect(self._liquid_rows, row)
        if place and (liquidity := self.cells.entries[self._liquid_rows[place - 1]].liquidity):
            value = np.where(liquidity.value > 0, liquidity.value, np.nan)
            thinness[self.cells.column_of_slot.take(liquidity.slots)] = np.nan_to_num(
                liquidity.volatility / np.sqrt(value)
            )
        return thinness

    def _gross_and_cost(self, followed: Followed) -> tuple[Floats, Floats]:
        gross = followed.earned + followed.interest
        cost = self.settings.cost_rate * followed.traded + followed.borrowing
        if self.settings.impact:
            equity = np.full(gross.shape[1], self.settings.cash)
            for period, pressure in enumerate(followed.pressure):
                cost[period] += self.settings.impact * pressure * np.sqrt(equity)
                equity = np.maximum(equity * (1 + gross[period] - cost[period]), 0.0)
        return until_ruin(gross, cost)

    def _per_year(self, followed: Followed) -> float:
        rows = followed.rows
        if self.sparse:
            return per_year(self.cells.days[rows])
        return self.sessions_per_year / (float(np.mean(followed.last_rows - rows)) if len(rows) else 1.0)
