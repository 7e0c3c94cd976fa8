"""Repairs to sorted bars, each counted. None lets a later row change an earlier one."""

from datetime import timedelta

import polars as pl

from conformal_nt.data.parsing.source import Loaded
from conformal_nt.errors import InputError


def with_sound_prices(frame: pl.DataFrame, log: Loaded, *, signed: bool) -> pl.DataFrame:
    """Forget a stock's impossible prices, and widen each day's range to hold its open and close."""
    for name in ("open", "high", "low"):
        if name in frame.columns and not signed:
            frame = _repaired(frame, log, f"non_positive_{name}s_unknown", pl.col(name) <= 0, **{name: pl.lit(None)})
    high, low = pl.col("high"), pl.col("low")
    if {"high", "low"} <= {*frame.columns}:
        frame = _repaired(frame, log, "highs_and_lows_swapped", high < low, high=low, low=high)
        for name in ("close", "open"):
            if name in frame.columns:
                price = pl.col(name)
                outside = (price > high) | (price < low)
                repair = f"{name}s_outside_range"
                frame = _repaired(frame, log, repair, outside, high=high.clip(price), low=low.clip(None, price))
    return frame


def with_sound_volume(frame: pl.DataFrame, log: Loaded) -> pl.DataFrame:
    """A negative volume is unknown. So is a zero before the symbol has shown any volume, as in foreign exchange."""
    if "volume" not in frame.columns or (frame["volume"] > 0).all():
        return frame
    volume = pl.col("volume")
    unreported = (volume < 0) | ((volume == 0) & (volume.cum_max().over("symbol") <= 0))
    frame = _repaired(frame, log, "volumes_unknown", unreported, volume=pl.lit(None))
    log.count("zero_volumes", (frame["volume"] == 0).sum())
    return frame


def calendar_name(name: str) -> str:
    """As exchange_calendars spells it."""
    import exchange_calendars

    names = {known.lower(): known for known in exchange_calendars.get_calendar_names()}
    if name.lower() not in names:
        raise InputError(f"--calendar: expected an exchange_calendars name such as XNYS or CMES; the value is {name!r}")
    return str(names[name.lower()])


def on_calendar(frame: pl.DataFrame, name: str, log: Loaded) -> pl.DataFrame:
    """Only the bars of the exchange's sessions."""
    import exchange_calendars
    from exchange_calendars.errors import CalendarError

    first, last = frame["timestamp"][0], frame["timestamp"][-1]
    name = calendar_name(name)
    try:
        calendar = exchange_calendars.get_calendar(name, first, max(last, first + timedelta(days=7)))
    except (CalendarError, ValueError) as error:
        raise InputError(f"{log.name}: --calendar {name} does not cover {first} to {last}: {error}") from None
    sessions = [session for session in calendar.sessions.date if session <= last]
    kept = frame.filter(pl.col("timestamp").is_in(sessions))
    if kept.is_empty():
        raise InputError(f"{log.name}: no bar from {first} to {last} falls on a session of --calendar {name}")
    log.count("bars_off_calendar_dropped", len(frame) - len(kept))
    log.count("sessions_without_bars", len(sessions) - kept["timestamp"].n_unique())
    return kept


def _repaired(frame: pl.DataFrame, log: Loaded, repair: str, wrong: pl.Expr, **right: pl.Expr) -> pl.DataFrame:
    rows = frame.select(wrong).to_series()
    if not rows.any():
        return frame
    log.count(repair, rows.sum())
    return frame.with_columns(pl.when(rows).then(value).otherwise(name).alias(name) for name, value in right.items())
