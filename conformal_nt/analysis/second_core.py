"""A process that imports the bootstrap library, which takes a second, while the first core runs the job."""

import importlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_pipes: list[Any] = []


@contextmanager
def second_core(*modules: str) -> Iterator[None]:
    """Within this block `submit` uses the other process. Only a script with a `__main__` guard may open it."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_serve, args=(theirs, modules), daemon=True)
    worker.start()
    theirs.close()
    _pipes.append(ours)
    try:
        yield
    finally:
        _pipes.remove(ours)
        worker.kill()


def submit[T](function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """Start `function` on the second core if one is open, and return the call that gives its result."""
    if not _pipes:
        return lambda: function(*arguments)
    pipe = _pipes[-1]
    pipe.send((function, arguments))
    result: Callable[[], T] = pipe.recv
    return result


def _serve(pipe: Any, modules: tuple[str, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(10)  # the job's own threads come first
    for module in modules:
        importlib.import_module(module)
    try:
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(*arguments))
    except EOFError:  # the job ended first
        return
