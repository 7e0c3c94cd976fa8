"""The bound on each book's loss in the next session, and its record."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from conformal_nt.analysis.bootstrap import LEVEL
from conformal_nt.analysis.coverage import STRESS
from conformal_nt.analysis.risk_backtest import METHODS, shown_first, standing
from conformal_nt.report.blocks import Block, Choice, Figure, Summary, Tables, Text, percent
from conformal_nt.report.charts import (
    BLUE,
    GREEN,
    GREY,
    RED,
    bars,
    chart,
    date_axis,
    level_line,
    line,
    name_axis,
    percent_axis,
    points,
)
from conformal_nt.report.tables import Column, TextTable, formatted

INTRODUCTION = (
    "At each close, a book gets a bound on its loss in the next session (value at risk). A breach is a loss past the "
    "bound. Even when their number is right, breaches still cluster: a shock passes the bound before it can widen, "
    "and more tend to follow."
)
BOOKS = {
    "sizer": Column("Book"),
    "level": Column("Level", "", "share of sessions on which the bound should hold"),
    "var": Column("Next bound", ".2%", "for the session after the last close, as a share of equity", "not yet"),
    "es": Column("Next shortfall", ".2%", "the mean loss to expect if that bound is passed", "not yet"),
    "breach_rate": Column("Breached", ".1%", "share of sessions with a loss past the bound"),
    "riskmetrics": Column("RiskMetrics", ".1%", "the same for a normal bound from recent volatility"),
    "historical": Column("Historical simulation", ".1%", "the same for the book's own last 250 sessions, replayed"),
}
TESTS = {
    "method": Column("Method"),
    "level": Column("Level"),
    "breaches": Column("Breaches", ","),
    "kupiec_p": Column("Kupiec p", ".3f", "under 0.05, the number of breaches is off its target"),
    "christoffersen_p": Column("Christoffersen p", ".3f", "under 0.05, breaches follow one another"),
    "basel": Column("Basel light", "", "the regulator's zone for the last 250 sessions; green passes"),
    "loss_over_es": Column("Loss over shortfall", ".2f", "on breaches, the loss over that expected; 1 is right"),
    "pinball": Column("Pinball", ".2f", "a penalty for breaches and for slack, in basis points; lower is better"),
}
METHOD_COLOURS = dict(zip(METHODS, (BLUE, RED, GREEN), strict=True))


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "risk" not in tables:
        return
    yield Text(INTRODUCTION)
    yield books_table(tables)
    names = ("risk", "risk_tests", "risk_breaches", "risk_shares")
    books = shown_first(tables["risk"]["sizer"].unique(maintain_order=True))
    yield Choice("Book", {book: [*_one_book(*(tables[name].filter(sizer=book) for name in names))] for book in books})


def books_table(tables: Tables) -> TextTable:
    keys, tests = ["sizer", "level"], tables["risk_tests"]
    rows = tables["risk"].filter(pl.col("timestamp") == pl.max("timestamp"))
    rows = rows.join(tests.filter(method=METHODS[0]), on=keys, how="left", maintain_order="left")
    for method, name in zip(METHODS[1:], ("riskmetrics", "historical"), strict=True):
        theirs = tests.filter(method=method).select(*keys, pl.col("breach_rate").alias(name))
        rows = rows.join(theirs, on=keys, how="left", maintain_order="left")
    return formatted("The conformal bound of each book", _with_named_levels(rows), BOOKS).answered(
        [_answer(row) for row in rows.iter_rows(named=True)]
    )


def _answer(test: dict[str, Any]) -> str:
    if not test["sessions"]:
        return "No record yet."
    allowed, verdict = 1 - test["level"], standing(test["breaches"], test["sessions"], test["level"])
    clusters = test["christoffersen_p"] is not None and test["christoffersen_p"] < LEVEL
    return (
        f"{verdict}: passed on {test['breach_rate']:.1%} of {test['sessions']:,} sessions, and {percent(allowed)} is "
        f"allowed.{' Breaches cluster.' if clusters else ''}"
    )


def _with_named_levels(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(level=pl.Series([percent(level) for level in rows["level"]], dtype=pl.String))


def _one_book(
    bounds: pl.DataFrame, tests: pl.DataFrame, breaches: pl.DataFrame, shares: pl.DataFrame
) -> Iterator[Block]:
    if tests.height:
        yield _results_against_bound(bounds)
        rows = _with_named_levels(tests).with_columns(pl.col("pinball") * 1e4)
        yield formatted("Tests of the three bounds, on the same sessions", rows, TESTS).answered(
            [_answer(row) for row in tests.iter_rows(named=True)]
        )
        for level in tests["level"].unique().sort(descending=True):
            yield from _breach_figures(breaches.filter(level=level), level)
    if shares.height:
        traces = [
            bars(shares, "symbol", "share", "share of the bound", BLUE),
            bars(shares, "symbol", "weight", "weight, as a share of equity", GREY),
        ]
        spec = chart(traces, name_axis("Symbol", tickfont={"size": 10}), percent_axis("Share"))
        caption = f"At the close of {shares['timestamp'][0]}. The shares sum to 100%, and a hedge's is negative."
        yield Figure("Each position's share of the next bound", caption, spec, wide=True)


def _results_against_bound(bounds: pl.DataFrame) -> Figure:
    levels = bounds["level"].unique().sort(descending=True).to_list()
    # A bound is issued at one close and is about the next, which is where it is drawn.
    by_level = [
        bounds.filter(level=level)
        .select(pl.col("timestamp").shift(-1), result=-pl.col("loss"), bound=-pl.col("var"))
        .drop_nulls("timestamp")
        for level in levels
    ]
    traces = [line(by_level[0], "timestamp", "result", "result", GREY, line={"color": GREY, "width": 0.6})]
    for rows, level in zip(by_level, levels, strict=True):
        colour = BLUE if level == levels[0] else "#56b4e9"
        thin = {"color": colour, "width": 1}
        traces.append(line(rows, "timestamp", "bound", f"{percent(level)} bound", colour, line=thin))
    breached = by_level[0].filter(pl.col("result") < pl.col("bound"), pl.col("bound") < 0)
    name, marker = f"breach at {percent(levels[0])}", {"color": RED, "size": 5}
    traces.append(points(breached, "timestamp", "result", name, RED, marker=marker))
    spec = chart(traces, date_axis(), percent_axis("Gain or loss, share of equity"), height=340)
    caption = "Each session's result on the weights of the close before, and the bound that was set at that close."
    return Figure("Daily results against the bound", caption, spec, wide=True)


def _breach_figures(breaches: pl.DataFrame, level: float) -> Iterator[Figure]:
    hover = "<b>%{fullData.name}</b>, %{x}<br>Breached on %{y} of %{customdata:,} sessions<extra></extra>"
    breaches = breaches.with_columns(pl.col("group").replace(STRESS, "stress"))
    for by, detail in (("year", ""), ("regime", " Stress is the most volatile tenth of sessions.")):
        traces = []
        for (method,), rows in breaches.filter(by=by).partition_by("method", as_dict=True).items():
            style = {"customdata": rows["sessions"].to_list(), "hovertemplate": hover}
            traces.append(bars(rows, "group", "breach_rate", method, METHOD_COLOURS[method], **style))
        x, y = name_axis(by.capitalize(), tickfont={"size": 10}), percent_axis("Sessions breached", rangemode="tozero")
        spec = chart(traces, x, y, shapes=level_line(1 - level), height=250)
        caption = f"The dashed line is the {percent(1 - level)} allowed.{detail}"
        yield Figure(f"Breaches of the {percent(level)} bound by {by}", caption, spec)
