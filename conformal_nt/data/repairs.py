"""Repairs to sorted bars, each counted and listed. None lets a later row change an earlier one."""

from datetime import date, datetime, timedelta
from functools import cache

import polars as pl

from conformal_nt.data.parsing.source import Loaded
from conformal_nt.errors import InputError, option

_FAR_OUTSIDE = 0.05
_LONGEST_CLOSURE = timedelta(days=60)


def with_sound_prices(frame: pl.DataFrame, log: Loaded, *, signed: bool) -> pl.DataFrame:
    """Forget impossible prices and an open far outside its day's range; widen the range to hold the rest."""
    for name in ("open", "high", "low"):
        if name in frame.columns and not signed:
            frame = _forgotten(frame, log, f"non_positive_{name}s_unknown", name, pl.col(name) <= 0)
    if not {"high", "low"} <= {*frame.columns}:
        return frame
    high, low = pl.col("high"), pl.col("low")
    log.record("highs_and_lows_swapped", frame.filter(high < low), high, low)
    frame = frame.with_columns(
        high=pl.when(high < low).then(low).otherwise(high), low=pl.when(high < low).then(high).otherwise(low)
    )
    for name in [name for name in ("close", "open") if name in frame.columns]:
        price = pl.col(name)
        passed = pl.when(price > high).then(high).when(price < low).then(low)
        if name == "open":
            far = (price - passed).abs() > _FAR_OUTSIDE * passed.abs()
            frame = _forgotten(frame, log, "opens_far_outside_range_unknown", name, far)
        log.record(f"{name}s_outside_range", frame.filter(passed.is_not_null()), passed, price)
        frame = frame.with_columns(
            high=pl.when(price > high).then(price).otherwise(high), low=pl.when(price < low).then(price).otherwise(low)
        )
    return frame


def with_sound_volume(frame: pl.DataFrame, log: Loaded, seen: pl.DataFrame) -> pl.DataFrame:
    """A negative volume is unknown. So is a zero before the symbol has shown any, here or among those `seen`."""
    if "volume" not in frame.columns or (frame["volume"] > 0).all():
        return frame
    volume = pl.col("volume")
    shown = seen.drop_nulls("volume").unique("symbol", keep="first")
    shown_on = pl.col("symbol").replace_strict(shown["symbol"], shown["timestamp"], default=None)
    has_shown = (volume.cum_max().over("symbol") > 0) | (pl.col("timestamp") >= shown_on).fill_null(False)
    unreported = (volume < 0) | ((volume == 0) & ~has_shown)
    frame = _forgotten(frame, log, "volumes_unknown", "volume", unreported)
    log.count("zero_volumes", (frame["volume"] == 0).sum())
    return frame


def calendar_name(name: str) -> str:
    """As exchange_calendars spells it."""
    import exchange_calendars

    names = {known.lower(): known for known in exchange_calendars.get_calendar_names()}
    if name.lower() not in names:
        raise InputError(
            f"{option('calendar')}: expected an exchange_calendars name such as XNYS or CMES; the value is {name!r}"
        )
    return str(names[name.lower()])


def session_close(calendar: str, date: date) -> datetime | None:
    """When the exchange closes on `date`, in UTC. None if that is no session, or lies outside the calendar's years."""
    closes = _closes(calendar_name(calendar), date.replace(month=1, day=1), date.replace(month=12, day=31))
    return closes.get(date)


def on_calendar(frame: pl.DataFrame, name: str, log: Loaded) -> pl.DataFrame:
    """The bars of the exchange's sessions, and of the dates that its calendar does not cover or has wrong."""
    name, day, close = calendar_name(name), pl.col("timestamp"), pl.col("close")
    own = frame.filter(~pl.any_horizontal(False, pl.col("^is_lead$")))["timestamp"]  # leads were judged in their day
    first, last = own[0], own[-1]
    start, end = _bounds(name)
    if first < start or last > end:
        log.note(f"--calendar {name} covers {start} to {end}. Bars outside those dates are kept as they are.")
    sessions = [session for session in _closes(name, first, last) if first <= session <= last]
    moved = (close != close.shift().over("symbol")) & pl.all_horizontal(True, pl.col("^volume$").fill_null(1) > 0)
    days = frame.with_columns(moved=moved).group_by(day, maintain_order=True).agg(pl.sum("moved"), bars=pl.len())
    closed = ~day.is_in(sessions) & day.is_between(max(start, first), end)
    usual = pl.max_horizontal("bars", pl.when(~closed).then("bars").forward_fill())
    busy = days.filter(closed, 2 * pl.col("moved") > usual)
    # One symbol is no evidence against a calendar, and neither are coins at the weekend.
    real = busy.filter(pl.col("moved") > 1, day.dt.weekday() <= 5)["timestamp"]
    for fate, dates in (("kept", real), ("dropped", busy.filter(~day.is_in(real.implode()))["timestamp"])):
        if len(dates):
            shown = ", ".join(map(str, dates.head(5)))
            log.note(
                f"Most symbols traded on {len(dates)} date(s) that {name} has as closed, which are {fate}: {shown}."
            )
    dropped = closed & ~day.is_in(real.implode())
    log.record("bars_off_calendar_dropped", frame.filter(dropped), close)
    kept = frame.with_columns(after_drop=dropped.shift().over("symbol")).filter(~dropped)
    if kept.is_empty():
        raise InputError(f"{log.name}: no bar from {first} to {last} falls on a session of {option('calendar', name)}")
    log.count("sessions_without_bars", len({*sessions} - {*days["timestamp"]}))
    if "return" in kept.columns:
        spanning = pl.col("adj_close").pct_change().over("symbol")
        kept = kept.with_columns(pl.when("after_drop").then(spanning).otherwise("return").alias("return"))
    return kept.drop("after_drop")


@cache
def _bounds(name: str) -> tuple[date, date]:
    import exchange_calendars

    calendar = exchange_calendars.get_calendar(name)
    start, end = calendar.bound_min(), calendar.bound_max()
    return start.date() if start else date(1800, 1, 1), end.date() if end else date(2200, 1, 1)


@cache
def _closes(name: str, first: date, last: date) -> dict[date, datetime]:
    """Each session's close, from `first` or earlier to `last` or later, as far as the calendar goes."""
    import exchange_calendars

    start, end = _bounds(name)
    if first > end or last < start:
        return {}
    # The library refuses a span with no session.
    span = max(first - _LONGEST_CLOSURE, start), min(last + _LONGEST_CLOSURE, end)
    closes = exchange_calendars.get_calendar(name, *span).closes
    return dict(zip(closes.index.date, closes.dt.to_pydatetime(), strict=True))


def _forgotten(frame: pl.DataFrame, log: Loaded, repair: str, column: str, wrong: pl.Expr) -> pl.DataFrame:
    log.record(repair, frame.filter(wrong), column)
    return frame.with_columns(pl.when(wrong).then(None).otherwise(column).alias(column))
