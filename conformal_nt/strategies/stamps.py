"""Which session a daily bar belongs to, and when it was finished."""

from nautilus_trader.model import Bar

from conformal_nt.days import NANOS_PER_DAY, date_of
from conformal_nt.errors import InputError

HOUR = 3600 * 10**9
MIDNIGHTS = (0, 4 * HOUR, 5 * HOUR)  # in UTC, and in New York's summer and winter


class Stamps:
    """Some adapters stamp a bar at the midnight that starts it, and others at the one that ends it.

    Only `offset_hours` can say which. Without it such a bar takes the date of its stamp, unless a wrong date could
    read the next day's row of one of the `dated_tables`, or make a close of a bar that is still forming.
    """

    def __init__(self, offset_hours: float | None, dated_tables: list[str], *, is_live: bool) -> None:
        self.is_stated, self.offset = offset_hours is not None, int((offset_hours or 0) * HOUR)
        self.dated_tables, self.is_live = dated_tables, is_live

    def day_at(self, moment: int) -> int:
        return (moment + self.offset) // NANOS_PER_DAY

    def day_of(self, bar: Bar) -> int:
        if self.is_stated or bar.ts_event % NANOS_PER_DAY not in MIDNIGHTS:
            return self.day_at(bar.ts_event)
        if bar.bar_type.is_internally_aggregated():  # the engine makes a bar as it ends, whichever end it stamps
            return self.day_at(bar.ts_event) - (bar.ts_init - bar.ts_event < 12 * HOUR)
        if self.dated_tables:
            raise self._doubt(bar, f"could read the next day's {self.dated_tables[0]}")
        return self.day_at(bar.ts_event)

    def end_of(self, bar: Bar) -> int:
        """The first moment at which all of the bar can be known."""
        stamp = bar.ts_event
        if stamp % NANOS_PER_DAY in MIDNIGHTS and self.day_of(bar) == stamp // NANOS_PER_DAY:
            return (stamp // NANOS_PER_DAY + 1) * NANOS_PER_DAY
        return stamp

    def seconds_to_finish(self, bar: Bar, now: int) -> float:
        """0 for a finished bar. A backtest's bar that is stamped with a mere date is whole when it is replayed."""
        end = self.end_of(bar) if self.is_live else bar.ts_event
        if end > max(now, bar.ts_event) and not self.is_stated:
            raise self._doubt(bar, "could take an unfinished bar for a close")
        return max(end - now, 0) / 1e9

    def _doubt(self, bar: Bar, risk: str) -> InputError:
        hours = bar.ts_event % NANOS_PER_DAY // HOUR
        return InputError(
            f"the bars of {bar.bar_type.instrument_id} are stamped at a midnight ({date_of(self.day_at(bar.ts_event))} "
            f"{hours:02}:00 UTC), and a guess at their dates {risk}. Set day_offset_hours={-hours - 1} if a bar ends "
            "at its stamp, as Bybit's and Databento's do, or day_offset_hours=0 if the stamp has the bar's own date"
        )
