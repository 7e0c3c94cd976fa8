"""Returns on target weights, with no engine: a study's own, and those of every other start date."""

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from conformal_nt.analysis.benchmark import own_benchmark, universe_columns
from conformal_nt.analysis.cells import Allocation, Cells
from conformal_nt.analysis.performance import UNIVERSE, Periods, per_year, sharpe, until_ruin
from conformal_nt.arrays import Floats, Ints, known
from conformal_nt.data.inputs import Inputs
from conformal_nt.sizing.portfolios import REHEARSED, TRADED
from conformal_nt.trading.instruments import Instruments


class Followed(NamedTuple):
    """One row per period, and one column per sizer."""

    decisions: list[Allocation]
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

    Held for one horizon it earns the labels, and a member without one earns nothing. On any other schedule, and in
    tranches, it earns the bars' returns up to the next decision. `sparse` says that the decisions have been spaced a
    horizon apart, and `on_bars` that they come whenever predictions do.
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
        self.borrow_rates = np.array([instruments[symbol].borrow_rate for symbol in cells.symbols])
        self.resolved = cells.by_session(known(cells.actual)) > 0
        self._liquid_rows = [row for row, entry in enumerate(cells.entries) if entry.liquidity]

    def study(self) -> tuple[Periods, Followed]:
        """The traded track, with the benchmark."""
        cells, followed = self.cells, self.follow(self.cells.decisions, with_pressure=True)
        gross, cost = self._gross_and_cost(followed)
        starts, ends = cells.days[[decision.row for decision in followed.decisions]], self.end_days(followed)
        if own := own_benchmark(cells, self.inputs):
            name, benchmark, traded = own(starts, ends, followed.risk_free)
        else:
            universe = self.follow([self._equally(decision.row) for decision in cells.decisions])
            name, traded = UNIVERSE, universe.traded[:, 0]
            benchmark = (universe.earned + universe.interest)[:, 0] - self.settings.cost_rate * traded
        per_horizon = 1 if self.on_labels else self.settings.tranches
        periods = Periods(
            ends, cells.sizers, gross, cost, followed.traded, followed.risk_free, benchmark,
            self._per_year(followed), per_horizon, traded, name,
        )  # fmt: skip
        return periods, followed

    def by_start(self) -> pl.DataFrame:
        """Each sizer's net Sharpe ratio from each start date. Sparse predictions have only one."""
        tracks, ratios = self.cells.tracks, []
        for start in sorted(tracks) if self.settings.all_starts else ():
            if start != REHEARSED and 2 * len(tracks[start]) >= len(tracks[TRADED]):
                followed = self.follow(tracks[start], with_pressure=bool(self.settings.impact))
                gross, cost = self._gross_and_cost(followed)
                own = sharpe(gross - cost - followed.risk_free[:, None], self._per_year(followed))
                own[(gross <= -1).any(axis=0)] = np.nan
                ratios += [(start, sizer, ratio) for sizer, ratio in zip(self.cells.sizers, own.tolist(), strict=True)]
        return pl.DataFrame(ratios, {"start": pl.Int64, "sizer": pl.String, "sharpe": pl.Float64}, orient="row")

    def breaches(self, sizer: str) -> dict[str, float]:
        """How often, over every session's basket, and by how much a loss over the horizon passed the budget."""
        cells, settings, column = self.cells, self.settings, self.cells.sizers.index(sizer)
        by_row = {one.row: one for track in cells.tracks.values() for one in track if one.row >= cells.first_row}
        held = [one for row, one in by_row.items() if self.resolved[row] and one.weights[column].any()]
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

    def follow(self, decisions: Sequence[Allocation], *, with_pressure: bool = False) -> Followed:
        cells, books = self.cells, len(decisions[0].weights)
        spans = self._spans(decisions)
        earned, short_earned, invested, traded, borrowing, pressure = np.zeros((6, len(spans), books))
        before, unlabelled = np.zeros((books, len(cells.symbols))), 0
        for number, (decision, last_row) in enumerate(spans):
            outcomes = self._outcomes(decision, last_row)
            if missing := int(np.count_nonzero(np.isnan(outcomes))):
                outcomes, unlabelled = np.nan_to_num(outcomes), unlabelled + missing
            weights = np.zeros_like(before)
            weights[:, decision.columns] = decision.weights
            changes, before = np.abs(weights - before), weights
            earned[number], invested[number] = decision.weights @ outcomes, decision.weights.sum(axis=1)
            traded[number] = changes.sum(axis=1)
            if (shorts := np.minimum(decision.weights, 0.0)).any():
                short_earned[number], borrowing[number] = (
                    shorts @ outcomes,
                    -shorts @ self.borrow_rates[decision.columns],
                )
            if with_pressure:
                pressure[number] = changes**1.5 @ self._thinness(decision.row)
        rows, last_rows = (
            np.array(part, np.int64) for part in ([one.row for one, _ in spans], [last for _, last in spans])
        )
        years = (last_rows - rows) / self.sessions_per_year
        risk_free = np.array([self.inputs.rate(day) for day in cells.days[rows].tolist()]) * years
        interest = (np.ones_like(invested) if self.inputs.futures else 1 - invested) * risk_free[:, None]
        return Followed(
            [one for one, _ in spans], last_rows, earned, short_earned, interest, risk_free, traded,
            borrowing * years[:, None], pressure, unlabelled,
        )  # fmt: skip

    def end_days(self, followed: Followed) -> Ints:
        return self.day_of_rows(followed.last_rows, np.array([one.row for one in followed.decisions], np.int64))

    def day_of_rows(self, last_rows: Ints, rows: Ints) -> Ints:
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

    def _spans(self, decisions: Sequence[Allocation]) -> list[tuple[Allocation, int]]:
        """Each decision whose outcome is known, and the row on which it ends."""
        cells = self.cells
        if self.on_labels:
            return [(one, one.row + cells.horizon) for one in decisions if self.resolved[one.row]]
        ends = [*(one.row for one in decisions[1:]), len(cells.days) - 1]
        return [(one, end) for one, end in zip(decisions, ends, strict=True) if end > one.row]

    def _outcomes(self, decision: Allocation, last_row: int) -> Floats:
        if self.on_labels:
            return self.cells.section(self.cells.actual, decision.row).take(decision.columns)
        daily = self.cells.returns_after(decision.row, last_row).take(decision.columns, axis=1)
        outcomes: Floats = np.where((daily <= -1).any(axis=0), daily.sum(axis=0), (1 + daily).prod(axis=0) - 1)
        return outcomes

    def _equally(self, row: int) -> Allocation:
        columns = universe_columns(self.cells, row)
        if self.on_labels:
            columns = columns[known(self.cells.section(self.cells.actual, row)).take(columns)]
        return Allocation(row, columns, np.ones_like(columns), np.full((1, len(columns)), 1 / max(len(columns), 1)))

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
        rows = np.array([decision.row for decision in followed.decisions], np.int64)
        if self.sparse:
            return per_year(self.cells.days[rows])
        return self.sessions_per_year / (float(np.mean(followed.last_rows - rows)) if len(rows) else 1.0)
