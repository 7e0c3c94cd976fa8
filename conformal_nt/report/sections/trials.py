"""A sweep's trials."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from conformal_nt.analysis.bootstrap import LEVEL
from conformal_nt.analysis.notes import named
from conformal_nt.report.blocks import Block, Summary, Tables, Text
from conformal_nt.report.sections.results import RELATIVE, RETURNS
from conformal_nt.report.tables import Column, TextTable, formatted

MOST_TRIALS = 2000
COLUMNS = {
    "cell": Column("Cell"),
    "sizer": Column("Sizer"),
    **{name: RETURNS[name] for name in ("sharpe", "ann_return", "max_drawdown")},
    "alpha": RELATIVE["alpha"],
    "deflated": Column("Deflated", ".0%", "the chance that its edge over the benchmark beats the best of luck"),
    "coverage": Column("Coverage", ".1%", "share of outcomes inside their intervals"),
    "difference": Column("Gap", "+z.2f", "its Sharpe ratio less that of the cell's baseline sizer"),
    "p_value": Column("p", ".3f", "the chance of that gap by luck, allowing for every cell"),
}


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "cells" in tables:
        yield from (Text(sentence, "warning") for sentence in warnings(tables["cells"]))
        yield trials_table(tables["cells"], MOST_TRIALS)


def trials_table(cells: pl.DataFrame, most: int) -> TextTable:
    shown = cells.head(most)
    some = f" (the best {most:,} of {cells.height:,}; cells.parquet has all)" if cells.height > most else ""
    table = formatted(f"Trials, best first, after costs{some}", shown, COLUMNS)
    return table.answered([_answer(trial) for trial in shown.iter_rows(named=True)])


def warnings(cells: pl.DataFrame) -> list[str]:
    """Each one once, with the cells that have it."""
    return [f"{named(labels)}: {warning}" for warning, labels in _cells_by_warning(cells).items()]


def other_notes(summary: Summary, tables: Tables) -> list[str]:
    """A run's notes, without those that repeat a cell's warning."""
    by_warning = _cells_by_warning(tables["cells"]) if "cells" in tables else {}
    repeated = {f"{cell}: {warning}" for warning, labels in by_warning.items() for cell in labels}
    return [note for note in summary["notes"] if note not in repeated]


def _cells_by_warning(cells: pl.DataFrame) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for cell, given in cells.unique("cell", keep="first", maintain_order=True).select("cell", "warnings").iter_rows():
        for warning in given:
            found.setdefault(warning, []).append(cell)
    return found


def _answer(trial: dict[str, Any]) -> str:
    standing = "Clear of luck." if (trial["deflated"] or 0) >= 1 - LEVEL else "Within luck."
    openings = (re.split(r"[:,]|\.$", warning)[0] for warning in trial["warnings"])
    return " ".join([standing, *(f"{opening}." for opening in dict.fromkeys(openings))])
