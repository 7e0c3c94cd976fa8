"""`sweep`: plan the cells, run those that are not cached, and rank them."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from conformal_nt.atomic import replacing
from conformal_nt.data.inputs import describe_sources
from conformal_nt.days import day_of
from conformal_nt.errors import InputError, option
from conformal_nt.progress import Progress, on_terminal
from conformal_nt.report.run import Run, check_folder, make_run
from conformal_nt.research.sweeps.grid import Cell, cache_key, cells_of
from conformal_nt.research.sweeps.ranking import ranked, sweep_verdict
from conformal_nt.research.sweeps.tasks import forecast, trials
from conformal_nt.research.sweeps.workers import FailedTask, Runner, Task, workers
from conformal_nt.settings.config_file import read_toml
from conformal_nt.settings.reading import ReadOptions
from conformal_nt.settings.run import TABLES, Settings, SizingOptions

FORECAST_OPTIONS = (
    *ReadOptions.__struct_fields__,
    "given",
    "end",
    "horizon",
    "delisting_return",
    "model",
    "features",
    "contracts",
    "min_train",
    "refit_every",
    "train_window",
)
NOTES = [
    "A sweep tries one start date. Confirm a winner with `compare` or `study`, which try several.",
]


@dataclass
class Planned:
    cell: Cell
    settings: Settings
    hashes: dict[str, str]
    key: str

    def key_of(self, settings: Settings, *more: Any) -> str:
        used = {
            role: digest
            for role, digest in self.hashes.items()
            if role == "bars" or getattr(settings, role) is not None
        }
        return cache_key(settings, used, *more)

    @property
    def forecast_settings(self) -> Settings:
        return Settings(
            calibrator="split",
            pool_window=1,
            curve=False,
            **{name: getattr(self.settings, name) for name in FORECAST_OPTIONS},
        )


def sweep(
    grid: str | Path | Mapping[str, Any],
    *,
    out: str | Path,
    holdout: Any = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    jumps: str | Path | None = None,
    progress: Progress = on_terminal,
) -> Run:
    """Run each cell of `grid`, a TOML file or the same as a dictionary. Finished cells are kept in `out/cache`.

    `jumps` replaces the grid's option of that name.
    """
    table, folder = (
        (grid, Path.cwd()) if isinstance(grid, Mapping) else (read_toml(Path(grid)), Path(grid).absolute().parent)
    )
    if jumps is not None:
        table = {**table, "jumps": ReadOptions(jumps=jumps).jump_policy or str(Path(jumps).expanduser().absolute())}
    check_folder(out, "sweep")
    try:
        holdout_date = Settings(start=holdout).start
    except InputError:
        raise InputError(f"{option('holdout')}: expected a date such as 2024-01-02; the value is {holdout!r}") from None
    cells = cells_of(table, folder)
    job = _Sweep(Path(out, "cache"), day_of(holdout_date) if holdout_date else None, progress)
    plan = job.plan(cells)
    pending = [one for one in plan if not job.path(one).exists()]
    with workers(scheduler, jobs) as run:
        job.run_cells(pending, job.share_forecasts(pending, run), run)

    done = [one for one in plan if one.cell.label not in job.failed]
    if not done:
        raise InputError(f"every cell failed; the first because: {next(iter(job.failed.values()))}")
    found = [{"cell": one.cell.label} | trial for one in done for trial in json.loads(job.path(one).read_bytes())]
    table_of_trials = ranked(found, len(done))
    best = table_of_trials.row(0, named=True)
    whole = next(trial for trial in found if (trial["cell"], trial["sizer"]) == (best["cell"], best["sizer"]))
    held_out = whole["holdout"]
    summary = {
        "verdict": " ".join([sweep_verdict(table_of_trials, held_out), *whole["jumps"]]),
        "jumps": whole["jumps"],
        "best": best,
        "holdout": held_out,
        "cells": len(cells),
        "cells_from_cache": len(plan) - len(pending),
        "failed": job.failed,
        "notes": [f"The cell {label} failed: {message}" for label, message in job.failed.items()]
        + list(dict.fromkeys(f"{trial['cell']}: {warning}" for trial in found for warning in trial["warnings"]))
        + NOTES,
        "settings": json.loads(json.dumps({**table, "holdout": holdout_date}, default=str)),
        "inputs": job.sources,
    }
    return make_run("sweep", summary, {"cells": table_of_trials}).saved(out)


class _Sweep:
    def __init__(self, cache: Path, holdout: int | None, progress: Progress) -> None:
        self.cache, self.holdout, self.progress = cache, holdout, progress
        self.failed: dict[str, str] = {}
        self.sources: dict[str, dict[str, str]] = {}

    def path(self, one: Planned) -> Path:
        return self.cache / f"{one.key}.json"

    def plan(self, cells: list[Cell]) -> list[Planned]:
        plan, hashed = [], dict[tuple[Any, ...], dict[str, str]]()
        for cell in cells:
            try:
                settings = Settings.from_options(cell.options | {"all_starts": False, "versus": (), "curve": False})
                if cell.mode == "study":
                    settings.refuse_beyond(SizingOptions, "study", "predictions", "model")
                # The label and the family choose which of a run log's files is read.
                tables = (cell.bars, settings.label, settings.family, *(getattr(settings, role) for role in TABLES))
                identity = tuple(str(table) if isinstance(table, str | Path | None) else id(table) for table in tables)
                if identity not in hashed:
                    described = describe_sources(cell.bars, settings)
                    self.sources |= {f"{role} {len(hashed) + 1}": source for role, source in described.items()}
                    hashed[identity] = {role: source["sha256"] for role, source in described.items()}
                one = Planned(cell, settings, hashed[identity], "")
                one.key = one.key_of(settings, cell.mode, self.holdout)
                plan.append(one)
            except InputError as error:
                self.failed[cell.label] = error.on_command_line
        return plan

    def share_forecasts(self, pending: list[Planned], run: Runner) -> dict[str, pl.DataFrame | FailedTask]:
        """For each cell that uses a model, its predictions, made once per model and data set."""
        modelled = [one for one in pending if one.settings.predictions is None]
        names = {one.key: f"{one.key_of(one.forecast_settings)}.parquet" for one in modelled}
        tasks: dict[str, Task] = {
            names[one.key]: (forecast, (one.cell.bars, one.forecast_settings)) for one in modelled
        }
        made: dict[str, Any] = {
            name: pl.read_parquet(self.cache / name) for name in tasks if (self.cache / name).exists()
        }
        tasks = {name: task for name, task in tasks.items() if name not in made}
        for name, result in self.progress(run(tasks), len(tasks), "Forecasting"):
            made[name] = result
            if not isinstance(result, FailedTask):
                with replacing(self.cache / name) as scratch:
                    result.write_parquet(scratch)
        return {key: made[name] for key, name in names.items()}

    def run_cells(self, pending: list[Planned], forecasts: dict[str, pl.DataFrame | FailedTask], run: Runner) -> None:
        groups: dict[str, list[Planned]] = defaultdict(list)
        for one in pending:
            if isinstance(made := forecasts.get(one.key), FailedTask):
                self.failed[one.cell.label] = made.message
            else:
                free = one.settings.replace(cost_bps=0, half_spread_bps=0)
                groups[one.key_of(free) if one.cell.mode == "study" and not free.impact else one.key].append(one)
        tasks: dict[str, Task] = {}
        for name, group in groups.items():
            shared = {"predictions": forecasts[group[0].key], "model": "ridge"} if group[0].key in forecasts else {}
            variants = [one.settings.replace(**shared) for one in group]
            tasks[name] = (trials, (group[0].cell.mode, group[0].cell.bars, variants, self.holdout))
        for name, results in self.progress(run(tasks), len(tasks), "Running cells"):
            for number, one in enumerate(groups[name]):
                if isinstance(results, FailedTask):
                    self.failed[one.cell.label] = results.message
                else:
                    with replacing(self.path(one)) as scratch:
                        scratch.write_text(json.dumps(results[number]))
