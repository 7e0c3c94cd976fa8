"""A whole four-sizer `compare` against peers that only replay its weights.

python -m benchmarks.comparison [BARS.parquet [PREDICTIONS.parquet]]
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import conformal_nt
from benchmarks.timing import CLI, in_turn, process, show

SHAPES = ((20, 8000), (60, 5000), (500, 1500), (1500, 600))
PEERS = ("ml4t", "nautilus")
FROM_PYTHON = "import sys, conformal_nt; conformal_nt.compare(sys.argv[1], predictions=sys.argv[2], out=sys.argv[3])"


def against_peers(label: str, bars: Path, predictions: Path | None, folder: Path, rounds: int = 1) -> None:
    own, given = folder / "own", folder / "given"
    process(*CLI, "compare", bars, "--out", own)
    if predictions is None:
        predictions = folder / "predictions.parquet"
        pl.read_parquet(own / "intervals.parquet").select("timestamp", "symbol", "prediction").write_parquet(
            predictions
        )
    commands = {
        "--predictions": [*CLI, "compare", bars, "--predictions", predictions, "--out", given],
        "from Python": [sys.executable, "-c", FROM_PYTHON, bars, predictions, given],
        "built-in forecaster": [*CLI, "compare", bars, "--out", own],
    } | {peer: [sys.executable, "-m", "benchmarks.replay", peer, given, bars] for peer in PEERS}
    times = in_turn(
        {name: lambda command=command: process(*command).seconds for name, command in commands.items()}, rounds
    )
    faster = min(PEERS, key=times.__getitem__)
    print(f"{label}: " + ", ".join(f"{peer} {times[peer]:.1f} s" for peer in PEERS))
    for name in ("--predictions", "from Python", "built-in forecaster"):
        show(f"  compare, {name} / {faster}", times[name], times[faster])


def main(*paths: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if paths:
            against_peers(paths[0], Path(paths[0]), Path(paths[1]) if paths[1:] else None, folder, rounds=3)
            return
        for symbols, sessions in SHAPES:
            conformal_nt.simulate_bars(symbols, sessions, seed=11).write_parquet(folder / "bars.parquet")
            against_peers(f"{symbols} symbols x {sessions} sessions", folder / "bars.parquet", None, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
