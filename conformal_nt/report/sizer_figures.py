"""The figures that compare sizers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.performance import UNIVERSE
from conformal_nt.report.charts import (
    DATES,
    NAMES,
    PERCENT,
    Figure,
    Spec,
    chart,
    chooser,
    each,
    packed,
    trace,
)

HEADLINE = {
    "sharpe": "Sharpe ratio",
    "ann_return": "Yearly return",
    "max_drawdown": "Worst drawdown",
    "avg_turnover": "Turnover",
}
MOST_SYMBOLS, MOST_DATES, MOST_POINTS = 60, 400, 2000


def growth_figures(tables: dict[str, pl.DataFrame]) -> Iterator[Figure]:
    groups = list(each(tables["growth"], "sizer", grey=UNIVERSE))
    values = [trace(rows, "timestamp", "value", name, colour) for rows, name, colour in groups]
    falls = [trace(rows, "timestamp", "drawdown", name, colour) for rows, name, colour in groups]
    caption = "The value of 1, after costs. The whole universe is held equally and pays none."
    yield Figure("Equity", caption, chart(values, DATES, {"type": "log"}, height=380), wide=True)
    yield Figure("Drawdown", "The fall from the last peak.", chart(falls, DATES, PERCENT, height=280), wide=True)


def headline_figure(tables: dict[str, pl.DataFrame]) -> Figure:
    net = tables["performance"].filter(basis="net")
    colours = [colour for _, _, colour in each(net, "sizer")]
    traces, axes = [], {}
    for number, (measure, title) in enumerate(HEADLINE.items(), 1):
        form = ".2f" if measure == "sharpe" else ".1%"
        traces.append(
            {"type": "bar", "orientation": "h", "x": packed(net[measure]), "y": packed(net["sizer"]), "name": title}
            | {"xaxis": f"x{number}", "marker": {"color": colours}, "texttemplate": f"%{{x:{form}}}"}
        )
        span = [(number - 1) / 4 + 0.01, number / 4 - 0.01]
        axes["xaxis" + str(number) * (number > 1)] = {"domain": span, "title": {"text": title}, "visible": True} | {
            "showticklabels": False,
            "showgrid": False,
            "side": "top",
        }
    spec = chart(traces, {}, NAMES | {"autorange": "reversed"}, showlegend=False, height=110 + 32 * net.height, **axes)
    spec["layout"]["margin"]["t"] = 50
    return Figure("Headline measures", "After costs. Turnover is one-way, per rebalance.", spec, wide=True)


def evidence_figures(tables: dict[str, pl.DataFrame]) -> Iterator[Figure]:
    comparisons, starts = tables["comparisons"], tables["starts"]
    if comparisons.height:
        rows = comparisons.with_columns(pair=pl.format("{} - {}", "sizer", "baseline"))
        errors = {"array": packed(rows["high"] - rows["difference"]), "width": 3, "thickness": 1.4}
        points = trace(rows, "difference", "pair", "", "#0072b2", mode="markers", error_x=errors)
        zero: Spec = {"title": "Difference in Sharpe ratio", "zeroline": True}
        caption = "95% intervals that hold for all the pairs at once. One that crosses zero shows no difference."
        yield Figure("Differences", caption, chart([points], zero, NAMES | {"autorange": "reversed"}))
    if starts["start"].n_unique() > 1:
        lines = [
            trace(rows, "start", "sharpe", name, colour, mode="lines+markers")
            for rows, name, colour in each(starts, "sizer")
        ]
        caption = "The same rules, rebalanced on each possible offset of the schedule; on the labels, after costs."
        yield Figure(
            "Every start date",
            caption,
            chart(lines, {"title": "Sessions after the first decision"}, {"title": "Sharpe ratio"}),
        )


def weight_figures(tables: dict[str, pl.DataFrame]) -> Iterator[Figure]:
    weights = tables["weights"].filter(pl.col("weight") > 0)
    if weights.is_empty():
        return
    most_held = weights.group_by("symbol").len().sort("len", "symbol", descending=[True, False]).head(MOST_SYMBOLS)
    symbols, days = most_held["symbol"].sort(), tables["weights"]["timestamp"].unique().sort()
    days = days.gather_every(-(-len(days) // MOST_DATES))
    groups = list(each(tables["weights"], "sizer"))
    maps: dict[str, list[Spec]] = {}
    for rows, name, _ in groups:
        rows = rows.filter(pl.col("symbol").is_in(symbols.implode()), pl.col("timestamp").is_in(days.implode()))
        grid = np.zeros((len(symbols), len(days)))
        grid[symbols.search_sorted(rows["symbol"]), days.search_sorted(rows["timestamp"])] = rows["weight"]
        scale: Any = [[0, "#ffffff"], [0.3, "#6baed6"], [1, "#08306b"]]
        heat = {"type": "heatmap", "x": packed(days), "y": packed(symbols), "z": packed(grid), "colorscale": scale}
        maps[name] = [
            heat | {"zmin": 0, "zmax": weights["weight"].max(), "colorbar": {"tickformat": ".0%", "thickness": 10}}
        ]
    shown = {name: maps[name] for name in sorted(maps, key=lambda name: name != "inverse-width")}
    traces, menu = chooser(shown)
    rows_axis = NAMES | {"autorange": "reversed", "dtick": 1, "tickfont": {"size": 9}}
    spec = chart(traces, DATES, rows_axis, updatemenus=menu, height=130 + 11 * len(symbols))
    yield Figure(
        "Weights through time", f"Target weights of the {len(symbols)} symbols held most often.", spec, wide=True
    )

    dots = []
    for rows, name, colour in groups:
        rows = rows.filter(pl.col("weight") > 0)
        marker = {"color": colour, "size": 3, "opacity": 0.45}
        dots.append(
            trace(
                rows.sample(min(rows.height, MOST_POINTS), seed=0),
                "width",
                "weight",
                name,
                colour,
                mode="markers",
                marker=marker,
            )
        )
    spec = chart(
        dots,
        {"type": "log", "title": "Interval width"},
        PERCENT | {"title": "Weight"},
    )
    spec["layout"]["legend"]["itemsizing"] = "constant"
    yield Figure("Weight against width", "A sample of positions, at their decisions.", spec, wide=True)
