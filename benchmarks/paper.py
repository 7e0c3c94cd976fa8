"""A daily `paper run` of 60 symbols: with 20 years of history against 4, and against importing its libraries."""

import sys
import tempfile
from pathlib import Path

import polars as pl

import conformal_nt
from benchmarks.timing import CLI, in_turn, process, show

ROUNDS = 7
LIBRARIES = "import sqlite3, msgspec, numpy, polars, typer, nautilus_trader.live"


def daily_run(folder: Path, years: int, suffix: str):
    bars, path = conformal_nt.simulate_bars(60, 252 * years, seed=14, churn=0), folder / f"{years}.{suffix}"
    dates = iter(bars["timestamp"].unique().sort()[-ROUNDS - 1 :])

    def deliver() -> None:
        known = bars.filter(pl.col("timestamp") <= next(dates))
        known.write_csv(path) if suffix == "csv" else known.write_parquet(path)

    def run() -> float:
        deliver()
        return process(*CLI, "paper", "run", f"{path}.db").seconds

    deliver()
    conformal_nt.paper_init(f"{path}.db", path, sizer="inverse-width")
    return run


def main() -> None:
    for suffix, extra in (("parquet", ""), ("csv", ", pyarrow.csv")):
        with tempfile.TemporaryDirectory() as name:
            jobs = {years: daily_run(Path(name), years, suffix) for years in (20, 4)}
            times = in_turn(
                jobs | {"imports": lambda extra=extra: process(sys.executable, "-c", LIBRARIES + extra).seconds}, ROUNDS
            )
        show(f"paper run from {suffix}, 20 / 4 years", times[20], times[4])
        show(f"paper run from {suffix}, 20 years / its imports", times[20], times["imports"])


if __name__ == "__main__":
    main()
