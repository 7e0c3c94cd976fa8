"""The loss bounds of a trader's books, worked out from its journal."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from conformal_nt.bounds.loss_bound import Close, LossBound
from conformal_nt.bounds.replay import BoundReplay
from conformal_nt.pipeline.trader import Stage, Trader

DAY = attrgetter("day")


class JournalBounds(BoundReplay):
    """Make it before `trader` takes in a session, from the `state` that was saved with it, if any."""

    def __init__(self, trader: Trader, levels: Sequence[float], state: dict[str, Any] | None = None) -> None:
        assert trader.pipeline.history
        super().__init__(LossBound(len(trader.books), levels), trader.pipeline.history)
        self.trader, self.last_entry, self.last_mark = trader, -math.inf, -math.inf
        if state:
            self.bound.set_state(state)

    def catch_up(self) -> None:
        """Add to the journal the bounds of the closes that it has gained."""
        journal, books = self.trader.journal, defaultdict(list)
        for mark in journal.marks[bisect(journal.marks, self.last_mark, key=DAY) :]:
            books[mark.day].append((mark.holdings.slots, mark.weights))
            self.last_mark = mark.day
        entries = journal.entries[bisect(journal.entries, self.last_entry, key=DAY) :]
        if Stage.MARK in self.trader.stages:  # its orders are still being filled
            entries = entries[:-1]
        # A trader that was saved in the middle of a close marks that session after it is loaded.
        for day in sorted(books.keys() - set(map(DAY, entries))):
            self.add_close(Close(day, books[day]))
        for entry in entries:
            assert entry.returns is not None
            self.add_returns(entry.slots, entry.returns, entry.market_return)
            self.add_close(Close(entry.day, books.get(entry.day, ())))
            self.last_entry = entry.day
        journal.bounds += self.take_bounds()
