"""The engine logs and swallows whatever a handler raises, Ctrl-C included. This keeps it."""

import atexit
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, Concatenate, Protocol

UNCLAIMED: list[BaseException] = []


@atexit.register
def _fail_the_process() -> None:
    """A node gives no handle on a strategy that it built from a config, so nobody may ask whether it failed."""
    if UNCLAIMED:
        print("A ConformalStrategy failed, and its run's results are not valid:", file=sys.stderr)
        traceback.print_exception(UNCLAIMED[0])
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)  # the only way to change the exit status from here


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
    """Record Ctrl-C on the strategy, and return the call that undoes this.

    A signal that arrives while the engine runs is raised on entry to the next handler, before any `try` in it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return lambda: None

    def interrupted(number: int, frame: FrameType | None) -> None:
        if strategy.failure is None:
            strategy.failure = KeyboardInterrupt()
            UNCLAIMED.append(strategy.failure)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupted)
    return lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
