"""The market's state: each symbol's last prices and what is usual for it."""

import numpy as np

from conformal_nt.arrays import grown, known, scattered
from conformal_nt.market.adjustments import Factors
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import JumpJudge
from conformal_nt.market.listings import LONGEST_HALT, Listings
from conformal_nt.market.quotes import Quote
from conformal_nt.market.reading import Reading
from conformal_nt.market.recent import Recent
from conformal_nt.market.session import Events, Session
from conformal_nt.state import Stateful


class Market(Stateful):
    """Turns bars into returns, corporate actions, halts and delistings, and repairs those that are bad.

    `delisting_return` moves the last price of a symbol that stops, unless its bars state their own. The value
    that each symbol trades is followed only with `keeps_traded_values`.
    """

    saved = (
        *("listings", "factors", "judge", "volumes", "traded_values", "moves", "ranges"),
        *("close", "price", "earning", "exit_return", "skipped_actions"),
    )

    def __init__(self, judge: JumpJudge, delisting_return: float = 0.0, *, keeps_traded_values: bool = False) -> None:
        self.judge, self.delisting_return = judge, delisting_return
        self.keeps_traded_values, self.traded_values = keeps_traded_values, Recent()
        self.listings, self.factors = Listings(), Factors()
        self.volumes, self.moves, self.ranges = Recent(), Recent(), Recent()
        self.close = np.zeros(0)  # the last one, as quoted
        self.price = np.zeros(0)  # at which it trades: the same, but back-adjusted for a future
        self.earning = np.zeros(0)  # whose changes are its returns
        self.exit_return = np.zeros(0)
        self.skipped_actions: dict[str, tuple[float, float]] = {}  # the split and dividend of bars that did not count

    def last_quote(self, symbol: str) -> Quote:
        slot = self.listings.slot[symbol]
        return Quote(float(self.price[slot]), float(self.close[slot]))

    def read(self, bars: Bars) -> Reading:
        """What these bars would mean as the next session. New symbols get their slots, and nothing else changes."""
        listings = self.listings
        slots = listings.slots_of(bars.symbols)
        self._make_room()
        filler = None
        if bars.volume is not None and np.count_nonzero(bars.volume) < len(slots):
            filler = (bars.volume == 0) & (bars.close == self.close.take(slots))
        if listings.live < len(self.close):
            lapsed = listings.last_traded.take(slots) <= listings.session - LONGEST_HALT
            if rows := (lapsed if filler is None else lapsed & ~filler).nonzero()[0].tolist():
                listings.add(sorted(bars.symbols[row] for row in rows))
                return self.read(bars)
        return Reading(self, bars, slots, filler)

    def advance(self, bars: Bars) -> Session | None:
        """Take in one date's bars. A date that is not a session gives None, and counts towards the next."""
        listings = self.listings
        if bars.close is None:
            present = listings.advance(listings.slots_of(bars.symbols))
            return Session(bars.day, present, present, Events())
        is_session = listings.is_session(bars.day, len(bars.symbols))
        listings.count_date(bars.day, len(bars.symbols))
        if not is_session:
            self.skipped_actions |= {bars.symbols[row]: both for row, both in self.stated_actions(bars).items()}
            return None

        reading = self.read(bars)
        events = reading.events
        if reading.unknown_rows:  # such a bar counts as none
            dropped = {bars.symbols[row]: both for row, both in self.stated_actions(bars).items()}
            reading = self.read(bars.without(reading.unknown_rows))
            self.skipped_actions |= {name: both for name, both in dropped.items() if name not in reading.bars.symbols}
        size, slots, ranges = len(self.close), reading.slots, reading.true_ranges()
        returns = scattered(reading.returns, slots, size)
        for symbol in events.delisted:
            if exit_return := self.exit_return[listings.slot[symbol]]:
                returns[listings.slot[symbol]] = exit_return
        present = trading = listings.advance(reading.traded)
        if events.halted:
            present = trading.copy()
            present[slots] = True
        self._learn(reading)
        true_range = None if ranges is None else scattered(ranges, slots, size)
        return Session(bars.day, present, trading, events, returns, true_range, not reading.futures)

    def stated_actions(self, bars: Bars) -> dict[int, tuple[float, float]]:
        """By row, the split and the dividend that it states, with those of any bar that was skipped."""
        stated: dict[int, tuple[float, float]] = {}
        for symbol, both in self.skipped_actions.items():
            if symbol in bars.symbols:
                stated[bars.symbols.index(symbol)] = both
        if bars.split is not None:
            for row in (known(bars.split) & (bars.split != 1)).nonzero()[0].tolist():
                split, dividend = stated.get(row, (1.0, 0.0))
                stated[row] = split * float(bars.split[row]), dividend / float(bars.split[row])
        if bars.dividend is not None:
            for row in (bars.dividend > 0).nonzero()[0].tolist():
                split, dividend = stated.get(row, (1.0, 0.0))
                stated[row] = split, dividend + float(bars.dividend[row])
        return stated

    def _learn(self, reading: Reading) -> None:
        bars, slots = reading.bars, reading.slots
        for symbol, action in reading.events.actions.items():
            if action.split != 1:
                self.volumes.rescale(self.listings.slot[symbol], action.split)
        self.volumes.add(slots, bars.volume)
        if self.keeps_traded_values and bars.volume is not None:
            unknown = (bars.volume == 0) & (reading.sizes > 0)
            self.traded_values.add(slots, np.where(unknown, np.nan, bars.volume * np.abs(reading.close)))
        self.moves.add(slots, reading.sizes)
        self.ranges.add(slots, reading.ranges)
        if reading.events.jumps or self.judge.last:
            self.judge.remember(reading.events.jumps, self.listings.session)
        if reading.steps:
            self.factors.advance(slots, reading.steps, reading.settled_rows)
        for symbol in self.skipped_actions.keys() & bars.symbols if self.skipped_actions else ():
            del self.skipped_actions[symbol]
        if (stated := bars.delisting_return) is not None:
            self.exit_return[slots] = np.where(known(stated), stated, self.delisting_return)
        self.close[slots], self.earning[slots] = reading.close, bars.earning
        self.price[slots] = bars.earning if reading.futures else reading.close

    def _make_room(self) -> None:
        if (size := len(self.listings.symbols)) > len(self.close):
            self.close, self.price = grown(self.close, size, np.nan), grown(self.price, size, np.nan)
            self.earning = grown(self.earning, size, np.nan)
            self.exit_return = grown(self.exit_return, size, self.delisting_return)
            for part in (self.factors, self.volumes, self.traded_values, self.moves, self.ranges):
                part.make_room(size)
