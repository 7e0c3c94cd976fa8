"""One date's bars in, a session of returns and events out."""

import numpy as np

from conformal_nt.arrays import Bools, known, scattered
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import JumpJudge
from conformal_nt.market.listings import LONGEST_HALT
from conformal_nt.market.memory import MarketMemory
from conformal_nt.market.reading import Reading
from conformal_nt.market.recent import Measure
from conformal_nt.market.session import Events, Session


class Market(MarketMemory):
    """Turns bars into returns, corporate actions, halts and delistings, and repairs those that are bad.

    The value that each symbol trades is followed only with `keeps_traded_values`.
    """

    def __init__(self, judge: JumpJudge, delisting_return: float = 0.0, *, keeps_traded_values: bool = False) -> None:
        super().__init__(judge, delisting_return)
        self.keeps_traded_values = keeps_traded_values

    def read(self, bars: Bars) -> Reading:
        """What these bars would mean as the next session. New symbols get their slots, and nothing else changes."""
        listings = self.listings
        slots = listings.slots_of(bars.symbols)
        self.make_room()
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

        whole = reading = self.read(bars)
        events = reading.events
        if reading.unknown_rows:  # such a bar counts as none
            dropped = {bars.symbols[row]: both for row, both in self.stated_actions(bars).items()}
            reading = self.read(bars.without(reading.unknown_rows))
            self.skipped_actions |= {name: both for name, both in dropped.items() if name not in reading.bars.symbols}
        size, slots, ranges = len(self.close), reading.slots, reading.true_ranges()
        returns = scattered(reading.returns, slots, size)
        growth = {int(slots[row]): factor for row, factor in reading.growth.items()}
        for slot, exit_return in reading.exit_returns.items():
            self.stated_exit[slot] = exit_return
            if exit_return:
                returns[slot], growth[slot] = exit_return, 1.0  # it may yet prove a halt, so the size stands
        present = trading = listings.advance(reading.traded)
        if events.halted:
            present = trading.copy()
            present[slots] = True
        self._learn(reading)
        self._learn_exits(whole)
        if events.jumps or self.judge.last:
            self.judge.remember(events.jumps, listings.session)
        true_range = None if ranges is None else scattered(ranges, slots, size)
        exits = self._stated_exits(bars.day, trading)
        return Session(bars.day, present, trading, events, returns, true_range, not reading.futures, growth, exits)

    def _stated_exits(self, day: int, trading: Bools) -> dict[int, float]:
        known_slots = (self.listings.slot[symbol] for symbol, since in self.announced.items() if since <= day)
        return {slot: self.exit_return(slot) for slot in known_slots if not trading[slot]}

    def _learn(self, reading: Reading) -> None:
        bars, slots = reading.bars, reading.slots
        for symbol, action in reading.events.actions.items():
            if action.split != 1:
                self.volumes.values[:, self.listings.slot[symbol]] *= action.split
                self.own_bars.values[Measure.VOLUME, self.listings.slot[symbol]] *= action.split
        if bars.volume is not None:
            self.volumes.add(slots, bars.volume)
        if self.keeps_traded_values and bars.volume is not None:
            unknown = (bars.volume == 0) & (reading.sizes > 0)
            self.traded_values.add(slots, np.where(unknown, np.nan, bars.volume * np.abs(reading.close)))
        measures = [reading.sizes, reading.ranges, bars.volume]
        if len(reading.traded) < len(slots):
            has_traded = np.isin(slots, reading.traded)
            measures = [None if values is None else values[has_traded] for values in measures]
        self.own_bars.add(reading.traded, *measures)
        if reading.steps:
            self.factors.advance(slots, reading.steps, reading.settled_rows)
        for symbol in self.skipped_actions.keys() & bars.symbols if self.skipped_actions else ():
            del self.skipped_actions[symbol]
        self.close[slots], self.earning[slots] = reading.close, bars.earning
        self.price[slots] = bars.earning if reading.futures else reading.close
        if reading.futures:
            self.size[slots] = np.where(reading.close == 0, self.size.take(slots), np.abs(reading.close))

    def _learn_exits(self, reading: Reading) -> None:
        """A delisting return stands until its symbol trades again."""
        bars, listings = reading.bars, self.listings
        for symbol in list(self.announced):
            slot = listings.slot[symbol]
            if listings.last_traded[slot] == listings.session or not listings.is_live[slot]:
                del self.announced[symbol]
        if bars.delisting_return is None:
            self.stated_exit[reading.traded] = np.nan
            return
        is_stated = known(bars.delisting_return)
        self.stated_exit[np.setdiff1d(reading.traded, reading.slots[is_stated])] = np.nan
        for row in (is_stated & (bars.delisting_return != self.stated_exit.take(reading.slots))).nonzero()[0].tolist():
            delay = 0 if bars.delisting_delay is None else int(np.nan_to_num(bars.delisting_delay[row]))
            self.state_exit(bars.symbols[row], float(bars.delisting_return[row]), bars.day + delay)
