"""What the market remembers of each symbol: its last prices, and what is usual for it."""

import math

import numpy as np

from conformal_nt.arrays import grown, known
from conformal_nt.market.adjustments import Factors
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import JumpJudge
from conformal_nt.market.listings import Listings
from conformal_nt.market.quotes import Quote
from conformal_nt.market.recent import OwnBars, Recent
from conformal_nt.state import Stateful


class MarketMemory(Stateful):
    """Arrays have one entry per slot. `delisting_return` is that of a symbol whose bars state none."""

    saved = (
        *("listings", "factors", "judge", "volumes", "traded_values", "own_bars"),
        *("close", "price", "earning", "size", "stated_exit", "announced", "skipped_actions"),
    )
    saved_as = "market"

    def __init__(self, judge: JumpJudge, delisting_return: float = 0.0) -> None:
        self.judge, self.delisting_return = judge, delisting_return
        self.listings, self.factors = Listings(), Factors()
        self.volumes, self.traded_values, self.own_bars = Recent(), Recent(), OwnBars()
        self.close = np.zeros(0)  # the last one, as quoted
        self.price = np.zeros(0)  # at which it trades: the same, but back-adjusted for a future
        self.earning = np.zeros(0)  # whose changes are its returns
        self.size = np.zeros(0)  # of a future's last close that was not zero: what its next return is a share of
        self.stated_exit = np.zeros(0)  # the delisting return on its last bar, or NaN
        self.announced: dict[str, int] = {}  # the day on which a symbol's delisting return became known
        self.skipped_actions: dict[str, tuple[float, float]] = {}  # the split and dividend of bars that did not count

    def last_quote(self, symbol: str) -> Quote:
        slot = self.listings.slot[symbol]
        return Quote(float(self.price[slot]), float(self.close[slot]))

    def exit_return(self, slot: int) -> float:
        stated = float(self.stated_exit[slot])
        return self.delisting_return if math.isnan(stated) else stated

    def state_exit(self, symbol: str, exit_return: float, day: int) -> None:
        """Note a delisting return that is known from `day` on. One that every bar repeats announces nothing."""
        slot = self.listings.slot[symbol]
        if self.listings.is_live[slot]:  # or a ledger has already taken another
            if math.isnan(self.stated_exit[slot]):
                self.announced[symbol] = day
            self.stated_exit[slot] = exit_return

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

    def make_room(self) -> None:
        if (count := len(self.listings.symbols)) > len(self.close):
            self.close, self.price, self.earning, self.size, self.stated_exit = (
                grown(part, count, np.nan)
                for part in (self.close, self.price, self.earning, self.size, self.stated_exit)
            )
            for recent in (self.factors, self.volumes, self.traded_values, self.own_bars):
                recent.make_room(count)
