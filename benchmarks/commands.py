"""Every command, on a small panel and on one with 100 times the rows."""

import tempfile
from contextlib import chdir

import conformal_nt
from benchmarks.timing import CLI, process, show

COMMANDS = (
    "data check bars.csv",
    "data convert bars.csv --out converted.parquet",
    "compare bars.parquet --out compare",
    "calibrate compare/intervals.parquet --bars bars.parquet --out calibrate",
    "study compare/intervals.parquet --bars bars.parquet --out study",
    "risk compare/weights.parquet --bars bars.parquet --out risk",
    "paper init account.db bars.parquet --sizer equal --start {start}",
    "paper status account.db",
    "paper report account.db --out paper",
)


def timed(symbols: int, sessions: int) -> list[float]:
    with tempfile.TemporaryDirectory() as name, chdir(name):
        bars = conformal_nt.simulate_bars(symbols, sessions, seed=15)
        bars.write_csv("bars.csv")
        bars.write_parquet("bars.parquet")
        start = bars["timestamp"].unique().sort()[-25]
        return [process(*CLI, *command.format(start=start).split()).seconds for command in COMMANDS]


def main() -> None:
    for command, large, small in zip(COMMANDS, timed(500, 2500), timed(25, 500), strict=True):
        words = command.split()
        show(f"{' '.join(words[: 1 + (words[0] in ('data', 'paper'))])}, 500 x 2,500 / 25 x 500", large, small)


if __name__ == "__main__":
    main()
