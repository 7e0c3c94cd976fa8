"""Killing `paper run` at random moments, and what an account holds afterwards."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import conformal_nt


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
