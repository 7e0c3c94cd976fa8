"""A finished run, in memory and as a folder."""

import html
import json
import math
import os
import platform
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import polars as pl

from conformal_nt.atomic import locked, replacing
from conformal_nt.data.parsing.source import readable
from conformal_nt.data.sample import NOTICE
from conformal_nt.errors import InputError, option
from conformal_nt.report.page import render
from conformal_nt.state.formats import RUN_FORMAT
from conformal_nt.state.migrations.runs import can_draw_again

SUMMARY, REPORT = "summary.json", "report.html"


class RunTable:
    """One of a run's tables, as an attribute that an editor knows."""

    def __init__(self, description: str) -> None:
        self.__doc__ = description

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, run: "Run | None", owner: type) -> pl.DataFrame:
        if run is None or self.name not in run.tables:
            tables = f"; it has {', '.join(run.tables)}" if run else ""
            raise AttributeError(f"this run has no table {self.name!r}{tables}")
        return run.tables[self.name]


@dataclass(frozen=True, repr=False)
class Run:
    """A job's results. `summary` is the content of `summary.json`, and `verdict` its conclusion in words.

    Each of `tables` is a polars frame, an attribute such as `run.equity`, and a Parquet file in the run's folder. A job
    has those that apply to it. `timestamp` is the session's date, and quantities and weights are signed.
    """

    summary: dict[str, Any]
    tables: dict[str, pl.DataFrame]
    page: bytes | None = None
    """A page that was stored with it, where it cannot be drawn again; empty if that has gone."""

    intervals = RunTable("Each forecast, with its `lower` and `upper` bounds and its `actual` outcome.")
    weights = RunTable("The whole book's target weights at each decision; zero for a symbol that leaves.")
    fills = RunTable("Each fill's quantity, price, fee and reason.")
    actions = RunTable("Splits, dividends, borrow fees and halts, with the changes in quantity and cash.")
    positions = RunTable("Each position's quantity and weight, at every close.")
    equity = RunTable("Each book's cash, equity and interest, at every close of the window.")
    repairs = RunTable("Each change to the data, with the value before and after.")
    returns = RunTable("A study's return for each decision, before and after costs.")
    growth = RunTable("The growth of 1 in each book and in the benchmark.")
    performance = RunTable("Each sizer's measures, gross and net of costs, and the benchmark's.")
    comparisons = RunTable("The test of each pair of sizers.")
    starts = RunTable("The Sharpe ratios that other start dates would have given.")
    calendar = RunTable("Returns by year and by month.")
    exposure = RunTable("Long, short, gross and net exposure over time.")
    quantiles = RunTable("Outcomes by quantile of the forecast.")
    ic_by_year = RunTable("The rank correlation of forecasts with outcomes, by year.")
    risk = RunTable("At each close and level, the `var` and `es` of the next session, and the `loss` that followed.")
    risk_tests = RunTable("The loss bound's backtest, beside RiskMetrics and historical simulation.")
    risk_breaches = RunTable("The rates of breaches by year and by regime.")
    risk_shares = RunTable("Each position's share of the last loss bound.")
    calibrators = RunTable("Each calibrator's coverage, width and interval score.")
    coverage = RunTable("Coverage by year, fold, regime, symbol, basket and size of outcome.")
    paths = RunTable("The mean width and the level control's state, by session.")
    widths = RunTable("The distribution of the widths.")
    curve = RunTable("The coverage at nine levels.")
    cells = RunTable("A sweep's results, a row for each cell and sizer.")

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    def html(self) -> str:
        """The report, as one page that needs no network."""
        return self._rendered().decode()

    def save(self, folder: str | Path) -> None:
        """Write every file beside its place first, so that a failure leaves an earlier run whole."""
        folder = Path(folder)
        with _one_writer(folder), ExitStack() as staged, ThreadPoolExecutor(1) as writer:
            check_folder(folder, _kind(self.summary))

            def stage(name: str) -> Path:
                return staged.enter_context(replacing(folder / name))

            stage(SUMMARY).write_text(json.dumps(self.summary, indent=1, allow_nan=False), "utf-8")
            written = [
                writer.submit(table.write_parquet, stage(f"{name}.parquet"), compression="lz4")
                for name, table in self.tables.items()
            ]
            stage(REPORT).write_bytes(self._rendered())
            for table in written:
                table.result()

    def saved(self, folder: str | Path | None) -> Self:
        if folder is not None:
            self.save(folder)
        return self

    def _rendered(self) -> bytes:
        if self.page is None:
            return render(self.summary, self.tables)
        if not self.page:
            raise InputError(f"this run's {REPORT} is gone, and cannot be drawn again; its tables still open")
        return self.page

    def __repr__(self) -> str:
        return f"<Run of {self.summary['command']}: {self.verdict} Tables: {', '.join(self.tables)}>"

    def _repr_html_(self) -> str:
        page = html.escape(self.html())
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width:100%;height:800px;border:0"></iframe>'


TABLES = tuple(name for name, value in vars(Run).items() if isinstance(value, RunTable))


def make_run(command: str, summary: dict[str, Any], tables: dict[str, pl.DataFrame]) -> Run:
    libraries = ("conformal-nt", "nautilus_trader", "numpy", "polars", "scikit-learn")
    versions = {"python": platform.python_version()} | {library: version(library) for library in libraries}
    whole = {"run_format": RUN_FORMAT, "command": command} | summary | {"versions": versions, "tables": list(tables)}
    return Run(finite(whole), tables)


def finite(value: Any) -> Any:
    """JSON has no NaN: a figure that is undefined becomes null."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_run(folder: str | Path) -> Run:
    """Open a folder that any release of conformal-nt has written."""
    summary = _summary(Path(folder))
    if summary is None:
        raise InputError(f"{folder} is not a run folder: it has no {SUMMARY} from conformal-nt")
    page, report = None, Path(folder, REPORT)
    if not can_draw_again(summary, Path(folder)):
        page = report.read_bytes() if report.exists() else b""
    tables = {}
    for name in summary["tables"]:
        with readable(path := Path(folder, f"{name}.parquet"), pl.exceptions.PolarsError):
            tables[name] = pl.read_parquet(path, glob=False)
    return Run(summary, tables, page)


def check_folder(out: str | Path | None, command: str) -> None:
    """A run may replace an earlier run of the same command, and nothing else."""
    if out is None or not (folder := Path(out)).exists():
        return
    if not folder.is_dir():
        raise InputError(f"{option('out')}: {folder} is a file, and the run needs a folder")
    earlier = _summary(folder)
    if earlier and command not in (_kind(earlier), earlier["command"]):
        raise InputError(f"{option('out')}: {folder} holds the results of `{_kind(earlier)}`; choose another folder")
    names = (SUMMARY, REPORT, *(f"{name}.parquet" for name in TABLES))
    if not earlier and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{option('out')}: {folder / taken[0]} is not from a run and would be overwritten; choose another folder"
        )


def _kind(summary: dict[str, Any]) -> str:
    """A demo is a comparison, but must not replace one of the user's own."""
    return "demo" if NOTICE in summary["notes"] else str(summary["command"])


def _one_writer(folder: Path) -> AbstractContextManager[None]:
    """Two runs that finish together must not mix their files. The lock is kept out of the user's folder."""
    refusal = InputError(
        f"{option('out')}: {folder} could not be written, because another run has been saving for too long"
    )
    user = os.getuid() if hasattr(os, "getuid") else ""  # Windows gives each user a temporary folder
    return locked(Path(tempfile.gettempdir(), f"conformal-nt-{user}.lock"), refusal, wait_seconds=600)


def _summary(folder: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return summary if isinstance(summary, dict) and "run_format" in summary else None
