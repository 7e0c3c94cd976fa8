"""Which symbols may be chosen, and how much of each trades."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.forecast.history import History
from conformal_nt.market.market import Market
from conformal_nt.state import record


@record("liquidity")
class Liquidity(NamedTuple):
    """Of some symbols at a decision. What is unknown is NaN."""

    slots: Ints
    volume: Floats
    """The median of the last 21 sessions."""
    value: Floats
    """That volume, in money at the last close."""
    volatility: Floats


class Universe:
    """`multiplier` gives each symbol's, and `min_traded_value` is the least median daily value of a member."""

    def __init__(self, market: Market, multiplier: Callable[[str], float], min_traded_value: float = 0.0) -> None:
        self.market, self.multiplier, self.min_traded_value = market, multiplier, min_traded_value
        self._multipliers = np.zeros(0)

    def members(self, given: Bools | None) -> Bools | None:
        """Those of the user's own members that are liquid enough; None if that is everything."""
        if not self.min_traded_value:
            return given
        values = self.market.traded_values.medians(np.arange(len(self.market.close)))
        liquid: Bools = values * self._all_multipliers() >= self.min_traded_value
        return liquid if given is None else liquid & given

    def liquidity(self, history: History) -> Liquidity:
        slots = self.market.listings.is_live.nonzero()[0]
        volume = self.market.volumes.medians(slots, positive=True)
        value = volume * np.abs(self.market.close.take(slots)) * self._all_multipliers().take(slots)
        volatility = history.volatility(slots)
        if (measured := known(volatility)).any():
            volatility[~measured] = np.median(volatility[measured])
        return Liquidity(slots, volume, value, volatility)

    def _all_multipliers(self) -> Floats:
        symbols = self.market.listings.symbols
        if len(symbols) > len(self._multipliers):
            new = [self.multiplier(symbol) for symbol in symbols[len(self._multipliers) :]]
            self._multipliers = np.append(self._multipliers, new)
        return self._multipliers
