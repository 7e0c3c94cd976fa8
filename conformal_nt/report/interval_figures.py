"""The figures that show where intervals hold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.coverage import BY_OUTCOME
from conformal_nt.report.charts import (
    DATES,
    GREY,
    PERCENT,
    Figure,
    Spec,
    chart,
    chooser,
    each,
    level_line,
    packed,
    trace,
    with_errors,
)

MOST_NAMED_SYMBOLS = 100
HISTOGRAM_BINS = 40


def coverage_figures(summary: dict[str, Any], tables: dict[str, pl.DataFrame]) -> Iterator[Figure]:
    coverage, target = tables["coverage"], summary["settings"]["coverage"]
    if coverage.is_empty():
        return

    def by(*kinds: str, worst_first: bool = False, aimed: bool = True) -> Spec:
        table = coverage.filter(pl.col("by").is_in(kinds))
        groups = list(each(table, "calibrator"))
        ordered = pl.concat([groups[0][0].sort("coverage"), table]) if worst_first else table
        names = ordered["group"].unique(maintain_order=True)
        place = pl.col("group").replace_strict(names, range(len(names)), return_dtype=pl.Float64)
        shift = 0.5 / len(groups)  # calibrators stand side by side
        points = [
            with_errors(
                rows.with_columns(at=place + shift * (number + 0.5) - 0.25),
                "at",
                name,
                colour,
                hovertext=packed(rows["group"]),
            )
            for number, (rows, name, colour) in enumerate(groups)
        ]
        ticks: Spec = {"tickvals": list(range(len(names))), "ticktext": packed(names), "tickfont": {"size": 10}}
        x = (ticks if len(names) <= MOST_NAMED_SYMBOLS else {"visible": False}) | {"range": [-0.6, len(names) - 0.4]}
        return chart(points, x, PERCENT, shapes=level_line(target) * aimed)

    bars = "Bars are 95% intervals that allow for overlapping labels and for symbols moving together."
    yield Figure(
        "Coverage by symbol", f"The dashed line is the target. {bars}", by("symbol", worst_first=True), wide=True
    )
    yield Figure("Coverage by year", "A year holds few independent labels, so it swings.", by("year"))
    state = summary["data"]["market_state"]
    yield Figure(
        "Coverage by regime, and on the traded basket",
        f"Thirds of {state}, as known at the decision.",
        by("regime", "basket"),
    )
    if summary["settings"]["refresh"] == "fold":
        yield Figure("Coverage by fold", "Pools are frozen at each fold's start.", by("fold"))
    caption = "Selected on the outcome: large moves are missed more by any honest interval, so no target applies here."
    yield Figure("Coverage by size of the return", caption, by(BY_OUTCOME, aimed=False))
    if (curve := tables["curve"]).height:
        ideal = {
            "x": [0.5, 1],
            "y": [0.5, 1],
            "mode": "lines",
            "line": {"color": GREY, "dash": "dash"},
            "showlegend": False,
        }
        points = [with_errors(rows, "target", name, colour) for rows, name, colour in each(curve, "calibrator")]
        spec = chart([ideal, *points], PERCENT | {"title": "Target"}, PERCENT)
        yield Figure("Calibration curve", "Each point is a whole run at that level.", spec)


def width_figures(summary: dict[str, Any], tables: dict[str, pl.DataFrame]) -> Iterator[Figure]:
    widths, paths = (
        tables["widths"].filter(pl.col("width").is_between(0, np.inf, "none")),
        list(each(tables["paths"], "calibrator")),
    )
    if widths.is_empty():
        return
    edges = np.linspace(
        0, widths.filter(pl.col("share") <= 0.99)["width"].to_numpy().max(initial=1e-9), HISTOGRAM_BINS + 1
    )
    histograms, curves = [], []
    for rows, name, colour in each(widths, "calibrator"):
        bins = pl.DataFrame({"width": edges[:-1], "share": np.histogram(rows["width"], edges)[0] / rows.height})
        histograms.append(
            trace(
                bins, "width", "share", name, colour, fill="tozeroy", line={"color": colour, "shape": "hv", "width": 1}
            )
        )
        curves.append(
            trace(rows.with_columns(pl.col("width") / pl.col("width").median()), "width", "share", name, colour)
        )
    yield Figure("Widths", "The widest 1% are left out.", chart(histograms, PERCENT | {"title": "Width"}, PERCENT))
    spec = chart(curves, {"type": "log", "title": "Width / median width"}, PERCENT | {"title": "Share at or below"})
    yield Figure("Width relative to the median", "A steep curve gives inverse-width sizing little to work with.", spec)

    state = summary["data"]["market_state"]
    lines = [trace(rows, "timestamp", "width", name, colour) for rows, name, colour in paths]
    backdrop = trace(paths[0][0], "timestamp", "state", f"{state} (right)", GREY, yaxis="y2", opacity=0.6)
    right = {
        "tickmode": "auto",
        "overlaying": "y",
        "side": "right",
        "showgrid": False,
        "automargin": True,
        "rangemode": "tozero",
    }
    spec = chart([*lines, backdrop], DATES, PERCENT | {"rangemode": "tozero"}, yaxis2=right)
    yield Figure("Width over time", "The mean width at each session.", spec, wide=True)

    for column, title, caption, axis in (
        ("miss_rate", "Adaptive miss rate", "The level at which the pools were read, averaged over symbols.", PERCENT),
        ("stretch", "Adaptive width factor", "The tracked correction to the width, averaged over symbols.", {}),
    ):
        moving = [
            trace(rows, "timestamp", column, name, colour)
            for rows, name, colour in paths
            if np.ptp(rows[column].to_numpy()) > 1e-9
        ]
        if moving:
            yield Figure(title, caption, chart(moving, DATES, axis, height=260, showlegend=True), wide=True)


def symbol_figure(tables: dict[str, pl.DataFrame]) -> Iterator[Figure]:
    coverage = tables["coverage"]
    symbols = coverage.filter(by="symbol", calibrator=tables["calibrators"]["calibrator"][0]).sort("coverage", "group")
    if symbols.is_empty():
        return
    lasting = symbols.filter(pl.col("labels") >= pl.col("labels").median())["group"]
    picks = {
        lasting[at]: kind for at, kind in ((len(lasting) // 2, "typical"), (0, "least covered"), (-1, "most covered"))
    }
    options: dict[str, list[Spec]] = {}
    for symbol, kind in picks.items():
        rows = tables["intervals"].filter(pl.col("symbol") == symbol, pl.col("lower").is_finite())
        missed = rows.filter(~pl.col("actual").is_between("lower", "upper"))
        edge = {"line": {"width": 0}}
        options[f"{symbol} ({kind})"] = [
            trace(rows, "timestamp", "lower", "lower", GREY, showlegend=False, **edge),
            trace(
                rows, "timestamp", "upper", "interval", GREY, fill="tonexty", fillcolor="rgba(0,114,178,0.22)", **edge
            ),
            trace(rows, "timestamp", "actual", "outcome", "#333", line={"color": "#333", "width": 0.7}),
            trace(
                missed,
                "timestamp",
                "actual",
                "missed",
                "#d55e00",
                mode="markers",
                marker={"color": "#d55e00", "size": 3},
            ),
        ]
    traces, menu = chooser(options)
    spec = chart(traces, DATES, PERCENT, updatemenus=menu, height=380)
    yield Figure("One symbol's intervals", "Each outcome is drawn at the date of its decision.", spec, wide=True)
