"""The market's state, and what each date's bars mean: returns, corporate actions, halts and delistings."""

import math
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, grown, known, scattered
from conformal_nt.pipeline.adjustments import Factors, Steps, settle
from conformal_nt.pipeline.bars import Bars
from conformal_nt.pipeline.listings import DELISTED_AFTER, LONGEST_HALT, Listings
from conformal_nt.pipeline.recent import Recent
from conformal_nt.state import Stateful
from conformal_nt.trading.orders import CorporateAction, Quote

LOCKED_MOVE, LOCKED_VOLUME = 0.04, 0.1


class Events(NamedTuple):
    """What a session means for orders and positions, by symbol."""

    actions: dict[str, CorporateAction]
    halted: set[str]
    """These have a bar, but with no volume and no move."""
    locked: dict[str, int]
    """The direction in which nothing trades."""
    delisted: dict[str, Quote]
    """These have missed too many sessions, and are closed at this price."""
    resumed: dict[str, float]
    """These were delisted, and trade again: a unit that had been kept would be worth this."""


class Reading(NamedTuple):
    """One date's bars, understood. Arrays follow the bars' rows."""

    slots: Ints
    traded: Ints
    """The slots without those that are halted."""
    returns: Floats
    steps: Steps | None
    settled_rows: list[int]
    events: Events


class Session(NamedTuple):
    """A date that counts. Arrays are cross-sections, and are None without bars."""

    day: int
    present: Bools
    trading: Bools
    """Present, and not halted."""
    events: Events
    returns: Floats | None = None
    true_range: Floats | None = None
    floored: bool = True


class Market(Stateful):
    """`delisting_return` moves the last price of a symbol that stops, unless its bars state their own."""

    saved = ("listings", "factors", "volumes", "close", "price", "earning", "exit_return", "skipped_actions")

    def __init__(self, delisting_return: float = 0.0) -> None:
        self.delisting_return = delisting_return
        self.listings, self.factors, self.volumes = Listings(), Factors(), Recent()
        self.close = np.zeros(0)  # the last one, as quoted
        self.price = np.zeros(0)  # at which it trades: the same, but back-adjusted for a future
        self.earning = np.zeros(0)  # whose changes are its returns
        self.exit_return = np.zeros(0)
        self.skipped_actions: dict[str, tuple[float, float]] = {}  # the split and dividend of dates that did not count

    def last_quote(self, symbol: str) -> Quote:
        slot = self.listings.slot[symbol]
        return Quote(float(self.price[slot]), float(self.close[slot]))

    def usual_volumes(self, symbols: set[str]) -> dict[str, float]:
        """The median of the last 21 sessions, for those that have one."""
        medians = {symbol: self.volumes.usual(self.listings.slot[symbol]) for symbol in sorted(symbols)}
        return {symbol: volume for symbol, volume in medians.items() if not math.isnan(volume)}

    def read(self, bars: Bars) -> Reading:
        """What these bars would mean as the next session. Nothing is learnt from them until `advance`."""
        assert bars.close is not None
        slots, halted = self._listed(bars)
        previous, earned = self.close.take(slots), self.earning.take(slots)
        if bars.backadj_close is not None:
            returns = (bars.backadj_close - earned) / np.where(previous == 0, np.nan, np.abs(previous))
        else:
            returns = (_earning(bars) - earned) / earned
        steps = None if bars.adj_close is None else self.factors.steps(slots, bars.adj_close / bars.close)
        stated = self._stated_actions(bars)
        settled_rows = sorted({*stated, *([] if steps is None else steps.due.nonzero()[0].tolist())})
        events = Events({}, set(), {}, {}, {})
        for row in settled_rows:
            if previous[row] > 0 and bars.backadj_close is None:
                step = 1.0 if steps is None else float(np.nan_to_num(steps.size[row], nan=1.0))
                self._settle(bars, row, float(previous[row]), step, stated.get(row, (1.0, 0.0)), returns, events)
        traded = slots
        if halted is not None:
            events.halted.update(bars.symbols[row] for row in halted.nonzero()[0])
            traded = slots[~halted]
        self._find_locked(bars, slots, returns, events)
        if len(traded) < len(self.close) or self.listings.live < len(self.close):
            self._find_delisted_and_resumed(bars, slots, traded, returns, events)
        return Reading(slots, traded, returns, steps, settled_rows, events)

    def advance(self, bars: Bars) -> Session | None:
        """Take in one date's bars. A date that is not a session gives None, and counts towards the next."""
        listings = self.listings
        if bars.close is None:
            present = listings.advance(listings.slots_of(bars.symbols))
            return Session(bars.day, present, present, Events({}, set(), {}, {}, {}))
        is_session = listings.is_session(bars.day, len(bars.symbols))
        listings.count_date(bars.day, len(bars.symbols))
        if not is_session:
            self.skipped_actions |= {bars.symbols[row]: both for row, both in self._stated_actions(bars).items()}
            return None

        slots, traded, returns, steps, settled_rows, events = self.read(bars)
        size = len(self.close)
        present = trading = listings.advance(traded)
        if events.halted:
            present = trading.copy()
            present[slots] = True
        ranges = self._true_ranges(bars, slots, events)
        section = scattered(returns, slots, size)
        for symbol in events.delisted:
            if exit_return := self.exit_return[listings.slot[symbol]]:
                section[listings.slot[symbol]] = exit_return

        for symbol, action in events.actions.items():
            if action.split != 1:
                self.volumes.rescale(listings.slot[symbol], action.split)
        self.volumes.add(slots, bars.volume)
        if steps:
            self.factors.advance(slots, steps, settled_rows)
        if self.skipped_actions:
            self.skipped_actions = {
                name: both for name, both in self.skipped_actions.items() if name not in bars.symbols
            }
        if bars.delisting_return is not None:
            stated = bars.delisting_return
            self.exit_return[slots] = np.where(known(stated), stated, self.delisting_return)
        self.close[slots], self.earning[slots] = bars.close, _earning(bars)
        self.price[slots] = bars.close if bars.backadj_close is None else bars.backadj_close
        true_range = None if ranges is None else scattered(ranges, slots, size)
        return Session(bars.day, present, trading, events, section, true_range, bars.backadj_close is None)

    def _listed(self, bars: Bars) -> tuple[Ints, Bools | None]:
        """Each bar's slot, and whether it is only a halt's filler; None if none is."""
        listings = self.listings
        slots = listings.slots_of(bars.symbols)
        self._make_room()
        halted = None
        if bars.volume is not None and not bars.volume.all():
            halted = (bars.volume == 0) & (bars.close == self.close.take(slots))
        if listings.live < len(self.close):
            lapsed = listings.last_traded.take(slots) <= listings.session - LONGEST_HALT
            if rows := (lapsed if halted is None else lapsed & ~halted).nonzero()[0].tolist():
                listings.add(sorted(bars.symbols[row] for row in rows))
                return self._listed(bars)
        return slots, halted

    def _make_room(self) -> None:
        if (size := len(self.listings.symbols)) > len(self.close):
            self.close, self.price = grown(self.close, size, np.nan), grown(self.price, size, np.nan)
            self.earning = grown(self.earning, size, np.nan)
            self.exit_return = grown(self.exit_return, size, self.delisting_return)
            self.factors.make_room(size)
            self.volumes.make_room(size)

    def _stated_actions(self, bars: Bars) -> dict[int, tuple[float, float]]:
        """By row, the split and the dividend that it states, with those of any date that was skipped."""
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

    @staticmethod
    def _settle(
        bars: Bars, row: int, previous: float, step: float, stated: tuple[float, float], returns: Floats, events: Events
    ) -> None:
        assert bars.close is not None
        close = float(bars.close[row])
        opening = close if bars.open is None or math.isnan(bars.open[row]) else float(bars.open[row])
        split, dividend, correction = settle(previous, opening, close, step, *stated)
        if correction != 1:
            returns[row] = (1 + returns[row]) * correction - 1
        if split != 1 or dividend:
            events.actions[bars.symbols[row]] = CorporateAction(previous, split, dividend)

    def _find_locked(self, bars: Bars, slots: Ints, returns: Floats, events: Events) -> None:
        if bars.high is None or bars.low is None or bars.volume is None or not (flat := bars.high == bars.low).any():
            return
        for row in (flat & (np.abs(returns) > LOCKED_MOVE)).nonzero()[0].tolist():
            if 0 < bars.volume[row] < LOCKED_VOLUME * self.volumes.usual(slots[row]):
                events.locked[bars.symbols[row]] = 1 if returns[row] > 0 else -1

    def _find_delisted_and_resumed(
        self, bars: Bars, slots: Ints, traded: Ints, returns: Floats, events: Events
    ) -> None:
        listings = self.listings
        for slot in listings.missing_for(DELISTED_AFTER).tolist():
            if slot not in traded:
                move = float(self.exit_return[slot] * abs(self.close[slot]))
                events.delisted[listings.symbols[slot]] = Quote(
                    float(self.price[slot]) + move, float(self.close[slot]) + move
                )
        for row in (listings.last_traded.take(slots) <= listings.session - DELISTED_AFTER).nonzero()[0].tolist():
            symbol, slot = bars.symbols[row], slots[row]
            if symbol in events.halted:
                continue
            if bars.backadj_close is None:
                events.resumed[symbol] = float(self.close[slot] * (1 + returns[row]))
            else:
                events.resumed[symbol] = float(bars.backadj_close[row])
            if exit_return := self.exit_return[slot]:  # which the delisting has already counted
                returns[row] = (1 + returns[row]) / (1 + exit_return) - 1 if exit_return > -1 else np.nan

    def _true_ranges(self, bars: Bars, slots: Ints, events: Events) -> Floats | None:
        if bars.high is None or bars.low is None:
            return None
        assert bars.close is not None
        if bars.backadj_close is not None:  # the last close, in today's contract
            previous = self.earning.take(slots) - (bars.backadj_close - bars.close)
            base = np.where(previous == 0, np.nan, np.abs(previous))
        else:
            base = previous = self.close.take(slots)
            for symbol, action in events.actions.items():
                previous[bars.symbols.index(symbol)] = action.price_after
        ranges: Floats = (np.maximum(bars.high, previous) - np.minimum(bars.low, previous)) / base
        return ranges


def _earning(bars: Bars) -> Floats:
    return next(column for column in (bars.backadj_close, bars.adj_close, bars.close) if column is not None)
