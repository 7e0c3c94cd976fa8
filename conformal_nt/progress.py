"""How a long job says how far it is."""

import sys
from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    def __call__[T](self, items: Iterable[T], total: int, label: str) -> Iterable[T]: ...


def silent[T](items: Iterable[T], total: int, label: str) -> Iterable[T]:
    return items


def on_terminal[T](items: Iterable[T], total: int, label: str) -> Iterable[T]:
    """A progress bar on standard error, where that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total, console=Console(stderr=True), transient=True)
