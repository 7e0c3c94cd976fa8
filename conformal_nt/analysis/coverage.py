"""Where intervals hold and where they do not."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from conformal_nt.analysis.hac import variance_of_sum
from conformal_nt.analysis.matrix import SessionMatrix, dates, row_means
from conformal_nt.arrays import Bools, Floats, Ints, known

REGIMES = ("calm", "middle", "turbulent")
STRESS = "stress (top tenth)"
BY_OUTCOME = "size of return (selected on the outcome)"
LEAST_BLOCKS = 4
LASTING_SHARE = 0.25


class Coverage:
    """Diagnostics over the intervals that were bounded and whose labels have resolved.

    A session is one observation, however many symbols it has, and errors use Newey-West with twice the horizon in
    lags: symbols move together, and labels overlap. Each error is the half-width of a 95% interval.
    """

    def __init__(self, matrix: SessionMatrix, target: float) -> None:
        self.matrix, self.target = matrix, target
        self.width: Floats = matrix.upper - matrix.lower
        self.bounded: Bools = self.width < np.inf
        self.judged: Bools = self.bounded & known(matrix.actual)
        self.below: Bools = matrix.actual < matrix.lower
        self.above: Bools = matrix.actual > matrix.upper
        self.hit: Bools = self.judged & ~self.below & ~self.above

    def pooled(self) -> tuple[float, float]:
        """The coverage of all labels, and its error."""
        _, coverage, error = self._rates(self.hit.sum(1)[:, None], self.judged.sum(1)[:, None])
        return float(coverage[0]), float(error[0])

    def overall(self) -> dict[str, float]:
        matrix, judged = self.matrix, self.judged
        count = judged.sum() or np.nan
        widths = self.width[judged]
        shortfall = (matrix.lower - matrix.actual)[self.below].sum() + (matrix.actual - matrix.upper)[self.above].sum()
        since = int(self.bounded.any(1).argmax())
        coverage, error = self.pooled()
        return {
            "labels": int(judged.sum()),
            "coverage": coverage,
            "error": error,
            "gap": coverage - self.target,
            "missed_below": float(self.below.sum() / count),
            "missed_above": float(self.above.sum() / count),
            "mean_width": float(widths.sum() / count),
            "width_std": float(widths.std()) if len(widths) else np.nan,
            "interval_score": float((widths.sum() + 2 / (1 - self.target) * shortfall) / count),
            "unbounded_share": float(1 - self.bounded[since:].sum() / (matrix.issued[since:].sum() or 1)),
        }

    def by_group(self) -> pl.DataFrame:
        """Columns `by`, `group`, `labels`, `coverage` and `error`."""
        matrix = self.matrix
        hits, counts = self.hit.sum(1)[:, None], self.judged.sum(1)[:, None]

        def of_sessions(by: str, names: Sequence[object], member: Bools) -> pl.DataFrame:
            return self._table(by, names, hits * member, counts * member)

        def of_cells(by: str, cells: dict[str, Bools]) -> pl.DataFrame:
            sums = ([(part & cell).sum(1) for cell in cells.values()] for part in (self.hit, self.judged))
            return self._table(by, list(cells), *map(np.transpose, sums))

        years: Ints = dates(matrix.days).dt.year().to_numpy()
        folds = list(dict.fromkeys(matrix.fold.tolist()))
        state, size = matrix.state[1], np.abs(matrix.actual)
        low, high, stressed = _quantiles(state[counts[:, 0] > 0], (1 / 3, 2 / 3, 0.9))
        small, large = _quantiles(size[self.judged], (1 / 3, 2 / 3))
        regimes = np.transpose([state <= low, (state > low) & (state <= high), state > high, state > stressed])
        sizes = {"small": size <= small, "medium": (size > small) & (size <= large), "large": size > large}
        tables = [
            of_sessions("year", np.unique(years).tolist(), years[:, None] == np.unique(years)),
            of_sessions("fold", folds, matrix.fold[:, None] == folds),
            of_sessions("regime", (*REGIMES, STRESS), regimes),
            self._table("symbol", matrix.symbols.to_list(), self.hit, self.judged),
            of_cells("basket", {"traded basket": matrix.traded}),
            of_cells(BY_OUTCOME, sizes),
        ]
        return pl.concat(tables).filter(pl.col("labels") > 0)

    def path(self) -> pl.DataFrame:
        """Each session's mean width, the level control's state, and the market's."""
        matrix = self.matrix
        path = {
            "width": row_means(self.width),
            "miss_rate": matrix.mean_of("miss_rate"),
            "stretch": matrix.mean_of("stretch"),
            "state": matrix.state[1],
        }
        return pl.DataFrame({"timestamp": dates(matrix.days)} | path, nan_to_null=True).drop_nulls("width")

    def width_quantiles(self) -> pl.DataFrame:
        shares = np.linspace(0, 1, 1001)
        widths = np.sort(self.width[self.bounded])
        at = np.rint(shares * (len(widths) - 1)).astype(int)
        return pl.DataFrame({"share": shares, "width": widths[at] if len(widths) else np.nan * shares})

    def _rates(self, hits: Ints | Bools, counts: Ints | Bools) -> tuple[Ints, Floats, Floats]:
        labels, lags = counts.sum(0), 2 * self.matrix.horizon
        total = np.where(labels, labels, np.nan)
        coverage = hits.sum(0) / total
        blocks = (counts > 0).sum(0) / lags
        # Centring on the sample's own rate hides about one block's variance, which matters in a short group.
        inflation = np.where(blocks >= LEAST_BLOCKS, blocks / np.maximum(blocks - 1, 1), np.nan)
        variance = variance_of_sum(hits - np.nan_to_num(coverage) * counts, lags) * inflation
        return labels, coverage, 1.96 * np.sqrt(variance) / total

    def _table(self, by: str, names: Sequence[object], hits: Ints | Bools, counts: Ints | Bools) -> pl.DataFrame:
        labels, coverage, error = self._rates(hits, counts)
        columns = {
            "by": by,
            "group": [str(name) for name in names],
            "labels": labels,
            "coverage": coverage,
            "error": error,
        }
        return pl.DataFrame(columns, nan_to_null=True)


def coverage_tables(matrices: dict[str, SessionMatrix], target: float) -> dict[str, pl.DataFrame]:
    """The diagnostics of several calibrators, side by side."""
    coverages = {name: Coverage(matrix, target) for name, matrix in matrices.items()}
    tables = {"calibrators": pl.DataFrame([{"calibrator": name} | one.overall() for name, one in coverages.items()])}
    for table, make in {
        "coverage": Coverage.by_group,
        "paths": Coverage.path,
        "widths": Coverage.width_quantiles,
    }.items():
        tables[table] = pl.concat(
            make(one).select(pl.lit(name).alias("calibrator"), pl.all()) for name, one in coverages.items()
        )
    worst = _headline_groups(tables["coverage"])
    tables["calibrators"] = tables["calibrators"].join(worst, on="calibrator", how="left", maintain_order="left")
    return tables


def _headline_groups(groups: pl.DataFrame) -> pl.DataFrame:
    coverage, by, labels = pl.col("coverage"), pl.col("by"), pl.col("labels")

    def worst(kind: str) -> pl.Expr:
        """A group with few labels is mostly noise."""
        return coverage.filter(by == kind, labels >= LASTING_SHARE * labels.filter(by == kind).max()).min()

    return groups.group_by("calibrator").agg(
        worst_symbol=worst("symbol"),
        worst_year=worst("year"),
        stress=coverage.filter(by == "regime", pl.col("group") == STRESS).first(),
        **{regime: coverage.filter(by == "regime", pl.col("group") == regime).first() for regime in REGIMES},
        basket=coverage.filter(by == "basket").first(),
    )


def coverage_verdict(tables: dict[str, pl.DataFrame], target: float) -> str:
    main = tables["calibrators"].row(0, named=True)
    if not main["labels"]:
        return "No bounded interval has a resolved label yet."
    symbols = tables["coverage"].filter(calibrator=main["calibrator"], by="symbol")["coverage"].to_numpy()
    return (
        f"The {main['calibrator']} intervals held {main['coverage']:.1%} of {main['labels']:,} outcomes against "
        f"a target of {target:.1%}, and between {symbols.min():.1%} and {symbols.max():.1%} by symbol."
    )


def _quantiles(values: Floats, shares: tuple[float, ...]) -> list[float]:
    ordered = np.sort(values[known(values)])
    return [ordered[int(share * (len(ordered) - 1))] if len(ordered) else np.nan for share in shares]
