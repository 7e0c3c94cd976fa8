"""What the dearer options cost, as multiples of a default `compare`.

python -m benchmarks.options [BARS.parquet PREDICTIONS.parquet]
"""

import sys
import tempfile
from pathlib import Path

import conformal_nt
from benchmarks.timing import CLI, in_turn, process, show

OPTIONS = (
    "--sizers equal,hrp",
    "--sizers equal,risk-parity",
    "--sizers equal,risk-budget",
    "--calibrator cqr",
    "--level dtaci",
    "--tail lower --levels 0.8,0.95",
    "--selection long-short --top-k 10",
    "--tranches 4",
    "--target-vol 0.08 --max-leverage 2",
    "--impact 0.1 --buffer 1.5 --min-traded-value 1e5",
)


def main(*paths: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bars, predictions = paths or (folder / "5000.parquet", folder / "run/intervals.parquet")
        for sessions in (500, 5000):
            conformal_nt.simulate_bars(60, sessions, seed=17).write_parquet(folder / f"{sessions}.parquet")
        compare = [*CLI, "compare", "--out", folder / "run"]
        versus = "calibrate --versus aci,mondrian,cqr"
        commands = {
            "default": [*compare, bars],
            versus: [*CLI, *versus.split(), predictions, "--bars", bars, "--out", folder / "calibrate"],
            "--selection rank": [*compare, bars, "--selection", "rank"],
        }
        commands |= {options: [*compare, bars, *options.split()] for options in OPTIONS}
        commands |= {size: [*compare, folder / f"{size}.parquet", "--model", "gbm"] for size in ("500", "5000")}
        times = in_turn({name: lambda one=one: process(*one).seconds for name, one in commands.items()}, rounds=1)
    for options in (versus, *OPTIONS):
        show(f"{options} / default", times[options], times["default"])
    show("long-short / long only, 20 positions", times["--selection long-short --top-k 10"], times["--selection rank"])
    show("--model gbm, 5,000 / 500 sessions", times["5000"], times["500"])


if __name__ == "__main__":
    main(*sys.argv[1:])
