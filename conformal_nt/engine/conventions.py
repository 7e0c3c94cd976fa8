"""How to talk to the engine, for a run that keeps its own ledger and raises its own errors."""

from decimal import Decimal
from typing import Any

from nautilus_trader.common import CacheConfig, LoggerConfig, LogLevel
from nautilus_trader.model import OrderSide
from nautilus_trader.portfolio import PortfolioConfig

QUIET = LoggerConfig(stdout_level=LogLevel.OFF, bypass_logging=True)
SMALL_CACHE = CacheConfig(bar_capacity=2, tick_capacity=2)  # the default reserves 2.5 MB an instrument
UNMARKED = PortfolioConfig(bar_updates=False, equity_curve=False)
ORDER_RATE = "10000000/00:00:01"  # the default of 100 a second applies to simulated time too


def purge(cache: Any, now: int) -> None:
    """Forget closed orders and positions, which slow every later fill. Our own journal has them."""
    cache.purge_closed_orders(now)
    cache.purge_closed_positions(now)
    cache.purge_account_events(now)


def side_of(quantity: Decimal) -> OrderSide:
    return OrderSide.BUY if quantity > 0 else OrderSide.SELL
