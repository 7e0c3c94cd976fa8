"""Kill `broker sync --send` at random moments, at a broker that fills in part, refuses, answers late and reports late.

python -m benchmarks.broker_kills
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.mirrors import Mirror, kill_syncs, long_short_feed
from tests.support.python_broker import VARIABLE

KILLS, KILLS_A_DECISION = 50, 5


def main() -> None:
    hits, faults, states = 0, [], Counter()
    while hits < KILLS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ[VARIABLE] = str(Path(folder, "broker.db"))
            mirror = Mirror(long_short_feed(Path(folder)), os.environ[VARIABLE])
            for decision in range(3):
                if decision:
                    mirror.next_session()
                hits += kill_syncs(mirror, min(KILLS_A_DECISION, KILLS - hits), longest_delay=1.0, seed=hits)
                faults += mirror.faults()
                print(f"{hits} kills, {len(faults)} faults", flush=True)
            states += Counter(state for (state,) in mirror.stored("SELECT state FROM broker_orders"))
    print(f"{hits} kills hit a running sync. Orders: {dict(states)}. Faults: {faults or 'none'}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
