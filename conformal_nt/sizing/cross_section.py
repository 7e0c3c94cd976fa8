"""All that is known at a decision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.conformal import Forecast, Intervals
from conformal_nt.forecast.history import History


class CrossSection(NamedTuple):
    """Arrays have one entry per slot."""

    day: int
    symbols: list[str]
    alphabetical: Ints
    """Each slot's place in the order of symbols, which breaks ties."""
    listed: Bools
    """In the universe, and not delisted."""
    tradable: Bools
    """Listed, liquid enough, and with a bar today that is not a halt."""
    forecast: Forecast
    intervals: Intervals
    history: History | None = None
    score: Floats | None = None
    """The user's own scores, where the forecasts were mapped from them."""
    group_names: Sequence[str | None] = ()
    """By the numbers in `forecast.groups`."""

    def groups_of(self, slots: Ints) -> list[str | None]:
        groups = self.forecast.groups
        return [None] * len(slots) if groups is None else [self.group_names[group] for group in groups.take(slots)]

    def unmeasured(self, slots: Ints) -> int:
        """How many of these have too few returns, or too still a price, for their own risk to be known."""
        if self.history is None:
            return 0
        return int(np.count_nonzero(np.isnan(self.history.volatility(slots)) | self.history.frozen(slots)))
