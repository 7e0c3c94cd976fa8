"""Side-by-side timing."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

CLI = [sys.executable, "-m", "conformal_nt"]


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def process(*command: object) -> Cost:
    """A whole process, from its start to its exit."""
    start = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turn(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each job's median. They take turns, so that a slow spell of the machine falls on all of them."""
    times = [{name: job() for name, job in jobs.items()} for _ in range(rounds)]
    return {name: statistics.median(round_[name] for round_ in times) for name in jobs}


def show(label: str, ours: float, theirs: float, unit: str = "s") -> None:
    print(f"{label:<62} {ours:9.3f} / {theirs:9.3f} {unit:<2} = {ours / theirs:.3g}", flush=True)
