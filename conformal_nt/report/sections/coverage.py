"""Where the intervals hold, and where they do not."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from conformal_nt.analysis.coverage import BY_OUTCOME, STRESS
from conformal_nt.analysis.notes import named
from conformal_nt.report.blocks import Block, Figure, Summary, Tables, Text, percent
from conformal_nt.report.charts import GREY, Spec, chart, each, level_line, name_axis, percent_axis, points, values
from conformal_nt.report.tables import Column, TextTable, formatted

OVERALL = {
    "calibrator": Column("Calibrator"),
    "coverage": Column("Coverage", ".1%", "share of outcomes inside their intervals"),
    "error": Column("±", ".1%", "half of a 95% interval for that share"),
    "symbol": Column("Worst symbol", "", "the lowest coverage of any symbol"),
    "year": Column("Worst year", "", "the lowest coverage of any year"),
    "mean_width": Column("Width", ".1%", "mean, as a return"),
    "interval_score": Column("Interval score", ".4f", "width plus a penalty for each miss; lower is better"),
}
DETAIL = {
    "calibrator": Column("Calibrator"),
    "calm": Column("Calm", ".1%", "coverage on the quietest third of sessions"),
    "middle": Column("Middle", ".1%", "on the middle third"),
    "turbulent": Column("Turbulent", ".1%", "on the wildest third"),
    "stress": Column("Stress", ".1%", "on the wildest tenth"),
    "basket": Column("Basket", ".1%", "on the symbols that were chosen at rebalances"),
    "missed_below": Column("Missed below", ".1%", "share of outcomes under the lower bound"),
    "missed_above": Column("Missed above", ".1%", "share over the upper bound"),
    "width_std": Column("Spread of width", ".1%", "its standard deviation"),
    "unbounded_share": Column("Unbounded", ".1%", "share of intervals that had too few scores for a bound"),
}
SHORT_NAMES = {STRESS: "stress", "traded basket": "basket"}
HOVER = "<b>%{fullData.name}</b>, %{x}<br>Coverage: %{y} of %{customdata:,} outcomes<extra></extra>"


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "calibrators" not in tables:
        return
    yield overall_table(summary, tables)
    yield from (Text(sentence, "quiet") for sentence in too_small(tables))
    yield detail_table(tables)
    if tables["coverage"].height:
        yield from _figures(summary, tables)


def standing(row: dict[str, Any], target: float) -> str:
    """Whether a row's `coverage` meets `target`, given its `error`."""
    if not row["labels"]:
        return "No bounded interval has an outcome yet."
    figures = f"{row['coverage']:.1%} of {row['labels']:,} outcomes were covered, and the target is {percent(target)}"
    if not (row["error"] or 0) > 0 and row["coverage"] < 1:
        return f"Too few to judge: {figures}."
    if row["coverage"] >= target:
        return f"Kept: {figures}."
    return f"{'Kept, within chance' if row['coverage'] + row['error'] >= target else 'Not kept'}: {figures}."


def overall_table(summary: Summary, tables: Tables) -> TextTable:
    settings, rows = summary["settings"], tables["calibrators"].to_dicts()
    worst = [
        pl.Series(kind, [_worst(row[f"worst_{kind}_name"], row[f"worst_{kind}"]) for row in rows], pl.String)
        for kind in ("symbol", "year")
    ]
    kind = "Intervals" if settings["tail"] == "both" else f"{settings['tail'].capitalize()} bounds"
    note = "" if settings["tail"] == "both" else "With one bound, width is twice the distance from the centre to it."
    table = formatted(
        f"{kind} at {percent(settings['coverage'])}", tables["calibrators"].with_columns(worst), OVERALL, note
    )
    return table.answered([standing(row, settings["coverage"]) for row in rows])


def detail_table(tables: Tables) -> TextTable:
    return formatted("By regime and by tail", tables["calibrators"], DETAIL)


def too_small(tables: Tables) -> Iterator[str]:
    """What the main calibrator's worst year and worst symbol leave out."""
    left_out = tables["coverage"].filter(~pl.col("counted"), calibrator=tables["calibrators"]["calibrator"][0])
    for kind, measure in (("year", "sessions of the fullest"), ("symbol", "outcomes of the longest")):
        rows = left_out.filter(by=kind).sort("coverage").select("group", "coverage").rows()
        if rows:
            listed = named([f"{name} ({coverage:.1%})" for name, coverage in rows])
            yield f"Too small to count as the worst {kind}, with under a quarter of the {measure}: {listed}."


def _worst(name: str | None, coverage: float) -> str | None:
    return None if name is None else f"{name} {coverage:.1%}"


def _figures(summary: Summary, tables: Tables) -> Iterator[Figure]:
    coverage, target = tables["coverage"], summary["settings"]["coverage"]
    aim, state = level_line(target), summary["data"]["market_state"]

    def by(*kinds: str) -> pl.DataFrame:
        return coverage.filter(pl.col("by").is_in(kinds))

    regimes = by("regime", "basket").with_columns(pl.col("group").replace(SHORT_NAMES), counted=True)
    caption = (
        f"Thirds of {state} as known at the decision; stress is its top tenth. The dashed line is the target, and "
        "bars are 95% intervals."
    )
    yield Figure("Coverage by regime", caption, _chart(regimes, "Regime", aim))
    caption = "A year holds few independent outcomes, so it swings. A hollow point is too small to count as the worst."
    yield Figure("Coverage by year", caption, _chart(by("year"), "Year", aim))
    symbols = pl.concat([rows.sort("coverage") for rows, _, _ in each(by("symbol"), "calibrator")])
    caption = "Worst first. A hollow point is too small to count. Where names do not fit, point at a symbol to see it."
    yield Figure("Coverage by symbol", caption, _chart(symbols, "Symbol", aim), wide=True)
    if (curve := tables["curve"]).height:
        ideal = {"x": [0.5, 1], "y": [0.5, 1], "mode": "lines", "line": {"color": GREY, "dash": "dash", "width": 1}}
        traces = [
            points(rows, "target", "coverage", name, colour, error_y=_errors(rows))
            for rows, name, colour in each(curve, "calibrator")
        ]
        unlabelled = {"hoverinfo": "skip", "hovertemplate": None}
        spec = chart([ideal | unlabelled, *traces], percent_axis("Target"), percent_axis("Coverage"))
        yield Figure("Calibration curve", "What intervals at other levels held. The dashed line is perfect.", spec)
    caption = "Chosen by the outcome: any honest interval misses large moves more, so no target applies."
    yield Figure("Coverage by size of the return", caption, _chart(by(BY_OUTCOME), "Third of outcomes, by size", []))
    if summary["settings"]["refresh"] == "fold":
        yield Figure("Coverage by fold", "Pools are frozen at each fold's start.", _chart(by("fold"), "Fold", aim))


def _chart(groups: pl.DataFrame, title: str, shapes: list[Spec]) -> Spec:
    traces = []
    for rows, name, colour in each(groups, "calibrator"):
        marker = {"color": colour, "symbol": ["circle" if counted else "circle-open" for counted in rows["counted"]]}
        style = {"error_y": _errors(rows), "marker": marker, "offsetgroup": name, "hovertemplate": HOVER}
        traces.append(points(rows, "group", "coverage", name, colour, customdata=rows["labels"].to_list(), **style))
    x = name_axis(title, tickfont={"size": 10})
    # Points that stand side by side would otherwise get an axis from zero, as bars do.
    reach = groups["error"].fill_null(0.0)
    shown = [*(groups["coverage"] - reach), *(groups["coverage"] + reach), *(shape["y0"] for shape in shapes)]
    y = percent_axis("Coverage", range=[max(min(shown), 0) - 0.02, min(max(shown), 1) + 0.01])
    return chart(traces, x, y, shapes=shapes, scattermode="group", scattergap=0.6)


def _errors(rows: pl.DataFrame) -> Spec:
    """A bar stops where a share has to."""
    error, coverage = pl.col("error").fill_null(0.0), pl.col("coverage")
    up, down = rows.select(up=pl.min_horizontal(error, 1 - coverage), down=pl.min_horizontal(error, coverage))
    return {"array": values(up), "arrayminus": values(down), "symmetric": False, "thickness": 1, "width": 0}
