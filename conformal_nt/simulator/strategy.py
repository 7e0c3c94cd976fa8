"""The strategy as our own simulations run it: every sizer at once, each on its own venue."""

from collections.abc import Callable, Mapping
from typing import Any

from nautilus_trader.model import OrderFilled
from nautilus_trader.trading import StrategyConfig

from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.pipeline.trader import Closing, Opening
from conformal_nt.simulator.accounts import VenueAccount
from conformal_nt.simulator.feed import SessionFeed
from conformal_nt.strategies.execution import ExecutingStrategy
from conformal_nt.strategies.failures import guarded
from conformal_nt.strategies.gateway import Execution
from conformal_nt.strategies.markers import MARKER, SessionOpen
from conformal_nt.trading.orders import Order


class VenueBySizer:
    def __init__(self, accounts: Mapping[str, VenueAccount]) -> None:
        self.accounts = accounts

    def engine_orders(self, order: Order, factory: Any) -> list[Any]:
        return self.accounts[order.sizer].engine_orders(order, factory)

    def execution(self, order: Order, event: OrderFilled) -> Execution:
        return self.accounts[order.sizer].execution(order, event)


class SimulatedStrategy(ExecutingStrategy):
    """Trades `feed`'s trader on its markers. `notify` is called once it has started, and each time that it is idle."""

    def __new__(cls, feed: SessionFeed, notify: Callable[[], None] = lambda: None) -> "SimulatedStrategy":
        return super().__new__(cls, _config())  # type: ignore[call-arg]

    def __init__(self, feed: SessionFeed, notify: Callable[[], None] = lambda: None) -> None:
        super().__init__(_config())
        self.trader, self.gateway = feed.trader, VenueBySizer(feed.accounts)
        self._days_ahead, self._notify = feed.days_ahead, notify

    def on_start(self) -> None:
        super().on_start()
        self.subscribe_data(MARKER)
        self._notify()

    def on_idle(self) -> None:
        self._notify()

    @guarded
    def on_data(self, data: Any) -> None:
        marker = data.data
        if isinstance(marker, SessionOpen):
            self.take(Opening(marker.ts_event // NANOS_PER_DAY - self._days_ahead, marker.quotes, marker.actions))
        else:
            self.take(Closing(marker.bars, marker.quotes))


def _config() -> StrategyConfig:
    return StrategyConfig(log_events=False, log_commands=False)
