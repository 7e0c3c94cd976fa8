"""Plotly figures as plain dictionaries, which skips the half second that its validating classes take."""

import base64
import html
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

type Spec = dict[str, Any]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#000000")
GREY = "#8a8f98"
PERCENT: Spec = {"tickformat": ".0%", "hoverformat": ".2%"}
DATES: Spec = {"type": "date"}
NAMES: Spec = {"type": "category"}


class Figure(NamedTuple):
    title: str
    caption: str
    spec: Spec
    wide: bool = False


def label(text: object) -> str:
    """Plotly reads some HTML in its labels, so users' text is escaped for it too."""
    return html.escape(str(text), quote=False)


def packed(values: pl.Series | np.ndarray) -> Any:
    """Values in the form that plotly.js reads fastest; dates become milliseconds."""
    if isinstance(values, pl.Series):
        if values.dtype == pl.String:
            return [label(value) for value in values]
        if values.dtype == pl.Date:
            return _binary(values.to_physical().to_numpy() * 86_400_000.0, "f8")
        values = values.cast(pl.Float64).to_numpy()
    return _binary(values, "f4")


def trace(rows: pl.DataFrame, x: str, y: str, name: str, colour: str, **style: Any) -> Spec:
    base = {"x": packed(rows[x]), "y": packed(rows[y]), "name": label(name), "mode": "lines"}
    return base | {"line": {"color": colour, "width": 1.4}, "marker": {"color": colour}} | style


def with_errors(rows: pl.DataFrame, x: str, name: str, colour: str, **style: Any) -> Spec:
    errors = {"array": packed(rows["error"]), "thickness": 1, "width": 0}
    return trace(rows, x, "coverage", name, colour, **{"mode": "markers", "error_y": errors} | style)


def each(table: pl.DataFrame, key: str, grey: str = "") -> Iterator[tuple[pl.DataFrame, str, str]]:
    """Each group's rows, name and colour, in the table's order."""
    for number, ((name,), rows) in enumerate(table.partition_by(key, as_dict=True).items()):
        yield rows, str(name), GREY if name == grey else COLOURS[number % len(COLOURS)]


def chart(traces: list[Spec], x: Spec, y: Spec, **layout: Any) -> Spec:
    axis = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True, "minorloglabels": "complete"}

    def titled(given: Spec) -> Spec:
        return axis | given | {"title": {"text": given.get("title", ""), "standoff": 8}}

    defaults = {
        "xaxis": titled(x),
        "yaxis": titled(y),
        "height": 330,
        "margin": {"l": 50, "r": 15, "t": 30, "b": 35},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
    }
    return {"data": traces, "layout": defaults | layout}


def level_line(y: float) -> list[Spec]:
    dashed = {"color": GREY, "dash": "dash", "width": 1}
    return [{"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": dashed}]


def chooser(options: dict[str, list[Spec]]) -> tuple[list[Spec], list[Spec]]:
    """All the options' traces, the first option's showing, and the menu that switches between them."""
    owners = [name for name, traces in options.items() for _ in traces]
    traces = [one | {"visible": name == owners[0]} for name, group in options.items() for one in group]
    buttons = [
        {"label": label(name), "method": "restyle", "args": [{"visible": [owner == name for owner in owners]}]}
        for name in options
    ]
    return traces, [{"buttons": buttons, "x": 1, "xanchor": "right", "y": 1.01, "yanchor": "bottom"}]


def _binary(values: np.ndarray, kind: str) -> Spec:
    content = base64.b64encode(np.ascontiguousarray(values, "<" + kind)).decode()
    return {"dtype": kind, "bdata": content, "shape": ",".join(map(str, values.shape))}
