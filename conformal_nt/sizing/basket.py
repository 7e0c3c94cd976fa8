"""The symbols chosen today, and what a sizer may know of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.conformal import Forecast, Intervals
from conformal_nt.errors import InputError
from conformal_nt.forecast.history import History


class CrossSection(NamedTuple):
    """All that is known at a decision. Arrays have one entry per slot."""

    day: int
    symbols: list[str]
    alphabetical: Ints
    """Each slot's place in the order of symbols, which breaks ties."""
    live: int
    """How many symbols are not delisted."""
    tradable: Bools
    forecast: Forecast
    intervals: Intervals
    history: History | None

    def unmeasured(self, slots: Ints) -> int:
        """How many of these have too few returns, or too still a price, for their own risk to be known."""
        if self.history is None:
            return 0
        return int(np.count_nonzero(np.isnan(self.history.volatility(slots)) | self.history.frozen(slots)))


def select(section: CrossSection, top_k: int) -> Ints:
    """The slots of the top K positive forecasts that have a bounded interval of positive width, ties by symbol."""
    prediction, width = section.forecast.prediction, section.intervals.width
    eligible = (section.tradable & (prediction > 0) & (width > 0) & (width < np.inf)).nonzero()[0]
    return eligible.take(np.lexsort((section.alphabetical.take(eligible), -prediction.take(eligible)))[:top_k])


@dataclass(frozen=True, slots=True)
class Basket:
    """Arrays have one entry per chosen symbol, best forecast first. `forecast` and `intervals` span the universe."""

    slots: Ints
    section: CrossSection
    max_weight: float

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def forecast(self) -> Forecast:
        return self.section.forecast

    @property
    def intervals(self) -> Intervals:
        return self.section.intervals

    @property
    def symbols(self) -> list[str]:
        return [self.section.symbols[slot] for slot in self.slots]

    @property
    def prediction(self) -> Floats:
        return self.forecast.prediction.take(self.slots)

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

    def returns(self, sessions: int) -> Floats:
        """Up to 252 sessions of daily returns, oldest first, one column per symbol, NaN where it had no bar."""
        return self._history().returns(self.slots, sessions)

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
            raise InputError("this sizer needs past returns: pass --bars")
        return self.section.history
