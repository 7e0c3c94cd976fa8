"""A run's tables and summary, put together from its journal."""

import math
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.books import daily_periods, equity_table, fills_table
from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.grid import Grid, dates
from conformal_nt.analysis.labelled import LabelledReturns
from conformal_nt.analysis.performance import UNIVERSE, Periods, drawdown, growth, measures, per_year, weight_measures
from conformal_nt.analysis.signal import describe_signal, rank_ic
from conformal_nt.analysis.significance import start_comparisons, verdict
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.inputs.load import Inputs
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.plugins import plugin_name
from conformal_nt.report.run import RUN_FORMAT, Run

SUSPECT_FALL, SUSPECT_RISE = -0.45, 0.9


class Findings:
    """Add the sizers' results with `add_books` or `add_study`, then `finish`."""

    def __init__(self, command: str, inputs: Inputs, pipeline: Pipeline, journal: Journal) -> None:
        self.command, self.inputs, self.pipeline, self.journal = command, inputs, pipeline, journal
        self.settings = settings = inputs.settings
        self.grid = grid_of(pipeline, journal)
        self.sessions_per_year = settings.sessions_per_year or per_year(self.grid.days)
        self.counts = dict(pipeline.counts)
        self.notes = list(inputs.notes)
        self.tables: dict[str, pl.DataFrame] = {}
        self.summary: dict[str, Any] = {}
        self.rivals: dict[str, Grid] = {}
        self.curve: list[tuple[str, float, float, float]] = []
        self._add_comparisons: Callable[[], None] = lambda: None

    def require_forecasts(self) -> None:
        settings = self.settings
        if not self.grid.issued.any():
            raise InputError(
                f"nothing traded: no forecast was made in {self._span()}. A model needs 63 sessions for its built-in "
                f"features, {settings.horizon} for labels (--horizon) and {settings.min_train} to train (--min-train)"
            )

    def require_positions(self) -> None:
        self.require_forecasts()
        grid, settings = self.grid, self.settings
        if not np.isfinite(grid.lower).any():
            raise InputError(
                f"nothing traded: no interval was bounded in {self._span()}. A pool needs "
                f"{math.ceil(settings.coverage / (1 - settings.coverage) - 1e-9)} labels, which take "
                f"{settings.horizon + 1} sessions to resolve"
                + (", and a second fold" if settings.refresh == "fold" else "")
            )
        if not grid.rebalance.any():
            raise InputError(
                f"nothing traded: no session from {settings.start or 'the first bounded interval'} to "
                f"{date_of(grid.days[-1])} had predictions and bars for {settings.quorum:.0%} of the "
                "live symbols (--quorum)"
            )
        if not grid.traded.any():
            raise InputError("nothing traded: at no rebalance had a symbol a positive forecast and a bounded interval")

    def add_books(self) -> None:
        fills, equity = fills_table(self.journal), equity_table(self.journal)
        periods = daily_periods(self.grid, fills, equity, self.inputs.rate, self.sessions_per_year)
        self.tables |= {"fills": fills, "equity": equity}
        self._add_sizers(periods, self._labelled(), headline="net")
        for sizer, figures in self.summary["sizers"].items():
            figures["fees_paid"] = round(float(fills.filter(sizer=sizer)["fee"].sum()), 2)
            figures["final_equity"] = round(equity.filter(sizer=sizer)["equity"][-1], 2)

    def add_study(self, sparse: bool) -> None:
        labelled, rows = self._labelled(), self.grid.rebalance.nonzero()[0]
        periods = labelled.periods(rows, per_year(self.grid.days[rows]) if sparse else None)
        if not len(periods.days):
            raise InputError("nothing traded: no basket has a resolved label")
        self.counts["basket_members_without_a_label"] = labelled.unlabelled
        self.tables["returns"] = _long(periods, periods.sizers, {"return": periods.gross, "net_return": periods.net})
        self._add_sizers(periods, labelled, headline="gross")

    def finish(self, sources: dict[str, dict[str, str]]) -> Run:
        settings, grid = self.settings, self.grid
        intervals = grid.intervals()
        with ThreadPoolExecutor(1) as beside:
            ranking = beside.submit(rank_ic, intervals, settings.horizon)
            self._add_coverage()
        warns, signal = describe_signal(ic := ranking.result())
        self._add_comparisons()
        self._note_jumps()
        if settings.predictions is not None:
            self.notes.append(
                "These are your own predictions. If their model was chosen on these dates, they are not out of sample."
            )
        if self.command == "calibrate":
            self.summary["verdict"] = _coverage_verdict(self.tables, settings.coverage)
        self.counts["unbounded_intervals"] = int(np.isinf(grid.lower).sum())
        tables = {"intervals": intervals} | self.tables
        summary = {
            "verdict": self.summary.pop("verdict"),
            "signal": {"warning": warns, "text": signal},
            "ic": ic,
            **self.summary,
            "data": {
                "symbols": len(grid.symbols),
                "sessions": len(grid.days),
                "first": str(date_of(grid.days[0])),
                "last": str(date_of(grid.days[-1])),
                "sessions_per_year": self.sessions_per_year,
                "market_state": grid.state[0],
            },
            "notes": self.notes,
            "repairs": {name: count for name, count in (self.inputs.repairs | self.counts).items() if count},
            "settings": settings.to_json(),
            "inputs": sources,
        }
        return make_run(self.command, summary, tables)

    def _span(self) -> str:
        days = self.grid.days
        return f"{len(days)} sessions, {date_of(days[0])} to {date_of(days[-1])}"

    def _labelled(self) -> LabelledReturns:
        return LabelledReturns(self.grid, self.settings, self.inputs.rate, self.sessions_per_year)

    def _add_sizers(self, periods: Periods, labelled: LabelledReturns, headline: str) -> None:
        self.periods = periods
        comparisons = start_comparisons(periods)
        grid, names = self.grid, [*periods.sizers, UNIVERSE]
        weights = grid.weights()
        first_held = int(grid.traded[grid.rebalance].any(1).argmax())
        held = weight_measures(weights, int(grid.rebalance.sum()), first_held)
        bases = {name: np.column_stack((getattr(periods, name), periods.universe)) for name in ("gross", "net")}
        measured = {
            name: {
                basis: measures(returns[:, column], periods.risk_free, periods.per_year)
                for basis, returns in bases.items()
            }
            for column, name in enumerate(names)
        }
        sizers = {
            name: measured[name][headline]
            | held[name]
            | {"ann_cost": cost, "n_obs": len(periods.days)}
            | measured[name]
            for name, cost in zip(periods.sizers, (periods.cost.mean(0) * periods.per_year).tolist(), strict=True)
        }
        if "risk-budget" in sizers:
            self.summary["risk_budget"] = labelled.breaches("risk-budget")
        self.summary |= {"headline_basis": headline, "sizers": sizers, "universe": measured[UNIVERSE]["gross"]}
        rows = [
            {"sizer": name, "basis": basis}
            | figures
            | held.get(name, {})
            | {"ann_cost": sizers.get(name, {}).get("ann_cost")}
            for name in names
            for basis, figures in measured[name].items()
            if name != UNIVERSE or basis == "gross"
        ]
        starts = labelled.by_start()
        excess = bases["net"] - periods.risk_free[:, None]
        curves = {"value": growth(bases["net"]), "drawdown": drawdown(bases["net"]), "excess": excess}
        self.tables |= {
            "weights": weights,
            "performance": pl.DataFrame(rows),
            "starts": starts,
            "growth": _long(periods, names, curves),
        }
        self.summary["periods_per_year"] = periods.per_year
        self._note_pooled_widths()

        def add_comparisons() -> None:
            table = self.tables["comparisons"] = comparisons(starts)
            self.summary |= {"verdict": verdict(table, periods), "comparisons": table.to_dicts()}

        self._add_comparisons = add_comparisons

    def _note_jumps(self) -> None:
        grid = self.grid
        rows, columns = ((grid.returns < SUSPECT_FALL) | (grid.returns > SUSPECT_RISE)).nonzero()
        if len(rows) and not self.pipeline.market.futures:
            first = f"{grid.symbols[int(columns[0])]} on {date_of(grid.days[rows[0]])}"
            self.notes.append(
                f"{len(rows)} daily move(s) about halve or double a price, the first of them {first}. They are "
                "taken as real; if they are unadjusted splits, the results are wrong. See `data check`."
            )

    def _note_pooled_widths(self) -> None:
        grid = self.grid
        if "inverse-width" in grid.sizers:
            weights = self.tables["weights"].filter(pl.col("weight") > 0, sizer="inverse-width")
            spreads = weights.group_by("timestamp").agg(
                spread=pl.col("width").max() / pl.col("width").min(), n=pl.len()
            )
            if spreads.select((pl.col("spread") < 1 + 1e-9).all() & (pl.col("n") > 1).any()).item():
                self.notes.append(
                    "This calibrator gives every symbol the same width, so inverse-width is equal weight."
                )

    def _add_coverage(self) -> None:
        grids = {plugin_name(self.settings.calibrator): self.grid} | self.rivals
        coverages = {name: Coverage(grid, self.settings.coverage) for name, grid in grids.items()}
        self.summary["calibrators"] = overall = {name: one.overall() for name, one in coverages.items()}
        self.tables["calibrators"] = pl.DataFrame([{"calibrator": name} | row for name, row in overall.items()])
        for table, make in (
            ("coverage", Coverage.by_group),
            ("paths", Coverage.path),
            ("widths", Coverage.width_quantiles),
        ):
            parts = [make(one).select(pl.lit(name).alias("calibrator"), pl.all()) for name, one in coverages.items()]
            self.tables[table] = pl.concat(parts)
        schema = {"calibrator": pl.String, "target": pl.Float64, "coverage": pl.Float64, "error": pl.Float64}
        self.tables["curve"] = pl.DataFrame(self.curve, schema, orient="row")


def grid_of(pipeline: Pipeline, journal: Journal) -> Grid:
    return Grid(journal, pipeline.market.symbols, list(pipeline.sizers), pipeline.settings.horizon)


def make_run(command: str, summary: dict[str, Any], tables: dict[str, pl.DataFrame]) -> Run:
    libraries = ("conformal-nt", "nautilus_trader", "numpy", "polars", "scikit-learn", "arch")
    versions = {"python": platform.python_version()} | {library: version(library) for library in libraries}
    whole = {"run_format": RUN_FORMAT, "command": command} | summary | {"versions": versions, "tables": list(tables)}
    return Run(finite(whole), tables)


def _coverage_verdict(tables: dict[str, pl.DataFrame], target: float) -> str:
    main = tables["calibrators"].row(0, named=True)
    if not main["labels"]:
        return "No bounded interval has a resolved label yet."
    symbols = tables["coverage"].filter(calibrator=main["calibrator"], by="symbol")["coverage"].to_numpy()
    return (
        f"The {main['calibrator']} intervals held {main['coverage']:.1%} of {main['labels']:,} outcomes against "
        f"a target of {target:.1%}, and between {symbols.min():.1%} and {symbols.max():.1%} by symbol."
    )


def _long(periods: Periods, names: list[str], columns: dict[str, np.ndarray]) -> pl.DataFrame:
    sizers = pl.Series("sizer", names).gather(np.tile(np.arange(len(names)), len(periods.days)))
    values = (pl.Series(name, grid.ravel()) for name, grid in columns.items())
    return pl.DataFrame([dates(periods.days.repeat(len(names))), sizers, *values])


def finite(value: Any) -> Any:
    """JSON has no NaN: a figure that is undefined becomes null."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
