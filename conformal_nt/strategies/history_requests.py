"""Past bars, from a catalog or a data client."""

import datetime
from collections.abc import Callable, Sequence
from functools import partial

from nautilus_trader.model import Bar, BarType, ClientId

from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.engine.guarded import GuardedStrategy
from conformal_nt.errors import RunError

# A backtest's venue never answers for the dates that a catalog lacks, as before a listing. A request that names no
# real client is served by the catalog alone.
CATALOG = ClientId("CATALOG")


class HistoryRequests:
    """Requests every bar type, page by page, and then hands all the bars to `deliver`."""

    def __init__(
        self,
        strategy: GuardedStrategy,
        bar_types: Sequence[BarType],
        patience_secs: float,
        deliver: Callable[[list[Bar]], None],
        *,
        is_live: bool,
    ) -> None:
        self.strategy, self.patience_secs, self.deliver, self.is_live = strategy, patience_secs, deliver, is_live
        self.bar_types = [bar_type.standard() for bar_type in bar_types]
        self.awaited = 0
        self._bars: list[Bar] = []
        self._starts: dict[BarType, int] = {}  # of the pages that were last asked for
        self._next_starts: dict[BarType, int] = {}
        self._rounds = 0

    def request(self, start: int) -> None:
        self._request_pages(dict.fromkeys(self.bar_types, max(start, 0)))

    def take(self, bars: Sequence[Bar]) -> None:
        if not self.awaited or (bars and bars[0].bar_type not in self._starts):
            return
        self._bars += bars
        if bars and self.is_live:  # an adapter may stop at the end of a page, and a catalog never does
            bar_type, newest = bars[0].bar_type, max(bar.ts_event for bar in bars)
            if self._starts[bar_type] <= newest < self.strategy.clock.timestamp_ns() - NANOS_PER_DAY:
                self._next_starts[bar_type] = newest + 10**9
        self.awaited -= 1
        if self.awaited:
            return
        if self._next_starts:
            self._request_pages(self._next_starts)
        else:
            received, self._bars = self._bars, []
            self.deliver(received)

    def require_answers(self) -> None:
        if self.awaited:
            raise RunError(
                f"warmup_days asked for history, and {self.awaited} request(s) got no answer within deadline_secs: "
                "give the engine a catalog, or a data client that serves bars"
            )

    def _request_pages(self, starts: dict[BarType, int]) -> None:
        self._starts, self._next_starts, self.awaited = starts, {}, len(starts)
        self._rounds += 1
        self.strategy.call_after(self.patience_secs, partial(self._at_deadline, self._rounds))
        for bar_type, start in starts.items():
            since = datetime.datetime.fromtimestamp(start // 10**9, datetime.UTC)
            self.strategy.request_bars(bar_type, since, client_id=None if self.is_live else CATALOG)

    def _at_deadline(self, number: int) -> None:
        if number == self._rounds:
            self.require_answers()
