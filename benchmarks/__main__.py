"""Every benchmark, on simulated data: `uv run --group peers python -m benchmarks`."""

import subprocess
import sys

SPEED = ("comparison", "options", "scale", "risk", "calibrators", "sweep", "paper", "loading", "commands")
SOUNDNESS = ("intervals", "honesty", "kills", "broker_kills")

for name in (*SPEED, *SOUNDNESS):
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
