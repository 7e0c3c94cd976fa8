"""What each sizer earned and paid, beside the benchmark."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import polars as pl

from conformal_nt.analysis.performance import UNIVERSE
from conformal_nt.report.blocks import Block, Figure, Summary, Tables, percent
from conformal_nt.report.charts import (
    bars,
    chart,
    date_axis,
    each,
    line,
    log_scale,
    name_axis,
    number_axis,
    percent_axis,
)
from conformal_nt.report.tables import Column, TextTable, formatted

SIZER = {"sizer": Column("Sizer")}
RETURNS = {
    "sharpe": Column("Sharpe", "z.2f", "yearly return over the risk-free rate, divided by volatility"),
    "sortino": Column("Sortino", "z.2f", "the same, divided by the volatility of losses alone"),
    "ann_return": Column("Yearly return", "z.1%", "compounded"),
    "total_return": Column("Total return", "z,.1%", "over the whole window"),
    "volatility": Column("Volatility", ".1%", "standard deviation of returns, yearly"),
    "max_drawdown": Column("Drawdown", "z.1%", "the worst fall from a peak"),
    "win_rate": Column("Win rate", ".1%", "share of periods with a gain"),
}
RELATIVE = {
    "alpha": Column("Alpha", "+z.1%", "yearly return beyond what its beta explains"),
    "beta": Column("Beta", "z.2f", "its move for each 1 that the benchmark moves"),
    "tracking_error": Column("Tracking error", ".1%", "yearly volatility of its return less the benchmark's"),
    "information_ratio": Column("Information ratio", "+z.2f", "that difference's yearly mean, over tracking error"),
}
TRADING = {
    "avg_turnover": Column("Turnover", ".0%", "half of the value traded, over equity, per rebalance"),
    "ann_cost": Column("Yearly costs", ".2%", "fees, impact and borrowing, as a share of equity"),
    "avg_exposure": Column("Mean gross exposure", ".0%", "longs plus shorts, over equity"),
    "avg_largest_weight": Column("Mean largest weight", ".1%", "the largest position, averaged over time"),
    "largest_weight": Column("Largest weight ever", ".1%", "as a share of equity"),
    "effective_names": Column("Effective names", ".1f", "how many equal positions would be as concentrated"),
}
YEARLY = {"sharpe", "sortino", "ann_return", "volatility", "ann_cost", "ann_borrow_cost", "long_return", "short_return"}
HEADLINE = {
    "sharpe": "Sharpe ratio",
    "ann_return": "Yearly return",
    "max_drawdown": "Worst drawdown",
    "avg_turnover": "Turnover per rebalance",
}


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "performance" not in tables:
        return
    yield returns_table(summary, tables, "net")
    yield from _growth_figures(summary, tables)
    yield benchmark_table(summary, tables)
    yield trading_table(summary, tables)
    yield from budget_table(summary)
    yield returns_table(summary, tables, "gross")
    yield from _headline_figures(tables)


def measures_table(title: str, summary: Summary, rows: pl.DataFrame, columns: dict[str, Column]) -> TextTable:
    """Says why a yearly figure is missing."""
    note = ""
    if summary["universe"]["ann_return"] is None:
        note = "Too short: the window is under half a year, so no yearly figure is given."
        columns = {
            name: column._replace(missing="too short") if name in YEARLY | RELATIVE.keys() else column
            for name, column in columns.items()
        }
    elif "sharpe" in columns and any(figures["ruined"] for figures in summary["sizers"].values()):
        note = "A sizer that was ruined has no ratios."
    return formatted(title, rows, SIZER | columns, note)


def returns_table(summary: Summary, tables: Tables, basis: str) -> TextTable:
    rows, window = tables["performance"], summary["window"]
    if basis == "gross":
        return measures_table("Before costs", summary, rows.filter(basis="gross"), RETURNS)
    title = f"After costs, {window['first']} to {window['last']}"
    return measures_table(title, summary, rows.filter(pl.col("basis") != "gross"), RETURNS)


def benchmark_table(summary: Summary, tables: Tables) -> TextTable:
    rows = tables["performance"].filter(basis="net")
    table = measures_table(f"Against the {summary['benchmark']['name']}, after costs", summary, rows, RELATIVE)
    return table.answered([_against(own, summary["universe"]) for own in rows.iter_rows(named=True)])


def _against(own: dict[str, Any], theirs: dict[str, Any]) -> str:
    """By Sharpe ratio, as the verdict is."""
    returned = f"returned {own['total_return']:+,.1%} in all, against {theirs['total_return']:+,.1%}."
    if own["sharpe"] is None or theirs["sharpe"] is None:
        return f"It {returned}"
    return f"{'Ahead' if own['sharpe'] > theirs['sharpe'] else 'Behind'} in Sharpe ratio. It {returned}"


def trading_table(summary: Summary, tables: Tables) -> TextTable:
    impact = summary["settings"]["impact"] or 1
    meaning = (
        f"the size of account, in money, at which market impact (--impact {impact:g}) would take half of the return; "
        "none without a gain, a volume or half a year"
    )
    columns = TRADING | {"capacity": Column("Capacity", ",.0f", meaning, "none")}
    return measures_table("Trading and concentration", summary, tables["performance"].filter(basis="net"), columns)


def budget_table(summary: Summary) -> Iterator[TextTable]:
    if (budget := summary.get("risk_budget")) and budget["periods"]:
        columns = {
            "sizer": Column("Sizer"),
            "periods": Column("Periods", ",", "one horizon from each session's basket, so they overlap"),
            "binding_share": Column("Scaled down", ".0%", "share of periods in which the budget cut the book"),
            "mean_breach_loss": Column("Mean loss past it", ".1%", "of equity, when the budget was passed"),
            "worst_loss": Column("Worst loss", ".1%", "of equity, over one horizon"),
        }
        rows = pl.DataFrame([budget | {"sizer": "risk-budget"}])
        yield formatted("The loss budget", rows, columns).answered([budget_sentence(budget)])


def budget_sentence(budget: dict[str, float]) -> str:
    return (
        f"{'Kept' if budget['breach_rate'] <= budget['allowed_rate'] else 'Not kept'}: losses passed "
        f"{percent(budget['budget'])} in {budget['breach_rate']:.1%} of periods, and "
        f"{percent(budget['allowed_rate'])} is allowed."
    )


def _growth_figures(summary: Summary, tables: Tables) -> Iterator[Figure]:
    growth, benchmark = tables["growth"], summary["benchmark"]["name"]
    start = growth.select(
        timestamp=date.fromisoformat(summary["window"]["first"]),
        sizer=pl.col("sizer").unique(maintain_order=True),
        value=1.0,
        drawdown=0.0,
    )
    groups = list(each(pl.concat([start, growth]), "sizer", grey=benchmark))
    levels, falls = (
        [line(rows, "timestamp", column, name, colour) for rows, name, colour in groups]
        for column in ("value", "drawdown")
    )
    caption = (
        "The whole universe is held equally, rebalanced on the same dates, and pays the same costs on value."
        if benchmark == UNIVERSE
        else "The benchmark is bought once, and pays no costs."
    )
    x = date_axis("End of the holding period" if summary["command"] == "study" else "Date")
    if (growth["value"] > 0).all():
        y = number_axis("Value of 1 (log scale)", ",.3f", tickformat=",.4~r") | log_scale(growth["value"])
    else:  # a log scale has no place for ruin
        y = number_axis("Value of 1", ",.3f")
    yield Figure("Equity, after costs", caption, chart(levels, x, y, height=360), wide=True)
    spec = chart(falls, x, percent_axis("Fall from the last peak"), height=240)
    yield Figure("Drawdown", "", spec, wide=True)


def _headline_figures(tables: Tables) -> Iterator[Figure]:
    net = tables["performance"].filter(basis="net")
    if net.height < 2 or net["sharpe"].is_null().all():
        return
    marker = {"color": [colour for _, _, colour in each(net, "sizer")]}
    for measure, title in HEADLINE.items():
        x = number_axis(title) if measure == "sharpe" else percent_axis(title)
        trace = bars(net, measure, "sizer", "After costs", "", orientation="h", marker=marker, key=None)
        spec = chart([trace], x, name_axis("Sizer", autorange="reversed", dtick=1), height=60 + 22 * net.height)
        yield Figure(f"{title}, after costs", "", spec)
