"""Pools of resolved scores, and their exact order statistics."""

from math import isqrt
from typing import Any, Protocol

import numpy as np

from conformal_nt.arrays import Floats, Ints, grown, roomy
from conformal_nt.errors import InputError
from conformal_nt.state import Stateful

EXPANDING_CHUNK = 32
PROBES_PER_ROUND = 512


class ScorePools(Protocol):
    """Where a calibrator keeps its scores. Its length is the number of pools."""

    def __len__(self) -> int: ...

    def make_room(self, groups: int) -> None: ...

    def seed(self, scores: Floats) -> None: ...

    def add(self, scores: Floats, groups: Ints | None = None) -> None: ...

    def thresholds(self, coverage: float | Floats) -> Floats: ...


class Pools(Stateful):
    """One pool of scores per group, over all sessions or over the last `window` sessions that had scores.

    Most scores sit sorted in `settled`. One chunk of sessions stays loose: the newest and, in a rolling pool, those
    about to expire. A threshold is then found among the loose scores and as many settled ones, so that a session
    never sorts the history.

    >>> pools = Pools()
    >>> pools.add(np.arange(1.0, 20.0))
    >>> pools.thresholds(0.9)
    array([18.])
    """

    settled: Floats
    saved = ("ring", "counts", "cursor")

    def __init__(self, window: int | None = None) -> None:
        self.window = window
        self.chunk = isqrt(window) if window else EXPANDING_CHUNK
        self.ring = np.full((1, window or self.chunk, 1), np.inf)  # group, session, place; inf is an empty place
        self.counts = np.zeros(1, np.int64)
        self.cursor = 0
        self._settle(np.empty((1, 0)))

    def __len__(self) -> int:
        return len(self.counts)

    def add(self, scores: Floats, groups: Ints | None = None) -> None:
        """Take in one session's scores, all finite. Without `groups` they join pool 0."""
        if groups is None:
            places, added = len(scores), len(scores)
        else:
            self.make_room(int(groups.max(initial=0)) + 1)
            tally = np.bincount(groups, minlength=len(self.counts))
            places = int(tally.max())
        if places > self.ring.shape[2]:
            self.ring = grown(self.ring, roomy(places), np.inf)
        session = self.ring[:, self.cursor]
        if self.window:
            self.counts -= np.add.reduce(session < np.inf, axis=1)
            session.fill(np.inf)
        if groups is None:
            session[0, :added] = scores
            self.counts[0] += added
        else:
            order = groups.argsort()
            sorted_groups = groups[order]
            session[sorted_groups, np.arange(len(order)) - (tally.cumsum() - tally)[sorted_groups]] = scores[order]
            self.counts += tally
        self.cursor = (self.cursor + 1) % self.ring.shape[1]
        if self.cursor % self.chunk == 0:
            self._next_chunk()

    def seed(self, scores: Floats) -> None:
        """Put a fixed calibration set into pool 0."""
        if self.window:
            raise InputError("a fixed set of scores has no dates to expire by: seed an expanding pool")
        block = np.full((len(self.counts), len(scores)), np.inf)
        block[0] = scores
        self.counts[0] += len(scores)
        self._merge(block)

    def make_room(self, groups: int) -> None:
        if groups > len(self.counts):
            groups = roomy(groups)
            self.counts = grown(self.counts, groups, 0)
            self.ring = grown(self.ring, groups, np.inf, axis=0)
            self._settle(grown(self.settled[:, 1:-1], groups, np.inf, axis=0))

    def thresholds(self, coverage: float | Floats) -> Floats:
        """Each pool's score of rank `ceil((n + 1) coverage)`, which is infinite above rank `n`.

        `coverage` is one level, a level for each pool, or a table with a row of those for each row of the answer.
        """
        loose = self._loose()
        size = loose.shape[1]
        ranks = np.ceil(self.counts * coverage + (coverage - 1e-9)).astype(np.int64)
        if ranks.ndim == 2:
            return ranked_in_both(self.settled, _between_infinities(np.sort(loose)), np.maximum(ranks, 1))
        # At most `size` loose scores lie below the answer, so it is one of them or one of these settled ones.
        if len(ranks) == 1 and size < (rank := ranks.item()) < self.settled.shape[1]:
            near = self.settled[:, rank - size : rank + 1]
        else:
            columns = (np.maximum(ranks, 1)[:, None] + np.arange(-size, 1)).clip(0, self.settled.shape[1] - 1)
            near = self.settled[np.arange(len(ranks))[:, None], columns]
        candidates = np.concatenate((near, loose), axis=1)
        candidates.partition(size, axis=1)
        return candidates[:, size].copy()

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | ({} if self.window else {"settled": self.settled.copy()})

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if self.window:
            self._next_chunk()
        else:
            self._settle(state["settled"][:, 1:-1])

    def _loose(self) -> Floats:
        start = self.cursor - self.cursor % self.chunk
        stop = start + self.chunk if self.window else self.cursor
        return self.ring[:, start:stop].reshape(len(self.counts), -1)

    def _next_chunk(self) -> None:
        groups = len(self.counts)
        if self.window:
            start = self.cursor - self.cursor % self.chunk
            others = np.concatenate((self.ring[:, :start], self.ring[:, start + self.chunk :]), axis=1)
            self._settle(np.sort(others.reshape(groups, -1)))
        else:
            self._merge(self.ring.reshape(groups, -1))
            self.ring.fill(np.inf)

    def _merge(self, block: Floats) -> None:
        # A stable sort merges two sorted runs in linear time.
        self._settle(np.sort(np.concatenate((self.settled[:, 1:-1], np.sort(block)), axis=1), kind="stable"))

    def _settle(self, ordered: Floats) -> None:
        self.settled = _between_infinities(ordered[:, : self.counts.max()])


def ranked_in_both(long: Floats, short: Floats, ranks: Ints) -> Floats:
    """The values of these ranks in the union of two sorted tables, without merging them.

    Each table has a row per pool, from -inf to inf; `ranks` has a column per pool. The search is for how many of
    the lowest values are in `short`. A few searches take many probes a round, and many searches take one.

    >>> ranked_in_both(np.array([[-np.inf, 1, 4, np.inf]]), np.array([[-np.inf, 2, np.inf]]), np.array([[2], [3]]))
    array([[2.],
           [4.]])
    """
    pools = np.arange(len(long))

    def at(table: Floats, places: Ints) -> Floats:
        columns = table.shape[1]
        cells: Ints = np.minimum(np.maximum(places, 0), columns - 1) + pools * columns
        return table.take(cells)

    fan = max(2, min(PROBES_PER_ROUND // ranks.size, short.shape[1]))
    steps = np.arange(1, fan)[:, None, None]
    stride, taken = 1, np.zeros_like(ranks)
    while stride * fan < short.shape[1] - 1:
        stride *= fan
    while stride:
        probes = taken + stride * steps
        taken += stride * np.add.reduce(at(short, probes) < at(long, ranks + 1 - probes))
        stride //= fan
    found: Floats = np.maximum(at(short, taken), at(long, ranks - taken))
    return found


def _between_infinities(ordered: Floats) -> Floats:
    edge = np.full((len(ordered), 1), np.inf)
    return np.concatenate((-edge, ordered, edge), axis=1)
