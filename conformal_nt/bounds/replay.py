"""Feeding a loss bound with sessions, a block at a time."""

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.bounds.loss_bound import Close, LossBound, LossBounds
from conformal_nt.forecast.history import MEMORY, History


class BoundReplay:
    """Keeps the returns that `bound` looks back on. `history` has those of the sessions before the first."""

    def __init__(self, bound: LossBound, history: History) -> None:
        self.bound, (self.returns, self.market) = bound, history.past()
        self.bounds: list[LossBounds] = []
        self._closes: list[Close] = []
        self._sessions: list[tuple[Ints, Floats, float]] = []

    def add_returns(self, slots: Ints, returns: Floats, market: float) -> None:
        self._sessions.append((slots, returns, market))

    def add_close(self, close: Close) -> None:
        """The books at the close of the session whose returns came last."""
        self._closes.append(close)
        if len(self._closes) == self.bound.block:
            self._advance()

    def take_bounds(self) -> list[LossBounds]:
        """Those of the closes that had books, since it was last asked."""
        if self._closes:
            self._advance()
        bounds, self.bounds = self.bounds, []
        return bounds

    def _advance(self) -> None:
        kept = min(len(self.market), MEMORY)
        size = max([len(self.returns), *(int(slots.max(initial=-1)) + 1 for slots, _, _ in self._sessions)])
        returns = np.zeros((size, kept + len(self._sessions)))
        returns[: len(self.returns), :kept] = self.returns[:, len(self.market) - kept :]
        for column, (slots, values, _) in enumerate(self._sessions, kept):
            returns[slots, column] = values
        np.nan_to_num(returns[:, kept:], copy=False)
        self.returns, self.market = returns, np.append(self.market[-MEMORY:], [mean for _, _, mean in self._sessions])

        bounds = self.bound.advance(self._closes, self.returns, self.market)
        self.bounds += [one for one, close in zip(bounds, self._closes, strict=True) if close.books]
        self._closes, self._sessions = [], []
