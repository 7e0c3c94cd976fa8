"""The join between what a strategy knew when it started and the first new session."""

from typing import TYPE_CHECKING

from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.pipeline.trader import Closing, Opening
from conformal_nt.sizing.portfolios import TRADED
from conformal_nt.strategies.sessions import Sessions
from conformal_nt.trading.orders import Reason

if TYPE_CHECKING:
    from conformal_nt.strategies.strategy import ConformalStrategy

STALE_AFTER = 5  # sessions


class Resumption:
    """Refuses a gap in the sessions, and drops a decision that has waited too long, before anything is sent."""

    def __init__(self, strategy: "ConformalStrategy", sessions: Sessions) -> None:
        self.trader, self.report, self.sessions = strategy.trader, strategy.report, sessions
        self.decided_on: int | None = None  # the day of the last decision before it was loaded
        self.begin()

    @property
    def last_decision(self) -> int | None:
        decisions = (entry.day for entry in reversed(self.trader.journal.entries) if TRADED in entry.targets)
        return next(decisions, self.decided_on)

    def begin(self) -> None:
        self._last_day_known = self.trader.day
        self._may_have_gap, self._may_be_stale = True, self.trader.day is not None

    def check(self, event: Opening | Closing, today: int, *, is_history: bool) -> None:
        """Call this before the trader takes `event`. There can be a gap at either end of the history."""
        day = event.day if isinstance(event, Opening) else event.bars.day
        if self._may_have_gap and (not is_history or self.trader.day == self._last_day_known):
            self._require_no_gap(day)
            self._may_have_gap = is_history
        if self._may_be_stale and (event.quotes or not is_history):
            self._drop_stale_decision(max(today, day) if is_history else day)
            self._may_be_stale = False

    def _require_no_gap(self, day: int) -> None:
        last = self.trader.day
        if last is None or not (missed := self.sessions.between(last, day)):
            return
        gap = f"{missed} session(s) may be missing between {date_of(last)} and {date_of(day)}"
        if missed > self.sessions.allowed_gap:
            raise RunError(
                f"{gap}. Set warmup_days and serve their bars as history; if they are holidays, give the option "
                "`calendar`; or raise max_gap_sessions to go on without them"
            )
        self.report("gap", gap)

    def _drop_stale_decision(self, day: int) -> None:
        decided_on, (book,) = self.last_decision, self.trader.books.values()
        if decided_on is None or not book.plan.waiting or book.plan.reason == Reason.MARGIN:
            return
        if 1 + self.sessions.between(decided_on, day) >= STALE_AFTER:
            self.report("stale decision", f"that of {date_of(decided_on)} is dropped, and a new one will be made")
            self.trader.drop_decision()
