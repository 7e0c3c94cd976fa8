"""The engine logs and swallows whatever a handler raises, Ctrl-C included. This keeps it."""

import signal
import threading
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, Concatenate, Protocol

from nautilus_trader.trading import Strategy


class Failing(Protocol):
    failure: BaseException | None

    def fail(self, error: BaseException) -> None: ...


def guarded[S: Failing, **P](handler: Callable[Concatenate[S, P], None]) -> Callable[Concatenate[S, P], None]:
    """Hand the first exception to `fail`, and do nothing more after it."""

    @wraps(handler)
    def guard(strategy: S, /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            if strategy.failure is None:
                handler(strategy, *args, **kwargs)
            else:
                strategy.fail(strategy.failure)
        except BaseException as error:
            strategy.fail(error)

    return guard


def keep_interrupts(strategy: Failing) -> Callable[[], Any]:
    """Record Ctrl-C on the strategy while it runs, and return the call that undoes this.

    A signal that arrives while the engine runs is raised on entry to the next handler, before any `try` in it. A
    program that has its own handler keeps it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return lambda: None

    def interrupted(number: int, frame: FrameType | None) -> None:
        strategy.failure = strategy.failure or KeyboardInterrupt()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupted)
    return lambda: signal.signal(signal.SIGINT, signal.default_int_handler)


class GuardedStrategy(Strategy):
    """A strategy that keeps its first fault, and asks the engine to shut down."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.on_reset()

    def on_reset(self) -> None:
        self.failure: BaseException | None = None
        self._release_interrupts: Callable[[], Any] = lambda: None
        self._alerts = 0

    def on_start(self) -> None:
        self._release_interrupts = keep_interrupts(self)

    def on_stop(self) -> None:
        self._release_interrupts()

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.shutdown_system(f"conformal-nt stopped: {error!r}")

    def raise_if_failed(self) -> None:
        """Call this after a run: the engine returns normally even when a handler has raised."""
        if self.failure is not None:
            raise self.failure

    def call_after(self, seconds: float, action: Callable[[], None]) -> None:
        """In a backtest, a call for the present comes after all of the present's data."""
        self._alerts += 1
        name, moment = f"{self.strategy_id}-{self._alerts}", self.clock.timestamp_ns() + int(seconds * 1e9)
        self.clock.set_time_alert_ns(name, moment, lambda _: self.call_guarded(action), allow_past=True)

    @guarded
    def call_guarded(self, action: Callable[[], None]) -> None:
        action()
