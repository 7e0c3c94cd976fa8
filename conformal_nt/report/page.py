"""The report: one offline page."""

from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from jinja2 import Environment, StrictUndefined, Template

from conformal_nt.report import interval_figures, sizer_figures
from conformal_nt.report.charts import Figure
from conformal_nt.report.tables import (
    TextTable,
    budget_tables,
    calibrator_table,
    cell_table,
    comparison_table,
    performance_table,
)

TITLES = {
    "compare": "Sizers compared in NautilusTrader",
    "study": "Sizers compared on labels",
    "calibrate": "Prediction intervals",
    "paper": "Paper account",
    "strategy": "Strategy results",
    "sweep": "Sweep",
}


class Section(NamedTuple):
    title: str
    tables: list[TextTable]
    figures: list[Figure]


def render(summary: dict[str, Any], tables: dict[str, pl.DataFrame]) -> bytes:
    sections = []
    if "cells" in tables:
        sections.append(Section("Trials", [cell_table(tables["cells"])], []))
    if "performance" in tables:
        results = [performance_table(tables, "net"), performance_table(tables, "gross"), *budget_tables(summary)]
        sections += [
            Section("Results", results, [*sizer_figures.growth_figures(tables), sizer_figures.headline_figure(tables)]),
            Section("Evidence", [comparison_table(tables)], [*sizer_figures.evidence_figures(tables)]),
            Section("Weights", [], [*sizer_figures.weight_figures(tables)]),
        ]
    if "calibrators" in tables:
        figures = [
            *interval_figures.coverage_figures(summary, tables),
            *interval_figures.width_figures(summary, tables),
            *interval_figures.symbol_figure(tables),
        ]
        sections.append(Section("Intervals", [*calibrator_table(summary, tables).split(8)], figures))
    shown = [section for section in sections if section.figures or any(table.rows for table in section.tables)]
    page = _template().render(title=TITLES[summary["command"]], summary=summary, sections=shown)
    # Escaping keeps this mark out of users' text, and bytes spare five megabytes a decoding and an encoding.
    return page.encode().replace(b"<!--plotly-->", _plotly(), 1)


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def _plotly() -> bytes:
    """The script that the plotly package ships, read without importing the package."""
    package = find_spec("plotly")
    assert package
    assert package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
