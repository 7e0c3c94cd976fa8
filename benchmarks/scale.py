"""How `compare` grows with symbols and with sessions."""

import tempfile
from pathlib import Path

from benchmarks.timing import CLI, Cost, process, show

WRITE = (
    "import sys, conformal_nt; conformal_nt.simulate_bars(*map(int, sys.argv[2:]), seed=12).write_parquet(sys.argv[1])"
)


def cost(symbols: int, sessions: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        bars = Path(folder, "bars.parquet")
        process(CLI[0], "-c", WRITE, bars, symbols, sessions)  # elsewhere, or a child would inherit its peak memory
        return process(*CLI, "compare", bars, "--out", Path(folder, "run"))


def main() -> None:
    base, wide, long = cost(300, 2520), cost(3000, 2520), cost(300, 25_200)
    show("compare, 3,000 / 300 symbols x 2,520 sessions", wide.seconds, base.seconds)
    show("compare, 25,200 / 2,520 sessions x 300 symbols", long.seconds, base.seconds)
    print(f"peak memory at 3,000 x 2,520: {wide.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
