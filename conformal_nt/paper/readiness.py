"""Which new sessions are complete, and why the next one is not."""

import datetime
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from conformal_nt.data.panel import Rows
from conformal_nt.data.parsing.source import files_of
from conformal_nt.data.repairs import calendar_name, session_close
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of, day_of
from conformal_nt.errors import InputError, option
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.pipeline.schedule import has_quorum
from conformal_nt.settings.paper import PaperSettings

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
QUIET_SECONDS = 60
AFTER_THE_BELL = datetime.timedelta(minutes=15)
LONGEST_LAG = 5
LEAST_ARRIVED = 2 / 3


class Files(NamedTuple):
    """The state of a source's files, by which a change shows."""

    stamps: tuple[tuple[Path, int, float], ...]

    @property
    def written(self) -> float:
        return max((modified for _, _, modified in self.stamps), default=0.0)

    def unfinished(self, now: float) -> Path | None:
        """A fresh text file with no final line break may end in half a number, which would read as a price."""
        for path, size, modified in self.stamps:
            if path.suffix.lower() in TEXT_SUFFIXES and size and now - modified < QUIET_SECONDS:
                with path.open("rb") as text:
                    text.seek(max(size - 2, 0))
                    if not text.read(2).rstrip(b"\0").endswith((b"\n", b"\r")):
                        return path
        return None


def state_of(*sources: str) -> Files:
    stamps = []
    for source in sources:
        with suppress(InputError, FileNotFoundError):  # a file may be away for a moment; reading it says so
            stamps += [(path, (stat := path.stat()).st_size, stat.st_mtime) for path in files_of(source)]
    return Files(tuple(stamps))


def closing_time(settings: PaperSettings, trades_weekends: bool) -> Callable[[int], float]:
    """The moment from which a day's bars are final."""
    usual = _at_the_clock(settings.close_time or ("24:00 UTC" if trades_weekends else "17:00 America/New_York"))
    if not settings.calendar or settings.close_time:
        return usual
    exchange = calendar_name(settings.calendar)

    def at_the_bell(day: int) -> float:
        close = session_close(exchange, date_of(day))  # a calendar can end, or miss a day that traded
        return (close + AFTER_THE_BELL).timestamp() if close else usual(day)

    return at_the_bell


def _at_the_clock(close_time: str) -> Callable[[int], float]:
    clock, name = close_time.split()
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError(f"{option('close_time')}: {name!r} is not a time zone such as Europe/Berlin") from None
    hours, minutes = map(int, clock.split(":"))
    offset = datetime.timedelta(hours=hours, minutes=minutes)
    return lambda day: (datetime.datetime.combine(date_of(day), datetime.time(), zone) + offset).timestamp()


class Readiness:
    """Walks the new dates in order, and stops at the first that must wait.

    The last date that is taken in stays provisional, so it need not be complete; but no later one is taken in until
    it is. `known` holds the account's latest bars and then the new ones. `vanished` are stored symbols that the file
    has lost altogether, as when it is cut short.
    """

    def __init__(
        self, known: pl.DataFrame, vanished: set[str], tables: UserTables, quorum: float, sparse: bool
    ) -> None:
        self.rows, self.vanished, self.quorum, self.sparse = Rows(known), vanished, quorum, sparse
        self.last_bar = dict(known.group_by("symbol").agg(pl.col("timestamp").max().to_physical()).iter_rows())
        named = {"predictions": tables.predictions, "features": tables.features, "regime series": tables.regime}
        self.tables = {name: _Tail(table) for name, table in named.items() if table is not None}

    def first_waiting(self, newest: int, released: int, closed_through: int) -> tuple[int, str] | None:
        """The first day after the account's `newest` that must wait, and why. Days up to `released` are complete."""
        days = self.rows.days
        last_seen: dict[str, int] = {}
        before: set[str] = set()
        incomplete = None
        first = max(bisect(days, max(newest, released)) - DELISTED_AFTER - 1, 0)
        for number, day in enumerate(days[first:], first):
            present = set(self.rows.symbols_on(day))
            if day > closed_through:
                return day, f"the bars of {date_of(day)} were written before the close"
            if day > max(newest, released) and (reason := incomplete or self._missing_rows(number, present)):
                return day, reason
            live = {symbol for symbol, seen in last_seen.items() if number - seen <= DELISTED_AFTER}
            incomplete = self._missing_bars(day, live, present) if day >= newest and day > released else None
            if incomplete and day > newest and len(present & before) < LEAST_ARRIVED * len(before):
                return day, incomplete
            last_seen |= dict.fromkeys(present, number)
            before = present
        return None

    def _missing_bars(self, day: int, live: set[str], present: set[str]) -> str | None:
        missing = live - present
        moved_on = any(self.last_bar[symbol] > day for symbol in missing)
        quorate = day < self.rows.days[-1] and has_quorum(len(present), len(live), self.quorum)
        if not missing or ((moved_on or quorate) and not missing & self.vanished):
            return None
        return f"{len(missing)} live symbol(s) have no bar for {date_of(day)} yet: {', '.join(sorted(missing)[:5])}"

    def _missing_rows(self, number: int, present: set[str]) -> str | None:
        days = self.rows.days
        for name, tail in self.tables.items():
            if days[number] == tail.day == days[-1] and tail.lacking & present:
                return f"the {name} lack {', '.join(sorted(tail.lacking & present)[:5])} on {date_of(tail.day)}"
            # A table that has fallen far behind has stopped, and is not waited for; a sparse one may be due any day.
            lag = sum(day > tail.day for day in days[-LONGEST_LAG - 1 :])
            expected = number == len(days) - 1 if name == "predictions" and self.sparse else lag <= LONGEST_LAG
            if days[number] > tail.day and expected:
                return f"the {name} end on {date_of(tail.day)}"
        return None


class _Tail:
    """A table's last date, and the symbols of the date before that it lacks."""

    def __init__(self, table: pl.DataFrame) -> None:
        timestamp, last = pl.col("timestamp"), table["timestamp"][-1]
        self.day = day_of(last)
        self.lacking: set[str] = set()
        if "symbol" in table.columns:
            before = table.filter(timestamp == timestamp.filter(timestamp < last).max())
            self.lacking = set(before["symbol"]) - set(table.filter(timestamp == last)["symbol"])
