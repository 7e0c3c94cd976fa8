"""What a page is made of. `assets/page.html` draws each kind of block, and `TextTable` too."""

from typing import Any, NamedTuple

import polars as pl

from conformal_nt.report.tables import TextTable

type Summary = dict[str, Any]
type Tables = dict[str, pl.DataFrame]
type Block = Text | Sentences | Tiles | TextTable | Figure | Choice | Explorer


class Text(NamedTuple):
    text: str
    style: str = ""
    """`finding`, `warning` or `quiet`."""


class Sentences(NamedTuple):
    title: str
    sentences: list[str]
    compact: bool = False
    """Short entries, which can stand in columns."""


class Tile(NamedTuple):
    name: str
    value: str
    detail: str = ""


class Tiles(NamedTuple):
    tiles: list[Tile]


class Figure(NamedTuple):
    title: str
    caption: str
    spec: dict[str, Any]
    wide: bool = False


class Choice(NamedTuple):
    """A menu that shows one option's blocks at a time, starting with the first."""

    label: str
    options: dict[str, list[Block]]


class Explorer(NamedTuple):
    """A part that the browser builds from packed tables: `holdings` or `symbols`."""

    name: str
    caption: str


class Section(NamedTuple):
    title: str
    blocks: list[Block]


def percent(share: float) -> str:
    """A level or a limit, with only the digits that it has.

    >>> percent(0.99), percent(1 - 0.975)
    ('99%', '2.5%')
    """
    return f"{100 * share:.6g}%"
