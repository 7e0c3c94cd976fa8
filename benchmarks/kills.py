"""Kill `paper run` at random moments, restart it, and compare the account with an unbroken one.

python -m benchmarks.kills [BARS START]
"""

import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import polars as pl

import conformal_nt

KILLS = 50


def stored(account: Path) -> list[list[tuple[object, ...]]]:
    """The state, the journal and the bars, byte for byte."""
    with closing(sqlite3.connect(account, timeout=30)) as connection:
        return [connection.execute(f"SELECT * FROM {table}").fetchall() for table in ("state", "journal", "bars")]


def killed_and_restarted(account: Path, kills: int, longest_wait: float) -> int:
    """Returns how many kills hit a running process. Four in five are timed from its first write."""
    rng, hits = random.Random(0), 0
    for kill in range(1, kills + 1):
        written = account.stat().st_mtime_ns
        command = [sys.executable, "-m", "conformal_nt", "paper", "run", account]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while kill % 5 and account.stat().st_mtime_ns == written and process.poll() is None:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, longest_wait if kill % 5 else 0.6))
            process.kill()
        hits += process.returncode < 0
    conformal_nt.paper_run(account)
    return hits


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
