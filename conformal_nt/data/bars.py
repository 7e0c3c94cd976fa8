"""Daily bars in canonical form."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import polars as pl

from conformal_nt.data.adjustment import ACTIONS, split_ratios, with_actions_on_bars, with_adjusted_closes
from conformal_nt.data.continuing import NO_BARS
from conformal_nt.data.leads import unpriced_actions, with_leads, with_unpriced_actions
from conformal_nt.data.parsing.columns import match_columns, spelling
from conformal_nt.data.parsing.keyed import one_row_each, read_rows, with_symbol, without_missing
from conformal_nt.data.parsing.source import Loaded, Source, UnpricedAction
from conformal_nt.data.parsing.table import Table
from conformal_nt.data.parsing.wide import stacked
from conformal_nt.data.repairs import on_calendar, with_sound_prices, with_sound_volume
from conformal_nt.data.returns import RETURNS, with_returns, with_returns_on_bars, without_letter_codes
from conformal_nt.errors import InputError, option
from conformal_nt.settings.keywords import ReadKeywords
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

BAR_VALUES = (
    *("open", "high", "low", "close", "adj_close", "volume", "backadj_close", "contract"),
    *("delisting_return", "delisting_delay"),
)
_FIELDS = tuple(dict.fromkeys(("close", *BAR_VALUES, *ACTIONS, *RETURNS)))
# What a vendor's layout means, kept until its numbers are parsed.
_CRSP, _IN_LOTS, _NEXT_FACTOR, _DIVIDEND_AHEAD = "\0crsp", "\0lots", "\0factor", "\0dividend"
_CHINESE_LOT, _JPX_OVERLAP = 100, 3
_ADJUSTMENT = (
    r"adj.*(fac|ratio|coef|mult|clos|pr)|(cum|price|[hq]fq).*fac|^factor$|facpr|^(ajex|trf|retx|dlyretx)|[hq]fq|复权"
    r"|tot.*ret|split|^(?!expected).*div(idend|amt|cash)(?!.*(yield|date))"
)
STAMPED_LATE = "Bars run from Tuesday to Saturday, as when stamped at their end, so each is the day before's."
_DAILY = {
    "open": pl.col("open").first(),
    "high": pl.col("high").max(),
    "low": pl.col("low").min(),
    "volume": pl.when(pl.col("volume").count() > 0).then(pl.col("volume").sum()),
}


def read_bars(
    source: Source,
    options: ReadOptions = DEFAULT_READING,
    *,
    futures: bool | None = False,
    **reading: Unpack[ReadKeywords],
) -> Loaded:
    """Read daily bars, sorted by date and symbol, with every repair counted.

    A close must be positive unless the bars are futures: `futures` says so, or they have a `backadj_close`.
    With `futures=None`, a close of zero or less is itself taken to mean futures.

    >>> import polars as pl
    >>> bars = read_bars(pl.DataFrame({"Date": ["01/31/2024"], "Ticker": ["SPY"], "Close/Last": ["$482.88"]}))
    >>> bars.frame.rows()
    [(datetime.date(2024, 1, 31), 'SPY', 482.88)]
    """
    loaded = read_bars_after(NO_BARS, source, options.with_keywords(reading), futures=futures)
    return replace(loaded, frame=loaded.frame.drop("is_lead", strict=False))


def read_bars_after(
    seen: pl.DataFrame,
    source: Source,
    options: ReadOptions,
    *,
    futures: bool | None,
    were_late: bool = False,
    unpriced: Sequence[UnpricedAction] = (),
) -> Loaded:
    """As `read_bars`, for a file that may hold only what follows the bars that were `seen`. It keeps their leads.

    `were_late` says that those came with the note `STAMPED_LATE`, which a few days' rows cannot show. `unpriced` is
    what the last reading gave under that name.
    """
    log = Loaded.of(source)
    table = read_rows(source, options, log, lambda table, date: _pick(table, date, options, log), text=("contract",))
    table = _on_their_own_dates(_in_canonical_terms(table, log, seen), log, seen, were_late)
    table = table.holding(with_unpriced_actions(table.frame, seen, unpriced))
    log.unpriced.extend(unpriced_actions(table.frame))
    table = with_actions_on_bars(table)
    if seen.height:
        table = table.holding(with_leads(table.frame, seen, log.name))
    table = without_missing(with_returns_on_bars(table), "close", log)
    table = one_row_each(table, options, log, _DAILY)

    signed = futures or ("backadj_close" in table.names and table.frame["backadj_close"].count() > 0)
    if futures is None:
        signed = signed or bool((table.frame["close"] <= 0).any())
    if not signed:
        advice = f"If these are futures, give their multipliers with {option('contracts')}."
        table.refuse(pl.col("close") <= 0, "close", "the close of a stock must be positive", advice)
    table = with_adjusted_closes(with_returns(table, log, signed=signed), log, signed=signed)
    kept = (name for name in (*BAR_VALUES, "return", "split", "dividend", "is_lead") if name in table.names)
    frame = table.frame.select("timestamp", "symbol", *kept)
    if options.calendar:
        frame = on_calendar(frame, options.calendar, log)
    frame = with_sound_volume(with_sound_prices(frame, log, signed=signed), log, seen)
    return replace(log, frame=frame.drop(column.name for column in frame if not column.count()))


def _pick(table: Table, date: str, options: ReadOptions, log: Loaded) -> Table:
    names = {spelling(name): name for name in table.names if name != date}
    columns = match_columns(table.name, [name for name in table.names if name != date], _FIELDS, options)
    crsp = spelling(columns.get("close", "")) in ("prc", "dlyprc")
    if "close" in columns or "adj_close" in columns:
        # A plain `return` may be the price's change alone, so it does not excuse an adjustment that goes unread.
        total_return = "return" in columns and (crsp or "totalreturn" in names)
        if not total_return and not columns.keys() & {"adj_close", "backadj_close", "previous_close"}:
            if {"securitiescode", "adjustmentfactor"} <= names.keys() and "split" not in columns:
                columns[_NEXT_FACTOR] = names["adjustmentfactor"]
                if "expecteddividend" in names and "dividend" not in columns:
                    columns[_DIVIDEND_AHEAD] = names["expecteddividend"]
            _refuse_adjustments(table, [name for name in names.values() if name not in columns.values()])
        table = with_symbol(table, date, columns, options, log)
    else:
        table = stacked(table, date, _FIELDS, options, log)
    frame = table.frame
    if crsp:
        frame = frame.with_columns(pl.lit(1.0).alias(_CRSP))
    if "tscode" in names and spelling(columns.get("volume", "")) == "vol":
        frame = frame.with_columns(pl.lit(1.0).alias(_IN_LOTS))
    if "close" not in table.names:
        log.note("The adjusted close is the only close, so it is used alone: other prices may not be on its scale.")
        frame = frame.drop("open", "high", "low", *ACTIONS, *RETURNS, strict=False).rename({"adj_close": "close"})
    return table.holding(without_letter_codes(split_ratios(frame)))


def _refuse_adjustments(table: Table, unread: list[str]) -> None:
    for name in unread:
        if re.search(_ADJUSTMENT, spelling(name)):
            if table.frame[name].cast(pl.String).str.contains(r"^\s*([01]([.,]0*)?|NaN)?\s*$").all():
                continue
            raise InputError(
                f"{table.name}: {name!r} looks like an adjustment, and vendors differ in how and when theirs apply. "
                f"Say what it is with {option('columns', f'split={name}')} (new shares for each old one, on the "
                "ex-date), or as dividend, return or adj_close. If it is a running factor, add an adj_close column "
                f"made with it. If the close or the return allows for it, pass {option('columns', f'ignore={name}')}."
            )


def _in_canonical_terms(table: Table, log: Loaded, seen: pl.DataFrame) -> Table:
    frame, close = table.frame, pl.col("close")
    if _CRSP in table.names:  # a minus marks the midpoint of bid and ask, and zero means no price
        crsp = pl.col(_CRSP).is_not_null()
        log.record("midpoint_signs_removed", frame.filter(crsp, close < 0), close, -close)
        frame = frame.with_columns(close=pl.when(crsp).then(close.abs().replace(0, None)).otherwise(close))
    if _IN_LOTS in table.names:  # Tushare counts the mainland's volume in lots
        in_lots = pl.col(_IN_LOTS).is_not_null() & pl.col("symbol").str.contains(r"\.(?:SH|SZ|BJ)$")
        frame = frame.with_columns(pl.col("volume") * pl.when(in_lots).then(_CHINESE_LOT).otherwise(1))
    if _NEXT_FACTOR in table.names:  # JPX gives a split's factor one session early, and a dividend two
        if seen.height and frame["timestamp"].min() > seen["timestamp"].unique().sort().tail(_JPX_OVERLAP)[0]:
            raise InputError(
                f"{log.name}: JPX states splits and dividends on the rows before them, so include the last "
                f"{_JPX_OVERLAP} sessions that have been taken in"
            )
        table.refuse(pl.col(_NEXT_FACTOR) <= 0, _NEXT_FACTOR, "an adjustment factor must be positive")
        split = (1 / pl.col(_NEXT_FACTOR)).round_sig_figs(6).shift().over("symbol", order_by="timestamp")
        frame = frame.with_columns(split=pl.coalesce(split, pl.col("^split$"), 1.0))
    if _DIVIDEND_AHEAD in table.names:
        dividend = pl.col(_DIVIDEND_AHEAD).shift(2).over("symbol", order_by="timestamp")
        frame = frame.with_columns(dividend=pl.coalesce(dividend, pl.col("^dividend$")))
    return table.holding(frame.drop(_CRSP, _IN_LOTS, _NEXT_FACTOR, _DIVIDEND_AHEAD, strict=False))


def _on_their_own_dates(table: Table, log: Loaded, seen: pl.DataFrame, were_late: bool) -> Table:
    weekdays, tuesday_to_saturday = set(table.frame["timestamp"].unique().dt.weekday()), {2, 3, 4, 5, 6}
    is_late = weekdays <= tuesday_to_saturday if were_late else weekdays == tuesday_to_saturday
    if not is_late or (seen["timestamp"].dt.weekday() == 7).any():  # five days of a market that never closes
        return table
    log.note(STAMPED_LATE)
    return table.holding(table.frame.with_columns(pl.col("timestamp").dt.offset_by("-1d")))
