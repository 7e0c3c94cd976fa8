"""How a long job says how far it is."""

from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    def __call__[T](self, items: Iterable[T], total: int, label: str) -> Iterable[T]: ...


def silent[T](items: Iterable[T], total: int, label: str) -> Iterable[T]:
    return items


def bars[T](items: Iterable[T], total: int, label: str) -> Iterable[T]:
    """A progress bar on standard error, where that is a terminal or a notebook."""
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        return items
    from rich.progress import track

    return track(items, label, total, console=console, transient=True)
