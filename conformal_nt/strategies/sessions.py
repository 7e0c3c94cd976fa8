"""How many sessions went by while the strategy had no bars."""

from conformal_nt.data.repairs import calendar_name, session_close
from conformal_nt.days import date_of
from conformal_nt.state import Stateful

SATURDAY = 5
LONGEST_HOLIDAY = 2  # weekdays


class Sessions(Stateful):
    """Counts by the exchange's `calendar`; without one, weekdays, or all days once a Saturday has been a session."""

    saved = ("has_weekends",)

    def __init__(self, calendar: str | None, max_gap: int | None) -> None:
        self.exchange, self.max_gap = calendar_name(calendar) if calendar else None, max_gap
        self.has_weekends = False

    @property
    def allowed_gap(self) -> int:
        if self.max_gap is not None:
            return self.max_gap
        return 0 if self.exchange or self.has_weekends else LONGEST_HOLIDAY

    def note(self, session: int) -> None:
        self.has_weekends = self.has_weekends or date_of(session).weekday() == SATURDAY

    def between(self, first: int, last: int) -> int:
        """Neither day counts."""
        dates = [date_of(day) for day in range(first + 1, last)]
        if self.exchange:
            return sum(session_close(self.exchange, date) is not None for date in dates)
        return sum(self.has_weekends or date.weekday() < SATURDAY for date in dates)
