"""What was held, and why."""

from collections.abc import Iterator

import polars as pl

from conformal_nt.analysis.risk_backtest import shown_first
from conformal_nt.report.blocks import Block, Choice, Explorer, Figure, Summary, Tables
from conformal_nt.report.charts import BLUE, GREEN, RED, chart, date_axis, each, line, log_scale, percent_axis, points
from conformal_nt.report.sections.sides import has_shorts

MOST_POINTS = 1200


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "weights" not in tables:
        return
    yield Explorer(
        "holdings",
        f"Forecast, bounds and outcome are returns over the {summary['settings']['horizon']} sessions after the "
        "decision. Weights are shares of equity, and a short is negative.",
    )
    by_sizer = {name: rows for rows, name, _ in each(tables["exposure"], "sizer")}
    shorts = has_shorts(tables)
    yield Choice("Sizer", {name: [_exposure(by_sizer[name], shorts)] for name in shown_first(by_sizer)})
    yield from _against_width(tables["weights"])


def _exposure(rows: pl.DataFrame, shorts: bool) -> Figure:
    rows = rows.with_columns(short=-pl.col("short"))
    shown = {"gross": "#1c2128", "net": GREEN, "long": BLUE, "short": RED} if shorts else {"gross": BLUE}
    traces = [
        line(rows, "timestamp", side, side, colour, line={"color": colour, "width": 1.2, "shape": "hv"})
        for side, colour in shown.items()
    ]
    caption = "Gross is longs plus shorts, and net is longs less shorts." if shorts else "The value of all positions."
    spec = chart(traces, date_axis(), percent_axis("Share of equity", rangemode="tozero"), height=240)
    return Figure("Exposure over time", caption, spec, wide=True)


def _against_width(weights: pl.DataFrame) -> Iterator[Figure]:
    held = weights.filter(pl.col("weight") != 0, pl.col("width").is_between(0, float("inf"), "none"))
    if held.is_empty():
        return
    most, traces = MOST_POINTS // held["sizer"].n_unique(), []
    for rows, name, colour in each(held, "sizer"):
        sample = rows.sample(min(rows.height, most), seed=0)
        marker = {"color": colour, "size": 4, "opacity": 0.5}
        traces.append(points(sample, "width", "weight", name, colour, marker=marker))
    x = percent_axis("Width of the interval (log scale)") | log_scale(held["width"])
    spec = chart(traces, x, percent_axis("Target weight"))
    yield Figure("Weight against width", f"A random sample of up to {most:,} positions for each sizer.", spec, True)
