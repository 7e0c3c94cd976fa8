"""A bound on each book's loss in the next session: value at risk, and expected shortfall."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformal_nt.arrays import Floats, Ints
from conformal_nt.bounds.book_scale import scale_of
from conformal_nt.bounds.breaches import ScoredLosses
from conformal_nt.forecast.history import MEMORY
from conformal_nt.state import Stateful, record

# docs/risk.md gives the reason for each constant.
OWN_SCORES = 252
LEAST_HISTORY, HISTORICAL_SESSIONS = 21, 250
RISKMETRICS = 0.06 * 0.94 ** np.arange(HISTORICAL_SESSIONS)[::-1]
ROWS_AT_ONCE = 128  # of replayed returns: enough to share the work, and few enough to stay in the cache


@record("loss bounds")
class LossBounds(NamedTuple):
    """For the session after `day`, as shares of equity. Tables have a row per book and a column per level.

    A bound is NaN while there are too few scores, and 0 for a book that holds nothing.
    """

    day: int
    var: Floats
    es: Floats
    riskmetrics_volatility: Floats
    historical_var: Floats
    last_loss: Floats
    """Each book's loss in the session that has just ended, on the weights of the close before."""


class Close(NamedTuple):
    """What one close tells the bound."""

    day: int
    books: Sequence[tuple[Ints, Floats]]
    """Each book's slots and signed weights. Before the first decision there are none."""


class LossBound(Stateful):
    """A book's score is the loss that followed, over the scale that was issued at the time.

    That is what replayed history alone cannot give, since a book that was fitted to it looks too safe there. Until a
    book has a year of its own scores, its bound is at least that which the scores of the equally weighted market
    would give. Those were issued from the past too, so they are an honest start.

    Nothing trades on the bound, so it takes sessions in blocks of any length, and gives the same numbers.
    """

    saved = ("scored", "scales", "slots", "weights", "in_scales")

    def __init__(self, books: int, levels: Sequence[float]) -> None:
        self.books, self.levels = books, tuple(levels)
        self.block = max(ROWS_AT_ONCE // (books + 1), 1)  # the number of sessions that is fastest
        self.scored = [[ScoredLosses(level) for level in levels] for _ in range(books + 1)]  # the last is the market
        # As of the last close:
        self.scales = np.full(books + 1, np.nan)
        self.slots: Ints = np.zeros(0, np.int64)
        self.weights = np.zeros((books, 0))
        self.in_scales = np.full((2, books, len(levels)), np.nan)  # the bound and the shortfall, per unit of scale

    def advance(self, closes: Sequence[Close], returns: Floats, market: Floats) -> list[LossBounds]:
        """The bounds at each of `closes`, which follow those that it has had.

        `returns` has a row for each slot, with 0 where there was no bar, and `market` the mean. Their last columns
        are the sessions of `closes`, and 999 come before those, or as many as there have been.
        """
        slots, weights = self._weights(closes)
        before, recent = len(market) - len(closes), returns[slots]
        replayed = np.empty((len(closes), self.books + 1, len(market)))
        replayed[:, :-1] = (weights[1:].reshape(len(closes) * self.books, len(slots)) @ recent).reshape(
            len(closes), self.books, -1
        )
        replayed[:, -1] = market
        losses = -np.column_stack((np.einsum("cbs,sc->cb", weights[:-1], recent[:, before:]), market[before:]))

        windows = zip(*map(self._measured, _windows(replayed)), strict=True)
        measured: list[Floats] = [np.concatenate(parts) for parts in windows]
        scales, volatility, historical = measured
        in_scales = self._in_scales(losses / np.vstack((self.scales, scales[:-1])))
        bounds: Floats = in_scales * scales[:, :-1, None]
        var, es = bounds.clip(min=0.0)
        is_empty = ~weights[1:].any(axis=2)
        var[is_empty] = es[is_empty] = 0.0

        is_held = weights[-1].any(axis=0)
        self.scales, self.in_scales = scales[-1], in_scales[:, -1]
        self.slots, self.weights = slots[is_held], weights[-1][:, is_held]
        return list(map(LossBounds, (close.day for close in closes), var, es, volatility, historical, losses[:, :-1]))

    def _weights(self, closes: Sequence[Close]) -> tuple[Ints, Floats]:
        """The slots that any book holds, and their weights by close and book, from the close before these on."""
        books = [(self.slots, own) for own in self.weights]
        for close in closes:
            books += close.books or [(self.slots[:0], np.zeros(0))] * self.books
        held, own = zip(*books, strict=True)
        slots, columns = np.unique(np.concatenate(held), return_inverse=True)
        weights = np.zeros((len(books), len(slots)))
        weights[np.arange(len(books)).repeat(list(map(len, held))), columns] = np.concatenate(own)
        return slots, weights.reshape(len(closes) + 1, self.books, len(slots))

    def _measured(self, replayed: Floats) -> tuple[Floats, Floats, Floats]:
        """By close and book: the scale, RiskMetrics' volatility, and the bounds of historical simulation."""
        scales = scale_of(replayed)
        scales[(scales <= 0) | (replayed.shape[2] <= LEAST_HISTORY)] = np.nan
        recent = replayed[:, :-1, -HISTORICAL_SESSIONS:]
        volatility = np.sqrt(np.vecdot(np.square(recent), RISKMETRICS[-recent.shape[2] :]))
        ranks = [int((1 - level) * recent.shape[2]) for level in self.levels]
        return scales, volatility, -np.sort(recent)[:, :, ranks]

    def _in_scales(self, scores: Floats) -> Floats:
        """The value at risk and the shortfall, each by close, book and level, in units of the book's scale."""
        issued = [[one.advance(own) for one in book] for book, own in zip(self.scored, scores.T.tolist(), strict=True)]
        var, es, counts = np.array(issued).transpose(2, 3, 0, 1)
        market_var, market_es, is_young = var[:, -1:], es[:, -1:], counts < OWN_SCORES
        var = np.where(is_young, np.fmax(var, market_var), var)
        # A young book's few scores have hardly any tail, so its shortfall is at least as far beyond as the market's.
        es = np.where(is_young, np.fmax(es, var + (market_es - market_var)), es)
        return np.array((var, es))[:, :, :-1]


def _windows(replayed: Floats) -> Iterator[Floats]:
    """For each close of a block, the sessions of `replayed` that end with it. Full windows come together."""
    closes, _, sessions = replayed.shape
    young = min(max(MEMORY - 1 - (sessions - closes), 0), closes)
    for close in range(young):
        yield replayed[close : close + 1, :, : sessions - closes + close + 1]
    if young < closes:
        windows = sliding_window_view(replayed[young:], MEMORY, axis=2)[:, :, young - closes :]
        yield np.diagonal(windows, axis1=0, axis2=2).transpose(2, 0, 1)
