"""Portfolio returns on the labels alone: a study's own, and those of every other start date."""

from collections.abc import Callable

import numpy as np
import polars as pl

from conformal_nt.analysis.matrix import SessionMatrix, row_means
from conformal_nt.analysis.performance import Periods, sharpe
from conformal_nt.arrays import Floats, Ints
from conformal_nt.settings.run import Settings


class LabelledReturns:
    """What each session's basket earned over its horizon. A member without a label earns nothing."""

    def __init__(
        self, matrix: SessionMatrix, settings: Settings, rate: Callable[[int], float], sessions_per_year: float
    ) -> None:
        self.matrix, self.settings = matrix, settings
        self.per_year = sessions_per_year / settings.horizon
        self.cost_rate = settings.cost_rate
        labels = matrix.actual[matrix.held_rows, matrix.held_columns]
        self.resolved = np.isfinite(matrix.actual).any(1)
        self.unlabelled = int((np.isnan(labels) & (self.resolved & matrix.rebalance)[matrix.held_rows]).sum())
        self.exposure = self._by_session(matrix.held_weights)
        self.earned = self._by_session(matrix.held_weights * np.nan_to_num(labels))
        self.risk_free = np.array([rate(day) for day in matrix.days.tolist()]) / self.per_year
        self.universe = row_means(np.where(matrix.issued, matrix.actual, np.nan))

    def periods(self, rows: Ints, periods_per_year: float | None = None) -> Periods:
        """Rebalancing at `rows`, with costs on the change in target weights."""
        rows = rows[self.resolved[rows]]
        traded = self._traded(rows, np.concatenate(([-1], rows[:-1]))[: len(rows)])
        return Periods(
            days=self.matrix.days[rows],
            sizers=self.matrix.sizers,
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
        matrix = self.matrix
        own = matrix.rebalance.nonzero()[0]
        rows = matrix.sized_rows[(matrix.sized_rows >= own[0]) & self.resolved[matrix.sized_rows]]
        starts = (rows - own[0]) % matrix.horizon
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
            for sizer, ratio in zip(matrix.sizers, sharpe(excess[starts == start], self.per_year).tolist(), strict=True)
        ]
        return pl.DataFrame(ratios, {"start": pl.Int64, "sizer": pl.String, "sharpe": pl.Float64}, orient="row")

    def breaches(self, sizer: str) -> dict[str, float]:
        """How often, over all start dates, and by how much a loss passed the budget."""
        column, budget = self.matrix.sizers.index(sizer), self.settings.loss_budget
        invested = self.resolved & (self.exposure[:, column] > 0)
        losses, exposure = -self.earned[invested, column], self.exposure[invested, column]
        beyond = losses[losses > budget]
        periods = len(losses) or np.nan
        return {
            "budget": budget,
            "periods": len(losses),
            "binding_share": float(
                (exposure < self.settings.max_leverage * self.settings.gross - 1e-9).sum() / periods
            ),
            "breach_rate": len(beyond) / periods,
            "mean_breach_loss": float(beyond.mean()) if len(beyond) else np.nan,
            "worst_loss": float(losses.max()) if len(losses) else np.nan,
        }

    def _gross(self, rows: Ints) -> Floats:
        idle = 1.0 if self.matrix.futures else 1 - self.exposure[rows]
        gross: Floats = self.earned[rows] + idle * self.risk_free[rows, None]
        return gross

    def _traded(self, rows: Ints, previous: Ints) -> Floats:
        """The summed absolute change from the weights at `previous`, where -1 is cash."""
        matrix = self.matrix
        place = np.full((len(matrix.days) + 1, len(matrix.symbols)), -1, np.int32)  # the spare last row is cash
        place[matrix.held_rows, matrix.held_columns] = np.arange(len(matrix.held_rows))
        before = np.full(len(matrix.days), -1)
        before[rows] = previous
        earlier = place[before[matrix.held_rows], matrix.held_columns]
        kept = self._by_session(np.minimum(matrix.held_weights, matrix.held_weights[:, earlier]) * (earlier >= 0))
        traded: Floats = self.exposure[rows] + self.exposure[previous] * (previous >= 0)[:, None] - 2 * kept[rows]
        return traded

    def _by_session(self, held: Floats) -> Floats:
        return np.array([np.bincount(self.matrix.held_rows, row, len(self.matrix.days)) for row in held], np.float64).T
