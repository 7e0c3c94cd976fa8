"""A 48-cell study sweep against the same 48 studies run one by one.

python -m benchmarks.sweep [PREDICTIONS.parquet]
"""

import json
import sys
import tempfile
from itertools import product
from pathlib import Path

import conformal_nt
from benchmarks.timing import CLI, process, show

AXES = {
    "calibrator": ["adaptive", "mondrian", "mondrian-aci"],
    "coverage": [0.8, 0.9],
    "top-k": [5, 10, 15, 20],
    "cost-bps": [5, 20],
}


def main(path: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        predictions, grid = Path(path or Path(name, "predictions.parquet")).resolve(), Path(name, "grid.toml")
        if path is None:
            conformal_nt.compare(conformal_nt.simulate_bars(60, 4800, seed=13)).intervals.write_parquet(predictions)
        axes = "".join(f"{option} = {json.dumps(values)}\n" for option, values in AXES.items())
        grid.write_text(f"predictions = {json.dumps(str(predictions))}\n[grid]\n{axes}")
        together = process(*CLI, "sweep", grid, "--out", Path(name, "sweep")).seconds
        singly = sum(
            process(
                *CLI, "study", predictions, "--out", Path(name, "study"), *map("--{}={}".format, AXES, values)
            ).seconds
            for values in product(*AXES.values())
        )
    show("48-cell sweep / 48 studies", together, singly)


if __name__ == "__main__":
    main(*sys.argv[1:])
