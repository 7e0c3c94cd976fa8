"""Which symbols exist and are live, and their daily returns."""

from typing import Any, NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, grown, scattered
from conformal_nt.state import Stateful

DELISTED_AFTER = 15
STRAY_SHARE = 0.02


class Closes(NamedTuple):
    """The symbols that have a bar on `day`, which counts days from 1970."""

    day: int
    symbols: list[str]
    close: Floats | None = None
    """The prices that earn returns: adjusted, or back-adjusted for futures. None in a study without bars."""
    quoted: Floats | None = None
    """The prices on the screen, where they differ."""


class Moves(NamedTuple):
    present: Bools
    returns: Floats | None
    delisted: Ints


class Market(Stateful):
    """Gives each symbol a slot when its first bar arrives, so that neither a file's order nor its future matters."""

    saved = ("symbols", "marks", "quoted", "base", "seen", "session", "live")

    def __init__(self, futures: bool) -> None:
        self.futures = futures
        self.symbols: list[str] = []
        self.marks = np.zeros(0)  # the last close
        self.quoted = np.zeros(0)
        self.base = np.zeros(0)  # the next return's denominator; NaN before a listing and after a delisting
        self.seen = np.zeros(0, np.int64)
        self.session = 0
        self.live = 0
        self._last_symbols: list[str] = []
        self._last_slots: Ints = np.zeros(0, np.int64)
        self._index()

    def is_stray(self, bars: int) -> bool:
        return bars < STRAY_SHARE * self.live

    def live_symbols(self) -> set[str]:
        return {self.symbols[slot] for slot in (self.seen > self.session - DELISTED_AFTER).nonzero()[0]}

    def on_last_chance(self) -> list[str]:
        """The symbols that are delisted unless the next session has their bar."""
        return [self.symbols[slot] for slot in (self.seen == self.session + 1 - DELISTED_AFTER).nonzero()[0]]

    def advance(self, closes: Closes) -> Moves:
        slots = self._slots(closes.symbols)
        self.session += 1
        self.seen[slots] = self.session
        present = self.seen == self.session
        delisted, self.live = slots[:0], len(slots)
        if len(slots) < len(present):
            delisted = (self.seen == self.session - DELISTED_AFTER).nonzero()[0]
            self.live = int(np.count_nonzero(self.seen > self.session - DELISTED_AFTER))
            self.base[delisted] = np.nan
        if closes.close is None:
            return Moves(present, None, delisted)

        returns = (scattered(closes.close, slots, len(present)) - self.marks) / self.base
        quoted = closes.close if closes.quoted is None else closes.quoted
        self.marks[slots], self.quoted[slots] = closes.close, quoted
        self.base[slots] = np.where(quoted == 0, np.nan, np.abs(quoted)) if self.futures else closes.close
        return Moves(present, returns, delisted)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._index()

    def _slots(self, symbols: list[str]) -> Ints:
        if symbols != self._last_symbols:
            if new := sorted(set(symbols) - self.slot.keys()):
                self.symbols = self.symbols + new
                size = len(self.symbols)
                self.marks, self.quoted = grown(self.marks, size, 0.0), grown(self.quoted, size, 0.0)
                self.base, self.seen = grown(self.base, size, np.nan), grown(self.seen, size, 0)
                self._index()
            self._last_symbols = symbols
            self._last_slots = np.array([self.slot[symbol] for symbol in symbols], np.int64)
        return self._last_slots

    def _index(self) -> None:
        self.slot = {symbol: slot for slot, symbol in enumerate(self.symbols)}
        self.alphabetical: Ints = np.argsort(np.argsort(np.array(self.symbols, str)))
        self._last_symbols = []
