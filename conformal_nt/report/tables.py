"""The tables that the page and the terminal both show, as text."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from conformal_nt.analysis.coverage import REGIMES


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def split(self, at: int) -> tuple["TextTable", "TextTable"]:
        """The columns before `at`, and those from it on, each with the first column."""
        header, *rows = ([row[0], *row[at:]] for row in (self.header, *self.rows))
        first = TextTable(self.title, self.header[:at], [row[:at] for row in self.rows])
        return first, TextTable("In more detail", header, rows)

    def transposed(self) -> "TextTable":
        header, *rows = map(list, zip(self.header, *self.rows, strict=True))
        return TextTable(self.title, header, rows)


def formatted(title: str, frame: pl.DataFrame, columns: dict[str, tuple[str, str]]) -> TextTable:
    """`columns` gives each shown column's heading and format."""

    def text(value: Any, form: str) -> str:
        return "-" if value is None or (isinstance(value, float) and math.isnan(value)) else format(value, form)

    rows = [[text(row[name], form) for name, (_, form) in columns.items()] for row in frame.iter_rows(named=True)]
    return TextTable(title, [heading for heading, _ in columns.values()], rows)


def performance_table(tables: dict[str, pl.DataFrame], basis: str, brief: bool = False) -> TextTable:
    columns = {
        "sizer": ("Sizer", ""),
        "sharpe": ("Sharpe", ".2f"),
        "sortino": ("Sortino", ".2f"),
        "ann_return": ("Return", ".1%"),
        "volatility": ("Volatility", ".1%"),
        "max_drawdown": ("Drawdown", ".1%"),
        "avg_turnover": ("Turnover", ".0%"),
    }
    if not brief:
        columns |= {
            "win_rate": ("Win rate", ".1%"),
            "avg_largest_weight": ("Largest weight", ".1%"),
            "effective_names": ("Effective names", ".1f"),
            "avg_exposure": ("Exposure", ".0%"),
            "ann_cost": ("Costs a year", ".2%"),
        }
    frame = tables["performance"].filter((pl.col("basis") == basis) | (pl.col("basis") == "benchmark"))
    return formatted("After costs" if basis == "net" else "Before costs", frame, columns)


def comparison_table(tables: dict[str, pl.DataFrame]) -> TextTable:
    columns = {
        "sizer": ("Sizer", ""),
        "baseline": ("Against", ""),
        "difference": ("Sharpe difference", "+.3f"),
        "low": ("95% from", "+.3f"),
        "high": ("to", "+.3f"),
        "p_value": ("p, corrected", ".3f"),
        "p_value_alone": ("p, alone", ".3f"),
        "ahead": ("Start dates ahead", ""),
        "break_even_bps": ("Order flips at (bps)", ".0f"),
    }
    frame = tables["comparisons"].with_columns(ahead=pl.format("{} of {}", "starts_ahead", "starts"))
    return formatted("Is the difference real?", frame, columns)


def calibrator_table(summary: dict[str, Any], tables: dict[str, pl.DataFrame], brief: bool = False) -> TextTable:
    columns = {
        "calibrator": ("Calibrator", ""),
        "coverage": ("Coverage", ".1%"),
        "error": ("±", ".1%"),
        "worst_symbol": ("Worst symbol", ".1%"),
        "worst_year": ("Worst year", ".1%"),
        "stress": ("Stress", ".1%"),
        "mean_width": ("Width", ".4f"),
        "interval_score": ("Score", ".4f"),
    }
    if not brief:
        columns |= {
            "gap": ("Gap", "+.1%"),
            **{regime: (regime.capitalize(), ".1%") for regime in REGIMES},
            "basket": ("Basket", ".1%"),
            "missed_below": ("Missed below", ".1%"),
            "missed_above": ("Missed above", ".1%"),
            "width_std": ("Width s.d.", ".4f"),
            "unbounded_share": ("Unbounded", ".1%"),
        }
    return formatted(f"Intervals at {100 * summary['settings']['coverage']:g}%", tables["calibrators"], columns)


def budget_tables(summary: dict[str, Any]) -> Iterator[TextTable]:
    if "risk_budget" in summary:
        columns = {
            "budget": ("Budget", ".1%"),
            "binding_share": ("Binding", ".0%"),
            "breach_rate": ("Breached", ".1%"),
            "mean_breach_loss": ("Mean breach", ".1%"),
            "worst_loss": ("Worst loss", ".1%"),
        }
        yield formatted("Risk budget, over all start dates", pl.DataFrame([summary["risk_budget"]]), columns)


def cell_table(cells: pl.DataFrame, brief: bool = False) -> TextTable:
    columns = {
        "cell": ("Cell", ""),
        "sizer": ("Sizer", ""),
        "sharpe": ("Sharpe", ".2f"),
        "deflated": ("Deflated", ".0%"),
    }
    if not brief:
        columns |= {
            "ann_return": ("Return", ".1%"),
            "max_drawdown": ("Drawdown", ".1%"),
            "coverage": ("Coverage", ".1%"),
            "difference": ("Sharpe less baseline's", "+.2f"),
            "p_value": ("p, corrected", ".3f"),
        }
    return formatted("Trials, best first, after costs", cells, columns)
