"""Sessions are named by their day, counted from 1970 as Arrow's dates are."""

import datetime

NANOS_PER_DAY = 86_400 * 10**9
_EPOCH = datetime.date(1970, 1, 1).toordinal()


def day_of(date: datetime.date) -> int:
    return date.toordinal() - _EPOCH


def date_of(day: int) -> datetime.date:
    return datetime.date.fromordinal(day + _EPOCH)
