"""Portfolio returns on the labels alone: a study's own, and those of every other start date."""

from collections.abc import Callable

import numpy as np
import polars as pl

from conformal_nt.analysis.grid import Grid, row_means
from conformal_nt.analysis.performance import Periods, sharpe
from conformal_nt.arrays import Floats, Ints
from conformal_nt.settings.run import Settings


class LabelledReturns:
    """What each session's basket earned over its horizon. A member without a label earns nothing."""

    def __init__(self, grid: Grid, settings: Settings, rate: Callable[[int], float], sessions_per_year: float) -> None:
        self.grid, self.settings = grid, settings
        self.per_year = sessions_per_year / settings.horizon
        self.cost_rate = settings.cost_rate
        labels = grid.actual[grid.held_rows, grid.held_columns]
        self.resolved = np.isfinite(grid.actual).any(1)
        self.unlabelled = int((np.isnan(labels) & (self.resolved & grid.rebalance)[grid.held_rows]).sum())
        self.exposure = self._by_session(grid.held_weights)
        self.earned = self._by_session(grid.held_weights * np.nan_to_num(labels))
        self.risk_free = np.array([rate(day) for day in grid.days.tolist()]) / self.per_year
        self.universe = row_means(np.where(grid.issued, grid.actual, np.nan))

    def periods(self, rows: Ints, periods_per_year: float | None = None) -> Periods:
        """Rebalancing at `rows`, with costs on the change in target weights."""
        rows = rows[self.resolved[rows]]
        traded = self._traded(rows, np.concatenate(([-1], rows[:-1]))[: len(rows)])
        return Periods(
            days=self.grid.days[rows],
            sizers=self.grid.sizers,
            gross=self._gross(rows),
            cost=self.cost_rate * traded,
            traded=traded,
            risk_free=self.risk_free[rows],
            universe=np.nan_to_num(self.universe[rows]),
            per_year=periods_per_year or self.per_year,
            per_horizon=1,
        )

    def by_start(self) -> pl.DataFrame:
        """Each sizer's net Sharpe ratio from each of the `horizon` start dates. Sparse predictions have only one."""
        grid = self.grid
        own = grid.rebalance.nonzero()[0]
        rows = grid.sized_rows[(grid.sized_rows >= own[0]) & self.resolved[grid.sized_rows]]
        starts = (rows - own[0]) % grid.horizon
        if not len(rows) or 2 * len(rows) < rows[-1] - rows[0]:
            rows = own[self.resolved[own]]
            starts = 0 * rows
        order = np.argsort(starts, kind="stable")
        rows, starts = rows[order], starts[order]
        previous = np.where(np.diff(starts, prepend=-1) == 0, np.roll(rows, 1), -1)
        excess = self._gross(rows) - self.cost_rate * self._traded(rows, previous) - self.risk_free[rows, None]
        ratios = [
            (start, sizer, ratio)
            for start in np.unique(starts).tolist() * self.settings.all_starts
            for sizer, ratio in zip(grid.sizers, sharpe(excess[starts == start], self.per_year).tolist(), strict=True)
        ]
        return pl.DataFrame(ratios, {"start": pl.Int64, "sizer": pl.String, "sharpe": pl.Float64}, orient="row")

    def breaches(self, sizer: str) -> dict[str, float]:
        """How often, over all start dates, and by how much a loss passed the budget."""
        column, budget = self.grid.sizers.index(sizer), self.settings.loss_budget
        invested = self.resolved & (self.exposure[:, column] > 0)
        losses, exposure = -self.settings.gross * self.earned[invested, column], self.exposure[invested, column]
        beyond = losses[losses > budget]
        periods = len(losses) or np.nan
        return {
            "budget": budget,
            "periods": len(losses),
            "binding_share": float((exposure < self.settings.max_leverage - 1e-9).sum() / periods),
            "breach_rate": len(beyond) / periods,
            "mean_breach_loss": float(beyond.mean()) if len(beyond) else np.nan,
            "worst_loss": float(losses.max()) if len(losses) else np.nan,
        }

    def _gross(self, rows: Ints) -> Floats:
        idle = 1.0 if self.grid.futures else 1 - self.exposure[rows]
        gross: Floats = self.earned[rows] + idle * self.risk_free[rows, None]
        return gross

    def _traded(self, rows: Ints, previous: Ints) -> Floats:
        """The summed absolute change from the weights at `previous`, where -1 is cash."""
        grid = self.grid
        place = np.full((len(grid.days) + 1, len(grid.symbols)), -1, np.int32)  # the spare last row is cash
        place[grid.held_rows, grid.held_columns] = np.arange(len(grid.held_rows))
        before = np.full(len(grid.days), -1)
        before[rows] = previous
        earlier = place[before[grid.held_rows], grid.held_columns]
        kept = self._by_session(np.minimum(grid.held_weights, grid.held_weights[:, earlier]) * (earlier >= 0))
        traded: Floats = self.exposure[rows] + self.exposure[previous] * (previous >= 0)[:, None] - 2 * kept[rows]
        return traded

    def _by_session(self, held: Floats) -> Floats:
        return np.array([np.bincount(self.grid.held_rows, row, len(self.grid.days)) for row in held], np.float64).T
