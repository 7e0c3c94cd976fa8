"""Each side of a book that sells short."""

from collections.abc import Iterator

import polars as pl

from conformal_nt.report.blocks import Block, Summary, Tables
from conformal_nt.report.sections.coverage import standing
from conformal_nt.report.sections.results import measures_table
from conformal_nt.report.tables import Column, TextTable, formatted

SIDES = {
    "long_return": Column("Longs", "+z.1%", "what they added to the return each year, after costs, not compounded"),
    "short_return": Column("Shorts", "+z.1%", "the same for the shorts, after the cost of borrowing"),
    "ann_borrow_cost": Column("Borrowing", ".2%", "yearly fees on what was sold short, as a share of equity"),
    "avg_exposure": Column("Mean gross exposure", ".0%", "longs plus shorts, over equity"),
    "avg_net_exposure": Column("Mean net exposure", "+z.0%", "longs less shorts, over equity"),
}
TAILS = {
    "group": Column("Side"),
    "labels": Column("Outcomes", ",", "of the positions taken at rebalances"),
    "coverage": Column("Coverage", ".1%", "share that did not pass the bound on the side where the position loses"),
    "error": Column("±", ".1%", "half of a 95% interval for that share"),
}


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if has_shorts(tables):
        yield sides_table(summary, tables)
        yield _losing_tails(summary, tables)


def has_shorts(tables: Tables) -> bool:
    return "exposure" in tables and bool((tables["exposure"]["short"] > 0).any())


def sides_table(summary: Summary, tables: Tables) -> TextTable:
    return measures_table("Each side's yearly return", summary, tables["performance"].filter(basis="net"), SIDES)


def _losing_tails(summary: Summary, tables: Tables) -> TextTable:
    rows = tables["coverage"].filter(pl.col("calibrator") == tables["calibrators"]["calibrator"][0], by="losing tail")
    coverage, tail = summary["settings"]["coverage"], summary["settings"]["tail"]
    answers = []
    for row in rows.iter_rows(named=True):
        losing = "lower" if row["group"].startswith("longs") else "upper"
        if tail in ("both", losing):
            answers.append(standing(row, (1 + coverage) / 2 if tail == "both" else coverage))
        else:
            answers.append(f"No promise: this run has no {losing} bound.")
    note = "Each bound of a two-sided interval is allowed half of the misses." if tail == "both" else ""
    return formatted("Coverage on each side's losing tail", rows, TAILS, note).answered(answers)
