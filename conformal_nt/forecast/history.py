"""The last years of daily returns, and the features made from them."""

from typing import Any

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, grown, known, roomy
from conformal_nt.forecast.cap import Cap
from conformal_nt.state import Stateful

DEPTH = 252
MEMORY, SPARE = 1000, 64  # sessions kept for a book's risk, and the room to add more before moving them all
MOMENTUM_WINDOWS = np.array([5, 21, 63, 126, DEPTH])
RETURNS_FOR_FEATURES = 63
VOLATILITY_WINDOW = 63
RETURNS_FOR_VOLATILITY = 21
FROZEN_AFTER = 10


class History(Stateful):
    """Each symbol's last returns, and running sums of them, their squares and their count: a window is a subtraction.

    A session without a bar adds nothing: it is not a return of zero. The sums take each return capped at ten times
    the usual size, the symbol's or the panel's, so that no single one steers a model.
    """

    saved = ("sums", "session", "last_move", "cap", "had_bar")

    def __init__(self) -> None:
        self.daily = np.zeros((0, MEMORY + SPARE))  # a row per slot, oldest first, and 0 where there was no bar
        self.market = np.zeros(MEMORY + SPARE)  # the mean of each session's returns
        self.end = MEMORY  # where the next session goes in those two
        self.had_bar = np.zeros((DEPTH, 0), bool)
        self.sums = np.zeros((DEPTH + 1, 3, 0))
        self.session = 0
        self.last_move = np.zeros(0, np.int64)
        self.cap = Cap()

    def add(self, returns: Floats) -> None:
        if len(returns) > len(self.last_move):
            self.last_move = grown(self.last_move, len(returns), self.session)
        if len(returns) > self.sums.shape[2]:
            self.sums = grown(self.sums, roomy(len(returns)), 0.0)
            self.daily = grown(self.daily, roomy(len(returns)), 0.0, axis=0)
            self.had_bar = grown(self.had_bar, roomy(len(returns)), False)
        seen = known(returns)
        slots = seen.nonzero()[0]
        values = returns.take(slots)
        capped = self.cap.applied(values, lambda: self.volatility(slots))
        self._keep(slots, values, capped)
        self.had_bar[self.session % DEPTH, : len(returns)] = seen
        before = self._ago(0)
        self.session += 1
        today = self._ago(0)
        totals, squares, counts = today[0], today[1], today[2]
        totals.fill(0.0)
        totals[slots] = capped
        np.square(totals, out=squares)
        counts[:] = seen
        self.last_move[squares > 0] = self.session
        today += before

    def features(self) -> Floats:
        """Five momentum rows and two volatility rows, NaN for a symbol that is too new."""
        today = self._ago(0)
        windows = today - self.sums.take(self.session - MOMENTUM_WINDOWS, axis=0, mode="wrap")[..., : today.shape[1]]
        features = np.concatenate((windows[:, 0], np.sqrt(windows[1:3, 1] / np.maximum(windows[1:3, 2], 1))))
        return np.where(today[2] >= RETURNS_FOR_FEATURES, features, np.nan)

    def volatility(self, slots: Ints) -> Floats:
        """The standard deviation of the last 63 sessions' returns, NaN where there are too few."""
        window = (self._ago(0) - self._ago(VOLATILITY_WINDOW)).take(slots, axis=1)
        total, squares, count = window[0], window[1], window[2]
        count[count < RETURNS_FOR_VOLATILITY] = np.nan
        volatility: Floats = np.sqrt(np.abs(squares - total * total / count) / (count - 1))
        return volatility

    @property
    def any_frozen(self) -> bool:
        return bool(self.last_move[self.last_move.argmin()] <= self.session - FROZEN_AFTER)

    def frozen(self, slots: Ints) -> Bools:
        return self.last_move.take(slots) <= self.session - FROZEN_AFTER

    def returns(self, slots: Ints, sessions: int) -> Floats:
        """One row per session, oldest first."""
        rows = np.arange(self.session - min(sessions, DEPTH, self.session), self.session)
        had_bar = self.had_bar.take(slots, axis=1).take(rows, axis=0, mode="wrap")
        return np.where(had_bar, self.daily[slots, self.end - len(rows) : self.end].T, np.nan)

    @property
    def market_return(self) -> float:
        """The mean of the last session's returns, each capped."""
        return float(self.market[self.end - 1])

    def replayed(self, slots: Ints, weights: Floats) -> Floats:
        """What these weights, or each row of them, would have returned in up to 1,000 sessions, oldest first."""
        returns: Floats = weights @ self.daily[slots, self.end - min(self.session, MEMORY) : self.end]
        return returns

    def past(self) -> tuple[Floats, Floats]:
        """A copy of up to 1,000 sessions' returns, oldest first: a row for each slot, and the market's."""
        kept = slice(self.end - min(self.session, MEMORY), self.end)
        return self.daily[: len(self.last_move), kept].copy(), self.market[kept].copy()

    def get_state(self) -> dict[str, Any]:
        daily, market = self.past()
        return super().get_state() | {"daily": daily, "market": market}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        slots, sessions = state["daily"].shape
        self.daily, self.market = np.zeros((self.sums.shape[2], MEMORY + SPARE)), np.zeros(MEMORY + SPARE)
        self.daily[:slots, MEMORY - sessions : MEMORY] = state["daily"]
        self.market[MEMORY - sessions : MEMORY], self.end = state["market"], MEMORY

    def _keep(self, slots: Ints, returns: Floats, capped: Floats) -> None:
        if self.end == len(self.market):
            for kept in (self.daily, self.market):
                kept[..., :MEMORY], kept[..., MEMORY:] = kept[..., SPARE:], 0.0
            self.end = MEMORY
        self.daily[slots, self.end] = returns
        self.market[self.end] = np.add.reduce(capped) / max(len(capped), 1)
        self.end += 1

    def _ago(self, sessions: int) -> Floats:
        sums: Floats = self.sums[(self.session - sessions) % (DEPTH + 1), :, : len(self.last_move)]
        return sums
