"""Which symbols exist and are live, and which dates are sessions."""

from typing import Any

import numpy as np

from conformal_nt.arrays import Bools, Ints, grown
from conformal_nt.days import date_of
from conformal_nt.state import Stateful

DELISTED_AFTER = 15
LONGEST_HALT = 252
STRAY_SHARE, WEEKEND_SHARE = 0.02, 0.5
MOST_SKIPPED = 5


class Listings(Stateful):
    """Gives each symbol a slot when its first bar arrives, so that neither a file's order nor its future matters.

    A symbol that comes back after more than a year gets a new slot, and so has no history anywhere.
    """

    saved = ("symbols", "last_traded", "session", "live", "thin_dates")

    def __init__(self) -> None:
        self.symbols: list[str] = []
        self.last_traded = np.zeros(0, np.int64)  # sessions count from 1
        self.session = 0
        self.live = 0
        self.thin_dates = 0  # in a row
        self._last_symbols: list[str] = []
        self._last_slots: Ints = np.zeros(0, np.int64)
        self._index()

    def is_session(self, day: int, bars: int) -> bool:
        """A date with few bars is not, unless such dates go on: then the other symbols have ended."""
        return not self._is_thin(day, bars) or self.thin_dates >= MOST_SKIPPED

    def count_date(self, day: int, bars: int) -> None:
        self.thin_dates = self.thin_dates + 1 if self._is_thin(day, bars) else 0

    @property
    def is_live(self) -> Bools:
        return self.last_traded > self.session - DELISTED_AFTER

    def live_symbols(self) -> set[str]:
        return {self.symbols[slot] for slot in self.is_live.nonzero()[0]}

    def missing_for(self, sessions: int) -> Ints:
        """The slots that will have missed this many sessions in a row, unless they trade in the next."""
        return (self.last_traded == self.session + 1 - sessions).nonzero()[0]

    def slots_of(self, symbols: list[str]) -> Ints:
        """Any new symbol is listed, as of the next session."""
        if symbols != self._last_symbols:
            if new := sorted(set(symbols) - self.slot.keys()):
                self.add(new)
            self._last_symbols = symbols
            self._last_slots = np.array([self.slot[symbol] for symbol in symbols], np.int64)
        return self._last_slots

    def add(self, symbols: list[str]) -> None:
        self.symbols = self.symbols + symbols
        self.last_traded = grown(self.last_traded, len(self.symbols), self.session)
        self._index()

    def advance(self, traded: Ints) -> Bools:
        """Count a session in which these slots traded, and say for every slot whether it did."""
        self.session += 1
        self.last_traded[traded] = self.session
        self.live = int(np.count_nonzero(self.is_live))
        trading: Bools = self.last_traded == self.session
        return trading

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._index()

    def _is_thin(self, day: int, bars: int) -> bool:
        if bars >= WEEKEND_SHARE * self.live:
            return False
        return bars < STRAY_SHARE * self.live or date_of(day).weekday() > 4

    def _index(self) -> None:
        self.slot = {symbol: slot for slot, symbol in enumerate(self.symbols)}
        self.alphabetical: Ints = np.unique(np.array(self.symbols, str), return_inverse=True)[1]
        self.by_name: Ints = self.alphabetical.argsort().astype(np.int32)
        self._last_symbols = []
