"""Plotly figures as plain dictionaries, which skips the half second that its validating classes take."""

import html
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.report.packing import floats, milliseconds, rounded

type Spec = dict[str, Any]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#000000")
BLUE, RED, GREEN = COLOURS[:3]
GREY = "#8a8f98"
LEAST_PACKED = 100


def number_axis(title: str, form: str = ".2f", **more: Any) -> Spec:
    return {"title": title, "hoverformat": form} | more


def percent_axis(title: str, **more: Any) -> Spec:
    return {"title": title, "tickformat": ",.3~%", "hoverformat": ".2%"} | more


def date_axis(title: str = "Date") -> Spec:
    return {"title": title, "type": "date", "hoverformat": "%Y-%m-%d"}


def name_axis(title: str, **more: Any) -> Spec:
    return {"title": title, "type": "category", "showgrid": False} | more


def log_scale(shown: pl.Series) -> Spec:
    """An axis for these positive values. Plotly's own ticks run into one another over a wide span."""
    span = floats(shown).max() / floats(shown).min()
    return {"type": "log"} | ({"dtick": 1} if span > 500 else {"dtick": "D2"} if span > 5 else {"nticks": 6})


def label(text: object) -> str:
    """Plotly reads some HTML in its labels, so users' text is escaped for it too."""
    return html.escape(str(text), quote=False)


def values(column: pl.Series) -> Any:
    """A column as a chart takes it. Long ones are packed, to six decimals or to six figures if that is finer."""
    if column.dtype == pl.String:
        return [label(value) for value in column]
    if column.dtype == pl.Date:
        return milliseconds(column)
    numbers = floats(column)
    if len(numbers) < LEAST_PACKED:
        return [number if math.isfinite(number) else None for number in numbers.tolist()]
    largest = float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0.0)) or 1.0
    return rounded(numbers, max(min(largest, 1.0) * 1e-6, largest * 1e-14))


def line(rows: pl.DataFrame, x: str, y: str, name: str, colour: str, **style: Any) -> Spec:
    """`key` is the trace's entry in the legend, which the page draws itself so that it can wrap."""
    base = {"x": values(rows[x]), "y": values(rows[y]), "name": label(name), "key": [name, colour], "mode": "lines"}
    return base | {"line": {"color": colour, "width": 1.4}, "marker": {"color": colour}} | style


def points(rows: pl.DataFrame, x: str, y: str, name: str, colour: str, **style: Any) -> Spec:
    return line(rows, x, y, name, colour, mode="markers", **style)


def bars(rows: pl.DataFrame, x: str, y: str, name: str, colour: str, **style: Any) -> Spec:
    return line(rows, x, y, name, colour, type="bar", **style)


def each(table: pl.DataFrame, key: str, grey: str = "") -> Iterator[tuple[pl.DataFrame, str, str]]:
    """Each group's rows, name and colour, in the table's order."""
    for number, ((name,), rows) in enumerate(table.partition_by(key, as_dict=True).items()):
        yield rows, str(name), GREY if name == grey else COLOURS[number % len(COLOURS)]


def chart(traces: list[Spec], x: Spec, y: Spec, **layout: Any) -> Spec:
    """A hover names its figures by the axes' titles, unless its trace has words of its own."""
    named = (f"{axis['title']}: %{{{letter}}}" for letter, axis in (("x", x), ("y", y)) if axis["title"])
    hover = {"hovertemplate": "<br>".join(["<b>%{fullData.name}</b>", *named]) + "<extra></extra>"}
    return {
        "data": [hover | trace for trace in traces],
        "layout": {"xaxis": styled(x), "yaxis": styled(y), "height": 300} | layout,
    }


def styled(axis: Spec) -> Spec:
    usual = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True, "minorloglabels": "complete"}
    return usual | axis | {"title": {"text": axis["title"], "standoff": 8, "font": {"size": 12}}}


def level_line(y: float) -> list[Spec]:
    dashed = {"color": "#444", "dash": "dash", "width": 1}
    return [{"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": dashed}]
