"""Engine settings for a run that keeps its own ledger and raises its own errors."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nautilus_trader.common import CacheConfig, LoggerConfig, LogLevel
from nautilus_trader.portfolio import PortfolioConfig

QUIET = LoggerConfig(stdout_level=LogLevel.OFF, bypass_logging=True)
SMALL_CACHE = CacheConfig(bar_capacity=2, tick_capacity=2)  # the default reserves 2.5 MB an instrument
UNMARKED = PortfolioConfig(bar_updates=False, equity_curve=False)
ORDER_RATE = "10000000/00:00:01"  # the default of 100 a second applies to simulated time too


@contextmanager
def without_pandas() -> Iterator[None]:
    """Building an engine imports pandas, if it can, only to log its version. That is a tenth of a whole run."""
    if "pandas" in sys.modules or threading.active_count() > 1:
        yield
        return
    sys.modules["pandas"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["pandas"]
