"""How wide the intervals were, and each symbol's own."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from conformal_nt.report.blocks import Block, Explorer, Figure, Summary, Tables
from conformal_nt.report.charts import GREY, chart, date_axis, each, line, log_scale, number_axis, percent_axis, styled

HISTOGRAM_BINS = 40
CONTROLS = {
    "miss_rate": ("Adaptive miss rate", "The level at which scores were read.", percent_axis("Miss rate aimed at")),
    "stretch": ("Adaptive width factor", "The correction that misses made to the width.", number_axis("Factor")),
}


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "widths" not in tables:
        return
    widths = tables["widths"].filter(pl.col("width").is_between(0, np.inf, "none"))
    if widths.is_empty():
        return
    yield Explorer(
        "symbols",
        f"Each outcome is the return over the next {summary['settings']['horizon']} sessions, drawn at the date of its "
        "forecast. Where there is no bound, the band runs off the chart. Values are rounded here; misses are exact.",
    )
    yield from _over_time(summary["data"]["market_state"], tables["paths"])
    yield from _distributions(widths)


def _over_time(state: str, paths: pl.DataFrame) -> Iterator[Figure]:
    groups = list(each(paths, "calibrator"))
    lines = [line(rows, "timestamp", "width", name, colour) for rows, name, colour in groups]
    right = number_axis(state.capitalize(), ".4~g") if state == "regime series" else percent_axis(state.capitalize())
    hover = f"Date: %{{x}}<br>{right['title']}: %{{y}}<extra></extra>"
    backdrop = line(groups[0][0], "timestamp", "state", f"{state} (right)", GREY, yaxis="y2", hovertemplate=hover)
    beside = {"tickmode": "auto", "overlaying": "y", "side": "right", "showgrid": False, "rangemode": "tozero"}
    y = percent_axis("Mean width", rangemode="tozero")
    spec = chart([*lines, backdrop | {"opacity": 0.5}], date_axis(), y, yaxis2=styled(right | beside))
    yield Figure("Width over time", "As a return, averaged over symbols.", spec, wide=True)

    for column, (title, caption, axis) in CONTROLS.items():
        moving = [
            line(rows, "timestamp", column, name, colour)
            for rows, name, colour in groups
            if np.ptp(rows[column].to_numpy()) > 1e-9
        ]
        if moving:
            spec = chart(moving, date_axis(), axis, height=220, legend_always=True)
            yield Figure(title, f"{caption} Averaged over symbols.", spec, wide=True)


def _distributions(widths: pl.DataFrame) -> Iterator[Figure]:
    """`widths` has each calibrator's quantiles."""
    widest = widths.filter(pl.col("share") <= 0.99)["width"].to_numpy().max(initial=1e-9)
    edges, histograms, curves = np.linspace(0, widest, HISTOGRAM_BINS + 1), [], []
    for rows, name, colour in each(widths, "calibrator"):
        bins = pl.DataFrame({"width": edges[:-1], "share": np.histogram(rows["width"], edges)[0] / rows.height})
        steps = {"color": colour, "shape": "hv", "width": 1}
        histograms.append(line(bins, "width", "share", name, colour, fill="tozeroy", line=steps))
        relative = rows.with_columns(pl.col("width") / pl.col("width").median())
        curves.append(line(relative, "width", "share", name, colour))
    spec = chart(histograms, percent_axis("Width, as a return"), percent_axis("Share of intervals"))
    yield Figure("Widths", "The widest 1% are left out.", spec)
    x = number_axis("Width over the median width", tickformat=".3~r") | log_scale(widths["width"])
    spec = chart(curves, x, percent_axis("Share at or below"))
    yield Figure("Width relative to the median", "A steep curve gives inverse-width sizing little to work with.", spec)
