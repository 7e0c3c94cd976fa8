"""The symbols chosen today, and what a sizer may know of them."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.conformal import Forecast, Intervals
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.forecast.history import History
from conformal_nt.sizing.cross_section import CrossSection


@dataclass(frozen=True, slots=True)
class Basket:
    """Arrays have one entry per chosen symbol, best first. `forecast` and `intervals` span the whole universe.

    A sizer gives sizes, and the selection has given the sides. So `prediction` and `returns` are those of the
    positions: a short's are turned over, and a sizer that was written for long positions works on any.
    """

    slots: Ints
    side: Ints
    """1 for a long position, and -1 for a short one."""
    section: CrossSection
    recall_weights: Callable[["Basket"], Floats]

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def date(self) -> datetime.date:
        return date_of(self.section.day)

    @property
    def symbols(self) -> list[str]:
        return [self.section.symbols[slot] for slot in self.slots]

    @property
    def group(self) -> list[str | None]:
        """From `--groups`."""
        return self.section.groups_of(self.slots)

    @property
    def forecast(self) -> Forecast:
        return self.section.forecast

    @property
    def intervals(self) -> Intervals:
        return self.section.intervals

    @property
    def prediction(self) -> Floats:
        """Each position's forecast return, always positive.

        A selection by rank can hold a symbol against its forecast. Then all are raised alike, until the weakest is
        one average gap above zero.
        """
        gains: Floats = self.forecast.prediction.take(self.slots) * self.side
        if not len(gains) or (weakest := gains.min()) > 0:
            return gains
        return gains - float(weakest) + (float(np.ptp(gains)) / len(gains) or 1e-6)

    @property
    def lower(self) -> Floats:
        """The bounds are of the symbol's own return, whatever its side."""
        return self.intervals.lower.take(self.slots)

    @property
    def upper(self) -> Floats:
        return self.intervals.upper.take(self.slots)

    @property
    def width(self) -> Floats:
        return self.risk(self.intervals.width.take(self.slots))

    @property
    def volatility(self) -> Floats:
        """The standard deviation of the last 63 sessions' returns."""
        return self.risk(self._history().volatility(self.slots))

    @property
    def frozen(self) -> Bools:
        """Whose price has not moved for ten sessions."""
        return self._history().frozen(self.slots)

    @property
    def previous_weights(self) -> Floats:
        """What this sizer last gave each symbol on the same side, after the caps; 0 for one that is new."""
        return self.recall_weights(self)

    def returns(self, sessions: int) -> Floats:
        """Up to 252 sessions of daily returns, oldest first, one column per symbol, NaN where it had no bar."""
        return self._history().returns(self.slots, sessions) * self.side

    def risk(self, values: Floats) -> Floats:
        """A measure of risk, with the basket's median wherever it is missing or the quote is frozen.

        A frozen quote looks riskless only because nobody is pricing it.
        """
        measured, history = values > 0, self.section.history
        if history is not None and history.any_frozen:
            measured &= ~self.frozen
        count = np.count_nonzero(measured)
        if count == len(values):
            return values
        usable = values[measured] if count else values[values > 0]
        return np.where(measured, values, np.median(usable) if len(usable) else 1.0)

    def _history(self) -> History:
        if self.section.history is None:
            raise InputError(f"this sizer needs past returns: pass {option('bars')}")
        return self.section.history
