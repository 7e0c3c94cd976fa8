"""The engine logs and swallows whatever a handler raises, Ctrl-C included. This keeps it."""

import signal
import threading
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, Concatenate, Protocol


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
