"""What target weights earn, with the losses of halts and delistings as a ledger takes them."""

from typing import NamedTuple

import numpy as np

from conformal_nt.analysis.cells import Cells
from conformal_nt.arrays import Bools, Floats, clipped
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.trading.sizes import most_gross


class Stretch(NamedTuple):
    """Some sessions of holding, in shares of the equity at their start. The last axis has an entry for each book."""

    gains: Floats
    """A row for each session."""
    short_gain: Floats
    traded: Floats
    weights: Floats
    """A row for each symbol, once the first session's orders have filled."""
    is_plain: bool
    """Whether everything that it holds or wants traded throughout."""


class HeldWeights:
    """Books that trade to their targets at a close, and then drift.

    An order needs its symbol to trade in the next session. If not it waits, and the position takes the move with which
    the symbol comes back, or its delisting return. Meanwhile purchases shrink to what `gross` leaves. Arrays have a
    row for each symbol and a column for each book.
    """

    def __init__(self, cells: Cells, books: int, gross: float, *, futures: bool) -> None:
        self.cells, self.gross, self.futures, self.equity = cells, gross, futures, np.ones(books)
        # `claims` are the positions that were closed as delisted, which still take the move if it proves a halt.
        self.values, self.targets, self.wanted, self.claims = np.zeros((4, len(cells.symbols), books))
        self.unpriced = np.zeros(len(cells.symbols), bool)  # whose targets have had no price yet
        self.missed = np.zeros(len(cells.symbols), np.int64)  # sessions since each last traded
        self.unfunded = np.zeros(self.values.shape, bool)  # purchases that wait for the proceeds of a sale

    def rebalance(self, targets: Floats) -> None:
        self.targets, self.wanted = targets, self.values.copy()
        self.unpriced = (targets != self.values).any(axis=1)
        self.unfunded.fill(False)

    def hold(self, row: int, until: int) -> Stretch:
        """From the close of session `row` to that of `until`."""
        returns, growth, trading = self.cells.moves_after(row, until)
        is_idle = (self.missed > 0) | ~trading.all(axis=0)
        is_involved = self.unpriced | self.wanted.any(axis=1)
        is_plain = not ((is_idle & is_involved).any() or self.claims[trading.any(axis=0)].any())

        gains, (short_gain, traded) = np.zeros((until - row, len(self.equity))), np.zeros((2, len(self.equity)))
        for first in range(1 if is_plain else until - row):
            step = slice(first, None if is_plain else first + 1)
            if not is_plain:
                # A symbol that comes back makes its move before any order in it can fill.
                is_back = trading[first] & (self.missed > 0) & (self.missed < DELISTED_AFTER)
                gap = returns[step] * is_back, np.where(is_back, growth[step], 1.0)
                self._earn(*gap, gains[step], short_gain)
                returns[first, is_back], growth[first, is_back] = 0.0, 1.0
            traded += self._trade(trading[first])
            if first == 0:
                weights = self.values.copy()
            self._earn(returns[step], growth[step], gains[step], short_gain)
            self._count_missed(trading[step])

        for part in (self.values, self.wanted, self.claims):
            part /= np.where(self.equity > 0, self.equity, np.inf)
        self.equity = np.ones(len(self.equity))
        return Stretch(gains, short_gain, traded, weights, is_plain)

    def _trade(self, can_trade: Bools) -> Floats:
        """Reductions first, and then as much of the purchases as there is room for. Gives the value traded."""
        before, can, equity = self.values, can_trade[:, None], np.maximum(self.equity, 0.0)
        wanted = np.where(can & self.unpriced[:, None], self.targets * equity, self.wanted)
        self.unpriced &= ~can_trade
        reduced = np.where(can, clipped(before, np.minimum(wanted, 0.0), np.maximum(wanted, 0.0)), before)
        self.unfunded &= (reduced == before).all(axis=0)
        purchases = np.where(can & ~self.unfunded, wanted - reduced, 0.0)

        sale_waits, leverage = before[self.unpriced].any(axis=0), np.abs(self.targets).sum(axis=0)
        limit = [
            most_gross(self.gross, one, sale_waits=bool(waits), futures=self.futures)
            for one, waits in zip(leverage, sale_waits, strict=True)
        ]
        room, needed = np.maximum(equity * limit - np.abs(reduced).sum(axis=0), 0.0), np.abs(purchases).sum(axis=0)
        if (is_short := needed > room + 1e-12).any():
            self.unfunded |= (purchases != 0) & is_short
            share: Floats = room[is_short] / needed[is_short]
            purchases[:, is_short] *= share
        self.values = reduced + purchases
        self.wanted = np.where(can & ~(self.unfunded & sale_waits), self.values, wanted)
        traded: Floats = np.abs(self.values - before).sum(axis=0)
        return traded

    def _earn(self, returns: Floats, growth: Floats, gains: Floats, short_gain: Floats) -> None:
        """Add to `gains` and `short_gain` what the positions earn over these sessions."""
        sizes = growth.cumprod(axis=0)
        earned, held = returns.copy(), self.values + self.claims
        earned[1:] *= sizes[:-1]
        daily = earned @ held
        gains += daily
        short_gain += earned.sum(axis=0) @ np.minimum(held, 0.0)
        self.equity = self.equity + daily.sum(axis=0)
        self.values, self.wanted = self.values * sizes[-1, :, None], self.wanted * sizes[-1, :, None]

    def _count_missed(self, trading: Bools) -> None:
        self.claims[trading.any(axis=0)] = 0.0
        self.missed = np.where(trading[-1], 0, self.missed + len(trading))
        if (is_closed := self.missed == DELISTED_AFTER).any():
            self.claims[is_closed] += self.values[is_closed]
            self.unfunded &= ~self.values[is_closed].any(axis=0)
            self.values[is_closed] = self.wanted[is_closed] = 0.0
            self.unpriced[is_closed] = False
