"""Running a node where an event loop may already be running, as in a notebook."""

import asyncio
import gc
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def in_own_loop[T](job: Callable[[], T]) -> T:
    """Run `job` here, or in another thread if this one has an event loop.

    The engine's objects must be freed by the thread that made them, so each thread collects its own.
    """
    if not _has_loop():
        return _freed_on_failure(job)
    gc.collect()
    with ThreadPoolExecutor(1) as beside:
        return beside.submit(_freed, job).result()


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _freed[T](job: Callable[[], T]) -> T:
    result = _freed_on_failure(job)
    gc.collect()
    return result


def _freed_on_failure[T](job: Callable[[], T]) -> T:
    try:
        return job()
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # or whoever keeps the error would keep the node
        gc.collect()
        raise
