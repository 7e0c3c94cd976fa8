"""Daily bars in canonical form."""

from dataclasses import replace

import polars as pl

from conformal_nt.data.adjustment import ACTIONS, split_ratios, with_actions_on_bars, with_adjusted_closes
from conformal_nt.data.parsing.columns import match_columns
from conformal_nt.data.parsing.keyed import date_column, one_row_each, read_rows, with_symbol, without_missing
from conformal_nt.data.parsing.source import Loaded, Source, name_of
from conformal_nt.data.parsing.table import Table
from conformal_nt.data.parsing.wide import stacked
from conformal_nt.data.repairs import on_calendar, with_sound_prices, with_sound_volume
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

BAR_VALUES = ("open", "high", "low", "close", "adj_close", "volume", "backadj_close", "contract", "delisting_return")
_FIELDS = (*BAR_VALUES, *ACTIONS)
_WIDE = "\0wide"  # marks rows cut from a wide table, where an empty cell is no fault
_DAILY = {
    "open": pl.col("open").first(),
    "high": pl.col("high").max(),
    "low": pl.col("low").min(),
    "volume": pl.when(pl.col("volume").count() > 0).then(pl.col("volume").sum()),
}


def read_bars(source: Source, options: ReadOptions = DEFAULT_READING, *, futures: bool | None = False) -> Loaded:
    """Read daily bars, sorted by date and symbol, with every repair counted.

    A close must be positive unless the bars are futures: `futures` says so, or they have a `backadj_close`.
    With `futures=None`, a close of zero or less is itself taken to mean futures.

    >>> bars = read_bars(pl.DataFrame({"Date": ["01/31/2024"], "Ticker": ["SPY"], "Close/Last": ["$482.88"]}))
    >>> bars.frame.rows()
    [(datetime.date(2024, 1, 31), 'SPY', 482.88)]
    """
    log = Loaded(pl.DataFrame(), name_of(source))
    table = read_rows(source, options, log, lambda table: _pick(table, options, log), text=("contract",))
    if _WIDE in table.names:
        given = pl.any_horizontal(pl.col(name).is_not_null() for name in BAR_VALUES if name in table.names)
        if len(frame := table.frame.filter(given | pl.col(_WIDE).is_null())):
            table = table.holding(frame.drop(_WIDE))
    table = without_missing(with_actions_on_bars(table), "close", log)
    table = one_row_each(table, options, log, _DAILY)

    signed = futures or ("backadj_close" in table.names and table.frame["backadj_close"].count() > 0)
    if futures is None:
        signed = signed or bool((table.frame["close"] <= 0).any())
    if not signed:
        advice = "If these are futures, give their multipliers with --contracts."
        table.refuse(pl.col("close") <= 0, "close", "the close of a stock must be positive", advice)
    table = with_adjusted_closes(table, log, signed=signed)
    kept = (name for name in (*BAR_VALUES, "split", "dividend") if name in table.names)
    frame = table.frame.select("timestamp", "symbol", *kept)
    if options.calendar:
        frame = on_calendar(frame, options.calendar, log)
    frame = with_sound_volume(with_sound_prices(frame, log, signed=signed), log)
    return replace(log, frame=frame.drop(column.name for column in frame if not column.count()))


def _pick(table: Table, options: ReadOptions, log: Loaded) -> Table:
    date = date_column(table, options)
    columns = match_columns(table.name, [name for name in table.names if name != date], _FIELDS, options)
    if "close" in columns or "adj_close" in columns:
        table = with_symbol(table, date, columns, options, log)
    else:
        table = stacked(table, date, _FIELDS, options, log)
        table = table.holding(table.frame.with_columns(pl.lit(1.0).alias(_WIDE)))
    frame = table.frame
    if "close" not in table.names:
        log.note("The adjusted close is the only close, so it is used alone: other prices may not be on its scale.")
        frame = frame.drop("open", "high", "low", *ACTIONS, strict=False).rename({"adj_close": "close"})
    return table.holding(split_ratios(frame))
