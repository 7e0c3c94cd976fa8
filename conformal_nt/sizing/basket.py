"""The symbols chosen today, and what a sizer may know of them."""

from dataclasses import dataclass

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.conformal import Forecast, Intervals
from conformal_nt.errors import InputError
from conformal_nt.forecast.history import History


def select(prediction: Floats, width: Floats, alphabetical: Ints, top_k: int) -> Ints:
    """The slots of the top K positive forecasts that have a bounded interval of positive width, ties by symbol."""
    eligible = ((prediction > 0) & (width > 0) & (width < np.inf)).nonzero()[0]
    return eligible.take(np.lexsort((alphabetical.take(eligible), -prediction.take(eligible)))[:top_k])


@dataclass(slots=True)
class Basket:
    """Arrays have one entry per chosen symbol, best forecast first. `forecast` and `intervals` span the universe."""

    slots: Ints
    universe: list[str]
    forecast: Forecast
    intervals: Intervals
    history: History | None
    max_weight: float
    substituted: int = 0

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def symbols(self) -> list[str]:
        return [self.universe[slot] for slot in self.slots]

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
        known = values > 0
        if self.history is not None and self.history.any_frozen:
            known &= ~self.frozen
        count = np.count_nonzero(known)
        if count == len(values):
            return values
        self.substituted += len(values) - int(count)
        usable = values[known] if count else values[values > 0]
        return np.where(known, values, np.median(usable) if len(usable) else 1.0)

    def _history(self) -> History:
        if self.history is None:
            raise InputError("this sizer needs past returns: pass --bars")
        return self.history
