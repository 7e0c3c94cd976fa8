"""Session dates from text, numbers and datetimes."""

import re

import polars as pl

from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

CLOCK = "\0clock"  # the time of day, which tells intraday rows from duplicates

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = r"\d{1,4}|[a-z]{3,9}"
_GAP = r"(?:st|nd|rd|th)?[-/., 年月]+"
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_STAMP = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:(?P<compact>(?:18|19|20)\d{{6}})(?:\.0)?|(?P<a>{_PART}){_GAP}(?P<b>{_PART}){_GAP}(?P<c>\d{{1,4}})[.日]?)"
    rf"(?:[t ,]+{_TIME})? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
    r"(?: [a-z]{1,3}t| [a-z]+/[a-z_]+)?$"
)
_EPOCH = r"^-?\d{9,19}(?:\.0+)?$"
_YEAR_2100 = 4.1e9  # in seconds since 1970
_DATE = re.compile(_STAMP)


def looks_like_date(value: object) -> bool:
    match = _DATE.match(str(value).strip().lower())
    return match is not None and not (match["a"] and re.fullmatch(r"\d{1,3}([., ]\d{3})+([.,]\d+)?", match[0]))


def with_dates(table: Table, options: ReadOptions, log: Loaded, *, closing: bool) -> Table:
    """Make `timestamp` the date as it is written, and put the time of day, if there is one, in CLOCK.

    `closing` stamps mark the end of a day, so midnight belongs to the day before.
    """
    stamps = table.frame["timestamp"]
    table.refuse(stamps.is_null(), "timestamp", "every row needs a date")
    if stamps.dtype == pl.Date and not closing:
        return table
    if not (stamps.dtype in (pl.String, pl.Date, pl.Datetime) or stamps.dtype.is_numeric()):
        raise InputError(f"{table.name}: expected dates, and found values of type {stamps.dtype}")
    distinct = stamps.unique(maintain_order=True)
    text = distinct.dt.to_string("iso") if stamps.dtype == pl.Datetime else distinct.cast(pl.String)
    text = text.str.normalize("NFKC").str.strip_chars(" \t\"'").str.to_lowercase()

    def refuse(wrong: pl.Series, rule: str, advice: str = "") -> None:
        if wrong.any():
            table.refuse(stamps.is_in(distinct.filter(wrong).implode()), "timestamp", rule, advice)

    parts = text.str.extract_groups(_STAMP).struct.unnest().with_columns(text=text)
    readings = parts.select(**{order: _date(order) for order in ("dmy", "mdy", "ymd")})
    likelier = "mdy" if readings["mdy"].null_count() < readings["dmy"].null_count() else "dmy"
    order: str = options.date_order or likelier
    times = parts.with_columns(date=readings[order]).select(_moments()).unnest("moments")
    refuse(
        times["written"].is_null(),
        "expected a date such as 2024-01-31",
        f"Dates are read with {option('date_order', order)}." if readings.null_count().n_unique() > 1 else "",
    )
    if not options.date_order:
        rivals = ["mdy" if order == "dmy" else "dmy"]
        if readings["ymd"].drop_nulls().dt.year().n_unique() < readings[order].dt.year().n_unique():
            rivals.append("ymd")  # 24-01-31, 24-02-01: the years would be the part that moves
        for rival in rivals:
            if readings[rival].null_count() == readings[order].null_count():
                kinds = "year-first or year-last" if rival == "ymd" else "day-first or month-first"
                advice = f"Settle it with {option('date_order', order)} or {option('date_order', rival)}."
                refuse(readings[rival] != readings[order], f"the dates could be {kinds}", advice)

    local = _in_market_time(times, options, log)
    if closing:
        log.note("Rows are stamped at the midnight that ends them, so each is the day before's.")
        local = local.dt.offset_by("-1ms")
    elif not options.timezone and _on_eves(local):
        refuse(
            local.dt.weekday() == 7,
            "rows fall on Sundays and never on Fridays, as when midnight in the market's time zone is written in "
            "another",
            f"Name the market's zone with {option('timezone')}, such as Europe/Berlin.",
        )
    columns = [stamps.replace_strict(distinct, local.dt.date())]
    if local.dt.time().n_unique() > 1:
        columns.append(stamps.replace_strict(distinct, local.dt.time()).alias(CLOCK))
    return table.holding(table.frame.with_columns(columns))


def clock_of(times: pl.Expr) -> pl.Expr:
    """The time of day in a column of its own, spelled 9:30, 09:30:00 or 093000."""
    text = times.cast(pl.String).str.strip_chars().str.to_uppercase()
    forms = ("%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M")
    return pl.coalesce(
        *(text.str.to_time(form, strict=False) for form in forms), text.str.zfill(6).str.to_time("%H%M%S", strict=False)
    )


def _date(order: str) -> pl.Expr:
    """The date, reading in `order` only where the spelling leaves a choice."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = (a.str.contains(r"^\d{4}$")) | (a.str.contains(r"^\d\d$") & (c.str.len_bytes() < 4) & (order == "ymd"))
    month_first = a.str.contains("[a-z]") | (~b.str.contains("[a-z]") & (order == "mdy"))
    year, month, day = (
        pl.when(year_first).then(first).when(month_first).then(second).otherwise(third)
        for first, second, third in ((a, c, c), (b, a, b), (c, b, a))
    )
    century = pl.when(year.str.len_bytes() != 2).then(pl.lit("")).when(year < "50").then(pl.lit("20"))
    month = month.str.slice(0, 3).replace(_MONTHS, [str(number) for number in range(1, 13)])
    spelled = pl.format("{}{}-{}-{}", century.otherwise(pl.lit("19")), year, month, day)
    date = pl.coalesce(
        spelled.str.to_date("%Y-%m-%d", strict=False), pl.col("compact").str.to_date("%Y%m%d", strict=False)
    )
    return pl.when(date.dt.year().is_between(1800, 2200)).then(date)


def _moments() -> pl.Expr:
    """Each stamp as it is written, and in UTC where it names an instant."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False)

    hour = pl.coalesce(number("hour") % 12 + 12 * (pl.col("half") == "pm"), number("hour"))
    seconds = (hour * 3600 + number("minute") * 60).fill_null(0) + number("second").fill_null(0)
    written = pl.col("date").cast(pl.Datetime("ms")) + (seconds.clip(0, 86_399.999) * 1000).cast(pl.Duration("ms"))
    east = (number("hours") * 60 + number("minutes").fill_null(0)) * pl.when(sign="-").then(-60_000).otherwise(60_000)
    east = pl.coalesce(east, pl.when(pl.col("utc").is_not_null()).then(0))

    # Seconds, milliseconds, microseconds or nanoseconds since 1970, whichever lands before 2100.
    # Short counts fall before 1973. They are told from other numbers by being whole minutes, and by a day's span.
    short = (number("text") % 60 == 0).all() & (number("text").max() - number("text").min() >= 86_400)
    count = pl.when(pl.col("text").str.contains(_EPOCH) | short).then(number("text"))
    early_milliseconds = count.abs().is_between(_YEAR_2100, 1e11).any()
    units = (count / pl.when(early_milliseconds).then(1e3).otherwise(1), count / 1e3, count / 1e6, count / 1e9)
    epoch = pl.coalesce(pl.when(elapsed.abs() < _YEAR_2100).then(elapsed * 1000) for elapsed in units)
    serial = pl.when(number("text").is_between(25_569, 73_050)).then((number("text") - 25_569) * 86_400_000)
    unix, excel = (value.round().cast(pl.Int64).cast(pl.Datetime("ms")) for value in (epoch, serial))
    return pl.struct(
        written=pl.coalesce(written, unix, excel),
        instant=pl.coalesce(written - east.cast(pl.Int64).cast(pl.Duration("ms")), unix),
    ).alias("moments")


def _on_eves(stamps: pl.Series) -> bool:
    """Whether the stamps that are late in their day run from Sunday to Thursday."""
    days = stamps.dt.weekday().filter(stamps.dt.hour() >= 10)
    return (days == 7).any() and not days.is_in([5, 6]).any()


def _in_market_time(times: pl.DataFrame, options: ReadOptions, log: Loaded) -> pl.Series:
    written, instant = times["written"], times["instant"]
    if options.timezone:
        utc = instant.fill_null(written).dt.replace_time_zone("UTC")
        try:
            local = utc.dt.convert_time_zone(options.timezone).dt.replace_time_zone(None)
        except pl.exceptions.ComputeError:
            raise InputError(
                f"{option('timezone')}: expected a name such as Asia/Tokyo, not {options.timezone!r}"
            ) from None
        # A stamp with no offset is as written, unless it is plainly the market's midnight in UTC.
        in_utc = _on_eves(written) or (local == local.dt.truncate("1d")).all()
        return local if in_utc else local.zip_with(instant.is_not_null(), written)
    midnights = (instant == instant.dt.truncate("1d")).fill_null(False).all()
    if midnights and ((written.dt.weekday() == 7) & (written < instant)).any():
        log.note("Every stamp is midnight in UTC, written in another time zone, so the UTC dates are used.")
        return instant
    return written
