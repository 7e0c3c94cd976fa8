"""Whether higher forecasts were followed by higher returns."""

from collections.abc import Iterator

import polars as pl

from conformal_nt.report.blocks import Block, Figure, Summary, Tables
from conformal_nt.report.charts import BLUE, bars, chart, name_axis, number_axis, percent_axis, values
from conformal_nt.report.tables import Column, formatted

COLUMNS = {
    "mean": Column("Mean IC", "z.3f", "the rank correlation of forecast and outcome across symbols, averaged by date"),
    "t": Column("t", "z.1f", "from a test that allows for slow swings in the IC", "too short"),
    "t_needed": Column("t needed", ".1f", "for that test to find skill", "too short"),
    "hac_t": Column("Published t", "z.1f", "the usual Newey-West t, which finds skill in noise too often"),
    "share_positive": Column("Dates above zero", ".0%", "share of dates with a positive IC"),
    "dates": Column("Dates", ",", "those with at least ten symbols"),
}
FINDINGS = {
    "skill": "They rank returns.",
    "none": "No proof that they rank returns.",
    "reversed": "They rank returns the wrong way round.",
    "leakage": "Implausibly good: look for leakage.",
}
FIFTHS = {1: "lowest", 2: "2nd", 3: "3rd", 4: "4th", 5: "highest"}
DATES = "<br>Dates: %{customdata:,}<extra></extra>"


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if "signal" not in summary:
        return
    if finding := FINDINGS.get(summary["signal"]["finding"]):
        row = pl.DataFrame([summary["ic"] | summary["signal"]])
        note = "The last three figures are as usually published: on every date from --start, warm-up included."
        yield formatted("The information coefficient (IC)", row, COLUMNS, note).answered([finding])
    if (fifths := tables["quantiles"]).height:
        fifths = fifths.with_columns(pl.col("quantile").replace_strict(FIFTHS))
        hover = "Forecasts in the %{x} fifth<br>Mean return: %{y}" + DATES
        trace = bars(fifths, "quantile", "mean_return", "", BLUE, customdata=values(fifths["dates"]))
        y = percent_axis(f"Mean return over {summary['settings']['horizon']} sessions")
        spec = chart([trace | {"hovertemplate": hover}], name_axis("Fifth of each date's forecasts"), y)
        yield Figure("Return by quantile of the forecast", "Before costs. Good forecasts rise to the right.", spec)
    if (years := tables["ic_by_year"].cast({"year": pl.String})).height:
        hover = "Mean IC in %{x}: %{y}" + DATES
        trace = bars(years, "year", "ic", "", BLUE, customdata=values(years["dates"]), hovertemplate=hover)
        spec = chart([trace], name_axis("Year"), number_axis("Mean IC (rank correlation)", ".3f"))
        yield Figure("IC by year", "A year holds few independent outcomes, so it swings.", spec)
