"""Whether the differences between sizers are more than chance."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from conformal_nt.analysis.bootstrap import LEVEL
from conformal_nt.report.blocks import Block, Figure, Summary, Tables
from conformal_nt.report.charts import BLUE, chart, each, label, line, name_axis, number_axis, points, values
from conformal_nt.report.tables import Column, formatted

COLUMNS = {
    "pair": Column("Pair"),
    "difference": Column("Gap", "+z.3f", "the first one's Sharpe ratio less the second's, after costs"),
    "detectable": Column("Detectable gap", ".2f", "the least true gap that this sample shows four times in five"),
    "p_value": Column("p, corrected", ".3f", "the chance of such a gap by luck, allowing for all of these pairs"),
    "p_value_alone": Column("p, alone", ".3f", "the same, had this been the only pair"),
    "ahead": Column("Starts ahead", "", "start dates from which the first one is ahead", "not tried"),
    "break_even_bps": Column("Flips at", ".1f", "the cost, in basis points, at which their order changes", "never"),
}


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "comparisons" not in tables:
        return
    pairs = tables["comparisons"].with_columns(
        pair=pl.format("{} against {}", "sizer", "baseline"),
        ahead=pl.when(pl.col("starts") > 0).then(pl.format("{} of {}", "starts_ahead", "starts")),
        margin=pl.col("high") - pl.col("difference"),
    )
    if pairs.height:
        yield formatted("Each sizer against each baseline", pairs, COLUMNS).answered(
            [_answer(pair) for pair in pairs.iter_rows(named=True)]
        )
        yield _gaps(pairs)
    if (starts := tables["starts"].drop_nans("sharpe"))["start"].n_unique() > 1:
        lines = [
            line(rows, "start", "sharpe", name, colour, mode="lines+markers")
            for rows, name, colour in each(starts, "sizer")
        ]
        x = number_axis("Sessions after the first decision", "d", tickvals=values(starts["start"].unique()))
        caption = "The same rules on other offsets of the schedule, from target weights and after costs."
        yield Figure("Other start dates", caption, chart(lines, x, number_axis("Sharpe ratio")))


def _answer(pair: dict[str, Any]) -> str:
    if pair["winner"]:
        return f"Real: {pair['winner']} is ahead, from every start date."
    if pair["p_value"] > LEVEL:
        return f"Within chance: the true gap may be anywhere from {pair['low']:+.2f} to {pair['high']:+.2f}."
    doubt = "it changes sign with the start date" if pair["starts"] else "no other start date was tried"
    return f"Unproven: beyond chance on these dates, but {doubt}."


def _gaps(pairs: pl.DataFrame) -> Figure:
    names = [f"{label(one)}<br>against {label(other)}" for one, other in pairs.select("sizer", "baseline").iter_rows()]
    errors = {"array": values(pairs["margin"]), "width": 3, "thickness": 1.4}
    trace = points(pairs, "difference", "pair", "After costs", BLUE, error_x=errors) | {"y": names}
    x = number_axis("Gap in Sharpe ratio", "+.3f", zeroline=True, zerolinecolor="#444")
    spec = chart(
        [trace], x, name_axis("Pair", range=[len(names) - 0.5, -0.5], dtick=1), height=max(300, 60 + 34 * len(names))
    )
    return Figure("Gaps", "95% intervals that hold for all the pairs at once. One that crosses zero is no proof.", spec)
