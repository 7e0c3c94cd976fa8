"""A finished run in the terminal: its main tables and its verdict. The page has the rest."""

from collections.abc import Iterator
from pathlib import Path

from conformal_nt.cli.terminal import console, show_table
from conformal_nt.report.blocks import Summary, Tables
from conformal_nt.report.page import scope, verdict_before_jumps
from conformal_nt.report.repairs import repair_sentences
from conformal_nt.report.run import REPORT, Run
from conformal_nt.report.sections import account, coverage, results, risk, sides, trials
from conformal_nt.report.tables import TextTable

MOST_TRIALS, MOST_WARNINGS, MOST_REPAIRS = 10, 5, 3


def show_run(run: Run, out: Path) -> None:
    summary, tables = run.summary, run.tables
    console.print(scope(summary))
    if standing := summary.get("account"):
        for tile in account.tiles(standing):
            console.print(f"{tile.name}: {tile.value} ({tile.detail}).")
        for message in standing["messages"]:
            console.print(message)
    console.print()
    for table in _tables(summary, tables):
        show_table(table)
    for finding in _findings(summary, tables):
        if finding not in run.verdict:
            console.print(finding)
    console.print(verdict_before_jumps(summary), style="bold")
    for sentence in summary.get("jumps", []):
        console.print(sentence, style="dim")
    if repairs := repair_sentences(summary.get("repairs", {})):
        console.print(f"Repairs: {' '.join(_first(repairs, MOST_REPAIRS))}", style="dim")
    for note in trials.other_notes(summary, tables):
        console.print(f"Note: {note}", style="dim")
    console.print(f"Report: {out / REPORT}", soft_wrap=True)


def _tables(summary: Summary, tables: Tables) -> Iterator[TextTable]:
    if "cells" in tables:
        yield trials.trials_table(tables["cells"], MOST_TRIALS).only("Sizer", "Sharpe", "Alpha", "Deflated")
    if "performance" in tables:
        yield _returns(summary, tables)
    if sides.has_shorts(tables):
        yield sides.sides_table(summary, tables).only("Longs", "Shorts", "Borrowing", "Mean net exposure")
    if "calibrators" in tables:
        overall = coverage.overall_table(summary, tables)
        if summary["command"] == "calibrate":
            table = overall.only(*overall.header[1:-1]).transposed()
            yield table._replace(rows=table.rows + coverage.detail_table(tables).transposed().rows)
        else:
            yield overall.only("Coverage", "±", "Worst symbol", "Worst year", "Width")
    if summary["command"] == "risk":
        books = risk.books_table(tables)
        yield books.only("Level", "Next bound", "Next shortfall", "Breached", "RiskMetrics")


def _returns(summary: Summary, tables: Tables) -> TextTable:
    """With short headings, to fit 80 columns."""
    yearly = summary["universe"]["ann_return"] is not None
    columns = {"total_return": results.RETURNS["total_return"]}
    if yearly:
        columns = {name: results.RETURNS[name] for name in ("sharpe", "ann_return", "volatility")}
        columns["ann_return"] = columns["ann_return"]._replace(heading="Return")
        columns["alpha"] = results.RELATIVE["alpha"]
    columns |= {"max_drawdown": results.RETURNS["max_drawdown"], "avg_turnover": results.TRADING["avg_turnover"]}
    performance = tables["performance"]
    title = "After costs, yearly" if yearly else "After costs"
    return results.measures_table(title, summary, performance.filter(performance["basis"] != "gross"), columns)


def _findings(summary: Summary, tables: Tables) -> Iterator[str]:
    if "cells" in tables:
        yield from _first(trials.warnings(tables["cells"]), MOST_WARNINGS)
    if "calibrators" in tables:
        yield from coverage.too_small(tables)
    for table in results.budget_table(summary):
        yield f"Loss budget. {table.rows[0][-1]}"
    for finding in ("risk", "signal"):
        if finding in summary:
            yield summary[finding]["text"]


def _first(sentences: list[str], most: int) -> list[str]:
    more = len(sentences) - most
    return sentences if more <= 0 else [*sentences[:most], f"The report has {more} more."]
