"""A series of risk-free rates, as yearly fractions."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from conformal_nt.data.parsing.columns import spelling
from conformal_nt.data.parsing.keyed import one_row_each, read_rows, renamed, without_missing
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.table import Table
from conformal_nt.data.side_tables import series_column
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

UNITS = ("fraction", "percent", "daily-fraction", "daily-percent")
SESSIONS_A_YEAR = 252
_SURELY_PERCENT = (0.5, 50)  # below, any unit is plausible; above, so are basis points and prices
_FRED = r"dtb\d+(wk|yr)?|d?gs\d+(mo?)?|tb\d+ms|dff|effr|fedfunds|sofr"


def read_rates(source: Source, options: ReadOptions, unit: str | None) -> tuple[Loaded, str]:
    """`timestamp, value` as yearly fractions, and the unit: `unit` itself, or the one that the file settles."""
    if unit is not None and unit not in UNITS:
        raise InputError(f"{option('risk_free_unit')}: expected one of {', '.join(UNITS)}; the value is {unit!r}")
    log = Loaded.of(source)
    names: list[str] = []

    def pick(table: Table, date: str) -> Table:
        column = series_column(table, date, options)
        names.append("french" if "mktrf" in map(spelling, table.names) else column.lower())
        table = renamed(table, date, {"value": column}, options)
        return table.holding(table.frame.with_columns(has_sign=pl.col("value").cast(pl.String).str.contains("%")))

    frame = one_row_each(without_missing(read_rows(source, options, log, pick), "value", log), options, log).frame
    unit = unit or _settled_unit(frame, names[0], log.name)
    divisor = pl.when(pl.col("has_sign") == 0).then(100 if unit.endswith("percent") else 1).otherwise(1)
    frame = frame.select("timestamp", pl.col("value") / divisor * (SESSIONS_A_YEAR if "daily" in unit else 1))
    log.note(f"The highest risk-free rate was read as {frame.select(pl.max('value')).item():.2%} a year.")
    return replace(log, frame=frame), unit


def changes_of(rates: pl.DataFrame) -> list[tuple[int, float]]:
    value = pl.col("value")
    return rates.filter(value.ne_missing(value.shift())).select(pl.col("timestamp").to_physical(), value).rows()


def after_past_rates(rates: pl.DataFrame, changes: Sequence[tuple[int, float]]) -> pl.DataFrame:
    """A file of recent `rates`, after the `changes` that earlier files gave."""
    past = pl.DataFrame(changes, {"timestamp": pl.Int32, "value": pl.Float64}, orient="row").cast(rates.schema)
    return pl.concat([past.filter(pl.col("timestamp") < rates["timestamp"][0]), rates])


def _settled_unit(frame: pl.DataFrame, column: str, name: str) -> str:
    values = frame["value"]
    highest = float(frame.select(pl.col("value").abs().max()).item())
    # Per cents are published to two or three decimals. With more, someone has divided them and kept the name.
    as_published = highest > 0 and ((values - values.round(3 if column == "french" else 2)).abs() < 1e-7).all()
    if column == "french":
        if as_published and (frame["timestamp"].diff().dt.total_days() == 1).any():
            return "daily-percent"
    elif not re.search(r"bps?\b|basis|monthly", column):
        if _SURELY_PERCENT[0] < highest <= _SURELY_PERCENT[1] or (as_published and re.fullmatch(_FRED, column)):
            return "percent"
        if "daily" not in column and (frame["has_sign"].sum() or re.search("%|per ?cent|pct", column)):
            return "percent"
        if "daily" not in column and re.search("fraction|decimal", column):
            return "fraction"
    raise InputError(
        f"{name}: the highest rate is {highest:g}, and nothing in the file says in what unit: pass "
        f"{option('risk_free_unit')} fraction or percent for yearly rates, or daily-fraction or daily-percent for "
        "rates per session"
    )
