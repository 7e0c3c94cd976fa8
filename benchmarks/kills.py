"""Kill `paper run` at random moments, restart it, and compare the account with an unbroken one.

python -m benchmarks.kills [BARS START]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

import conformal_nt
from tests.support.kills import killed_and_restarted, stored

KILLS = 50


def main() -> None:
    bars = conformal_nt.read_bars(sys.argv[1]).frame if sys.argv[1:] else conformal_nt.simulate_bars(60, 1500, churn=0)
    start = pl.Series([sys.argv[2]]).str.to_date()[0] if sys.argv[1:] else bars["timestamp"][bars.height // 2]
    with tempfile.TemporaryDirectory() as name:
        path, broken, unbroken = (Path(name, file) for file in ("bars.parquet", "broken.db", "unbroken.db"))
        bars.filter(pl.col("timestamp") <= start).write_parquet(path)
        conformal_nt.paper_init(broken, path, sizer="inverse-width", start=start)
        shutil.copy(broken, unbroken)
        bars.write_parquet(path)
        conformal_nt.paper_run(unbroken)
        hits = killed_and_restarted(broken, KILLS, longest_wait=0.1)
        same = stored(broken) == stored(unbroken)
    print(f"{hits} of {KILLS} kills hit a running process; identical to an unbroken run: {same}")
    sys.exit(not same)


if __name__ == "__main__":
    main()
