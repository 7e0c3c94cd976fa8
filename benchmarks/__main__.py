"""Every benchmark, on simulated data: `uv run --group peers python -m benchmarks`."""

import subprocess
import sys

for name in ("comparison", "scale", "calibrators", "sweep", "paper", "loading", "commands", "kills", "honesty"):
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
