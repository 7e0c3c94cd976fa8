"""Returns by year and by month."""

from collections.abc import Iterator

import polars as pl

from conformal_nt.analysis.risk_backtest import shown_first
from conformal_nt.report.blocks import Block, Choice, Figure, Summary, Tables
from conformal_nt.report.charts import BLUE, RED, chart, name_axis
from conformal_nt.report.tables import TextTable

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "calendar" not in tables:
        return
    by_sizer = {name: rows for (name,), rows in tables["calendar"].partition_by("sizer", as_dict=True).items()}
    yield _by_year(summary, by_sizer)
    yield Choice("Sizer", {name: [_by_month(by_sizer[name])] for name in shown_first(by_sizer)})


def _by_year(summary: Summary, by_sizer: dict[str, pl.DataFrame]) -> TextTable:
    years: dict[int, list[str]] = {}
    for rows in by_sizer.values():
        for year, earned in rows.filter(pl.col("month").is_null()).select("year", "return").iter_rows():
            years.setdefault(year, [str(year)]).append(f"{earned:+z,.1%}")
    note = f"The first year runs from {summary['window']['first']}, and the last to {summary['window']['last']}."
    if summary["command"] == "study":
        note += " A holding period counts in the month and year in which it ends."
    return TextTable("Return in each year, after costs", ["Year", *by_sizer], list(years.values()), note=note)


def _by_month(rows: pl.DataFrame) -> Figure:
    grid: dict[str, list[float | None]] = {}
    for year, month, earned in rows.drop_nulls("month").select("year", "month", "return").iter_rows():
        grid.setdefault(str(year), [None] * len(MONTHS))[month - 1] = round(100 * earned, 2)
    heat = {
        "type": "heatmap",
        "x": MONTHS,
        "y": list(grid),
        "z": list(grid.values()),
        "text": [["" if cell is None else f"{cell:z.{int(abs(cell) < 10)}f}" for cell in row] for row in grid.values()],
        "texttemplate": "%{text}",
        "hovertemplate": "Return in %{x} %{y}: %{z:+.2f}%<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, RED], [0.5, "#f7f7f7"], [1, BLUE]],
        "zmid": 0,
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
    }
    x, y = name_axis("Month", dtick=1), name_axis("Year", autorange="reversed", dtick=1)
    spec = chart([heat], x, y, height=min(110 + 21 * len(grid), 860))
    return Figure("Return in each month", "In percent, after costs. Gains are blue.", spec, wide=True)
