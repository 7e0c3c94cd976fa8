"""Where intervals hold and where they do not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import Cells, dates
from conformal_nt.analysis.hac import student, variance_of_sum, variances_of_runs
from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.conformal import CURVE_LEVELS

REGIMES = ("calm", "middle", "turbulent")
STRESS = "stress (top tenth)"
BY_OUTCOME = "size of return (selected on the outcome)"
LEAST_BLOCKS = 4
BARTLETT_SHORTFALL = 5 / 6  # of an overlap's variance, what twice the horizon in lags recovers
LASTING_SHARE = 0.25


class Coverage:
    """Diagnostics over the window's intervals that were bounded and whose labels have resolved.

    A session is one observation, however many symbols it has, and errors use Newey-West with twice the horizon in
    lags: symbols move together, and labels overlap. Each error is the half-width of a 95% interval.
    """

    def __init__(self, cells: Cells, target: float, first_row: int | None = None) -> None:
        self.cells, self.target = cells, target
        self.first_row = cells.first_row if first_row is None else first_row
        self.issued: Bools = cells.issued & (cells.row >= self.first_row)
        self.bounded: Bools = self.issued & (cells.width < np.inf)
        self.judged: Bools = self.bounded & known(cells.actual)
        self.below: Bools = self.judged & (cells.actual < cells.lower)
        self.above: Bools = self.judged & (cells.actual > cells.upper)
        self.hit: Bools = self.judged & ~self.below & ~self.above
        self.hits, self.counts = cells.by_session(self.hit)[:, None], cells.by_session(self.judged)[:, None]

    def pooled(self) -> tuple[float, float]:
        """The coverage of all labels, and its error."""
        coverage, error = rates(self.hits, self.counts, self.cells.horizon)
        return float(coverage[0]), float(error[0])

    def overall(self) -> dict[str, float]:
        cells, judged = self.cells, self.judged
        count = judged.sum() or np.nan
        widths = cells.width[judged]
        below, above = self.below.nonzero()[0], self.above.nonzero()[0]
        shortfall = (cells.lower[below] - cells.actual[below]).sum() + (cells.actual[above] - cells.upper[above]).sum()
        coverage, error = self.pooled()
        return {
            "labels": int(judged.sum()),
            "coverage": coverage,
            "error": error,
            "gap": coverage - self.target,
            "missed_below": float(len(below) / count),
            "missed_above": float(len(above) / count),
            "mean_width": float(widths.sum() / count),
            "width_std": float(widths.std()) if len(widths) else np.nan,
            "interval_score": float((widths.sum() + 2 / (1 - self.target) * shortfall) / count),
            "unbounded_share": float(1 - self.bounded.sum() / (self.issued.sum() or 1)),
        }

    def by_group(self) -> pl.DataFrame:
        """Columns `by`, `group`, `labels`, `coverage` and `error`, and whether it has enough labels to be `counted`."""
        cells = self.cells

        def of_sessions(by: str, names: Sequence[object], member: Bools) -> pl.DataFrame:
            hits, counts = self.hits * member, self.counts * member
            return _table(by, names, counts.sum(0), *rates(hits, counts, cells.horizon, (self.hits, self.counts)))

        def of_cells(by: str, groups: dict[str, Bools], hit: Bools = self.hit) -> pl.DataFrame:
            hits, counts = (
                np.transpose([cells.by_session(part & group) for group in groups.values()])
                for part in (hit, self.judged)
            )
            return _table(by, list(groups), counts.sum(0), *rates(hits, counts, cells.horizon))

        years: Ints = dates(cells.days).dt.year().to_numpy()
        folds = list(dict.fromkeys(cells.fold.tolist()))
        state, size = cells.state[1], np.abs(cells.actual)
        small, large = quantiles(size[self.judged], (1 / 3, 2 / 3))
        sizes = {"small": size <= small, "medium": (size > small) & (size <= large), "large": size > large}
        losing = np.where(cells.side > 0, self.below, self.above)
        sides = {"longs, above their lower bound": cells.side > 0, "shorts, under their upper bound": cells.side < 0}
        tables = [
            of_sessions("year", np.unique(years).tolist(), years[:, None] == np.unique(years)),
            of_sessions("fold", folds, cells.fold[:, None] == folds),
            of_sessions("regime", (*REGIMES, STRESS), regimes_of(state, self.counts[:, 0] > 0)),
            self._by_symbol(),
            of_cells("basket", {"traded basket": cells.side != 0}),
            of_cells("losing tail", sides, self.judged & ~losing),
            of_cells(BY_OUTCOME, sizes),
        ]
        labels = pl.col("labels")
        # A year is judged by its sessions, or a panel that has grown would hide its early years.
        sessions = dict(zip(*np.unique(years[self.counts[:, 0] > 0].astype(str), return_counts=True), strict=True))
        by_year = pl.col("group").replace_strict(list(map(str, sessions)), list(map(int, sessions.values())), default=0)
        size_of = pl.when(by="year").then(by_year).otherwise(labels)
        return (
            pl.concat(tables)
            .filter(labels > 0)
            .with_columns(counted=size_of >= LASTING_SHARE * size_of.max().over("by"))
        )

    def curve(self) -> pl.DataFrame:
        """What the same calibrator's intervals at nine levels would have held."""
        first_day = self.cells.days[self.first_row]
        tallies = [labels.tally for labels in self.cells.labels if labels.tally and labels.day >= first_day]
        if not tallies:
            return pl.DataFrame(schema=dict.fromkeys(("target", "coverage", "error"), pl.Float64))
        counts, hits = np.array(tallies, np.float64).transpose(1, 0, 2)
        coverage, error = rates(hits, counts, self.cells.horizon)
        return pl.DataFrame({"target": CURVE_LEVELS, "coverage": coverage, "error": error}, nan_to_null=True)

    def path(self) -> pl.DataFrame:
        """Each session's mean width, the level control's state, and the market's."""
        cells = self.cells
        path = {
            "width": cells.session_means(cells.width),
            "miss_rate": cells.mean_of("miss_rate"),
            "stretch": cells.mean_of("stretch"),
            "state": cells.state[1],
        }
        frame = pl.DataFrame({"timestamp": dates(cells.days)} | path, nan_to_null=True)
        return frame.slice(self.first_row).drop_nulls("width")

    def width_quantiles(self) -> pl.DataFrame:
        shares = np.linspace(0, 1, 1001)
        widths = np.sort(self.cells.width[self.bounded])
        at = np.rint(shares * (len(widths) - 1)).astype(int)
        return pl.DataFrame({"share": shares, "width": widths[at] if len(widths) else np.nan * shares})

    def _by_symbol(self) -> pl.DataFrame:
        cells, lags = self.cells, 2 * self.cells.horizon
        columns = cells.column[self.judged].astype(np.uint16)  # which numpy sorts in linear time
        hits, labels = self.hit[self.judged].take(columns.argsort(kind="stable")), np.bincount(columns)
        names, labels = cells.symbols.gather(labels.nonzero()[0]).to_list(), labels[labels > 0]
        if not names:
            return _table("symbol", [], labels, np.zeros(0), np.zeros(0))
        coverage = np.add.reduceat(hits, labels.cumsum() - labels, dtype=np.int64) / labels
        variance = variances_of_runs(hits - coverage.repeat(labels), labels, lags)
        return _table("symbol", names, labels, coverage, _error(variance, labels / lags) / labels)


def rates(
    hits: Floats, counts: Floats, horizon: int, whole: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats]:
    """Each column's share of hits, and its error, from a row for each session.

    One year holds too few independent labels to measure its own error: a year with few misses looks too sure. So
    where the columns are parts of a `whole`, each has at least the error that the whole implies for its size.
    """
    lags, labels = 2 * horizon, counts.sum(0)
    total = np.where(labels, labels, np.nan)
    coverage = hits.sum(0) / total
    variance = variance_of_sum(hits - np.nan_to_num(coverage) * counts, lags)
    error = _error(variance, (counts > 0).sum(0) / lags)
    if whole is not None and whole[1].any():
        whole_error = rates(*whole, horizon)[1] * whole[1].sum()
        implied = whole_error * np.sqrt(np.square(counts).sum(0) / np.square(whole[1]).sum())
        error = np.where(known(error), np.maximum(error, implied), np.nan)
    return coverage, error / total


def regimes_of(state: Floats, counted: Bools) -> Bools:
    """For each session, whether it is calm, middle, turbulent and stressed, among the `counted` ones."""
    low, high, stressed = quantiles(state[counted], (1 / 3, 2 / 3, 0.9))
    return np.transpose([state <= low, (state > low) & (state <= high), state > high, state > stressed])


def coverage_tables(calibrations: dict[str, Cells], target: float) -> dict[str, pl.DataFrame]:
    """The diagnostics of several calibrators side by side, all from the first one's first decision."""
    first_row = next(iter(calibrations.values())).first_row
    coverages = {name: Coverage(cells, target, first_row) for name, cells in calibrations.items()}
    makers = {
        "coverage": Coverage.by_group,
        "paths": Coverage.path,
        "widths": Coverage.width_quantiles,
        "curve": Coverage.curve,
    }
    tables = {
        table: pl.concat(
            make(one).select(pl.lit(name).alias("calibrator"), pl.all()) for name, one in coverages.items()
        )
        for table, make in makers.items()
    }
    rows = [
        {"calibrator": name} | one.overall() | _headline_groups(tables["coverage"].filter(calibrator=name))
        for name, one in coverages.items()
    ]
    names = {f"worst_{kind}_name": pl.String for kind in ("symbol", "year")}
    return {"calibrators": pl.DataFrame(rows, schema_overrides=names)} | tables


def coverage_verdict(tables: dict[str, pl.DataFrame], target: float) -> str:
    main = tables["calibrators"].row(0, named=True)
    if not main["labels"]:
        return "No bounded interval has a resolved label yet."
    return (
        f"The {main['calibrator']} intervals held {main['coverage']:.1%} of {main['labels']:,} outcomes against a "
        f"target of {target:.1%}. The worst symbol was {main['worst_symbol_name']}, at {main['worst_symbol']:.1%}, and "
        f"the worst year {main['worst_year_name']}, at {main['worst_year']:.1%}."
    )


def quantiles(values: Floats, shares: tuple[float, ...]) -> list[float]:
    ordered = np.sort(values[known(values)])
    return [ordered[int(share * (len(ordered) - 1))] if len(ordered) else np.nan for share in shares]


def _error(variance: Floats, blocks: Floats) -> Floats:
    """Of a sum. Centring on the sample's own rate hides about one block's variance, and few blocks make it unsure."""
    blocks = np.where(blocks >= LEAST_BLOCKS, blocks, np.nan)
    return student(1.5 * blocks) * np.sqrt(variance / BARTLETT_SHORTFALL * blocks / (blocks - 1))


def _table(by: str, names: Sequence[object], labels: Floats | Ints, coverage: Floats, error: Floats) -> pl.DataFrame:
    columns = {"group": pl.Series([str(name) for name in names], dtype=pl.String), "labels": labels.astype(np.int64)}
    frame = pl.DataFrame(columns | {"coverage": coverage, "error": error}, nan_to_null=True)
    return frame.select(pl.lit(by).alias("by"), pl.all())


def _headline_groups(groups: pl.DataFrame) -> dict[str, Any]:
    """A group with under a quarter of the largest one's size is mostly noise, so it is named as the worst of none."""
    figures: dict[str, Any] = {}
    for kind in ("symbol", "year"):
        own = groups.filter(by=kind)
        name, coverage = next(
            own.filter("counted").sort("coverage", "group").select("group", "coverage").iter_rows(), (None, np.nan)
        )
        figures |= {
            f"worst_{kind}": coverage,
            f"worst_{kind}_name": name,
            f"{kind}s_too_small": int((~own["counted"]).sum()),
        }
    named = dict(groups.filter(pl.col("by").is_in(["regime", "basket"])).select("group", "coverage").iter_rows())
    keys = {"stress": STRESS, **{regime: regime for regime in REGIMES}, "basket": "traded basket"}
    return figures | {key: named.get(group, np.nan) for key, group in keys.items()}
