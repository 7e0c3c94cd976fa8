"""Which sessions rebalance."""

from collections import deque
from typing import Literal

from conformal_nt.days import date_of
from conformal_nt.state import Stateful

SPARSE_GAP = 3


class Schedule(Stateful):
    """One grid from its anchor on. A rebalance that cannot happen is owed, and moves no later date.

    Parameters
    ----------
    rule
        Every so many sessions, or the first session of each week or month.
    start
        The day of the anchor. With None it is that of the first bounded interval.
    quorum
        The share of the live symbols that must have traded.
    follows_predictions
        Whether predictions that twice in a row came three or more sessions apart set their own schedule.
    """

    saved = ("age", "period", "owed", "calibrated", "gaps", "since_prediction")

    def __init__(
        self, rule: int | Literal["weekly", "monthly"], start: int | None, quorum: float, follows_predictions: bool
    ) -> None:
        self.rule, self.start, self.quorum, self.follows_predictions = rule, start, quorum, follows_predictions
        self.age = -1  # sessions since the anchor
        self.period: int | None = None
        self.owed = False
        self.calibrated = False
        self.gaps: deque[int] = deque([0, 0], maxlen=2)
        self.since_prediction = 0

    @property
    def sparse(self) -> bool:
        return min(self.gaps) >= SPARSE_GAP

    def has_quorum(self, traded: int, live: int) -> bool:
        return traded >= self.quorum * live - 1e-9

    def advance(self, day: int, predicted: bool, bounded: bool, quorate: bool) -> bool:
        """Whether to rebalance today."""
        self.since_prediction += 1
        if predicted:
            self.gaps.append(self.since_prediction)
            self.since_prediction = 0
        self.calibrated = self.calibrated or bounded
        if self.age < 0 and not (self.calibrated if self.start is None else day >= self.start):
            return False
        self.age += 1
        period = self._period(day)
        if period != self.period or (predicted and self.follows_predictions and self.sparse):
            self.period, self.owed = period, True
        if self.owed and predicted and quorate and self.calibrated:
            self.owed = False
            return True
        return False

    def next_rebalance(self) -> str:
        if self.age < 0:
            return "when the first interval is bounded" if self.start is None else f"on {date_of(self.start)}"
        if self.owed or (self.follows_predictions and self.sparse):
            return "at the next session that has predictions and a quorum"
        if isinstance(self.rule, int):
            return f"in {self.rule - self.age % self.rule} session(s)"
        return f"at the first session of next {self.rule.removesuffix('ly')}"

    def _period(self, day: int) -> int:
        if isinstance(self.rule, int):
            return self.age // self.rule
        date = date_of(day)
        return day - date.weekday() if self.rule == "weekly" else day - date.day
