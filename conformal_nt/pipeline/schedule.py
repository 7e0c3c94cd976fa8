"""Which sessions rebalance."""

import calendar
from collections import deque
from typing import Literal

from conformal_nt.days import date_of
from conformal_nt.state import Stateful

SPARSE_GAP = 3
MOST_STARTS, EVERY_START_UP_TO = 4, 5

type Rule = int | Literal["weekly", "monthly"]


def has_quorum(traded: int, live: int, quorum: float) -> bool:
    return traded >= quorum * live - 1e-9


class Schedule(Stateful):
    """Decides which sessions rebalance.

    One that lacks bars or forecasts happens at the next session that has them; later dates do not shift.

    Args:
        rule: Every so many sessions, or the first session of each week or month.
        sessions: About how many sessions that is.
        start: The day of the anchor. With None it is that of the first bounded interval.
        quorum: The share of the live symbols that must have traded.
        follows_predictions: Whether predictions that twice in a row came three or more sessions apart set their own
            schedule.
        tranches: How many sleeves take their turns within each period, evenly spaced. The first rebalance fills them
            all.
        other_starts: Whether to keep more tracks, whose every turn comes some sessions later. A track is known by that
            number.
    """

    saved = ("age", "turns", "grid", "owed", "calibrated", "gaps", "since_prediction")
    saved_as = "schedule"

    def __init__(
        self,
        rule: Rule,
        sessions: int,
        start: int | None,
        quorum: float,
        *,
        follows_predictions: bool,
        tranches: int = 1,
        other_starts: bool = False,
    ) -> None:
        self.rule, self.start, self.quorum, self.follows_predictions = rule, start, quorum, follows_predictions
        self.tranches, self.sessions = tranches, sessions
        spacing = self.sessions // tranches
        starts = 1 if not other_starts else spacing if spacing <= EVERY_START_UP_TO else MOST_STARTS
        self.tracks = [number * spacing // starts for number in range(starts)]
        self.age = -1  # sessions since the anchor
        self.turns: dict[int, int] = {}  # the last of each track
        self.grid: deque[int] = deque(maxlen=self.tracks[-1] + 1)  # the turns of the last sessions, newest first
        self.owed: dict[int, set[int]] = {}  # each track's tranches
        self.calibrated = False
        self.gaps: deque[int] = deque([0, 0], maxlen=2)
        self.since_prediction = 0

    @property
    def sparse(self) -> bool:
        return min(self.gaps) >= SPARSE_GAP

    @property
    def is_waiting(self) -> bool:
        return 0 in self.owed

    @property
    def is_led(self) -> bool:
        """Whether the predictions' own dates are the schedule."""
        return self.follows_predictions and self.sparse

    @property
    def is_overdue(self) -> bool:
        """Whether a rebalance should have been made, and could not be."""
        return self.since_prediction > 2 * max(self.gaps) if self.is_led else self.is_waiting

    def start_again(self) -> None:
        """Rebalance every tranche at the next session that allows it."""
        self.owed[0] = set(range(self.tranches))

    def advance(self, day: int, predicted: bool, bounded: bool, quorate: bool) -> dict[int, list[int]]:
        """The tranches of each track that rebalance today. Track 0 is the one that trades."""
        self.since_prediction += 1
        if predicted:
            self.gaps.append(self.since_prediction)
            self.since_prediction = 0
        self.calibrated = self.calibrated or bounded
        if self.age < 0 and not (self.calibrated if self.start is None else day >= self.start):
            return {}
        self.age += 1
        self.grid.appendleft(self._turn(day))
        for track in self.tracks[:1] if self.is_led else self.tracks:
            if track < len(self.grid):
                turn, last = self.grid[track], self.turns.get(track)
                if last is None or (predicted and self.is_led):
                    self.owed[track] = set(range(self.tranches))
                elif turn != last:
                    self.owed.setdefault(track, set()).update(self._tranches_due(last, turn))
                self.turns[track] = turn
        if not (self.owed and predicted and quorate and self.calibrated):
            return {}
        owed, self.owed = self.owed, {}
        return {track: sorted(tranches) for track, tranches in owed.items()}

    def next_rebalance(self) -> str:
        if self.age < 0:
            return "when the first interval is bounded" if self.start is None else f"on {date_of(self.start)}"
        if self.is_waiting or self.is_led:
            return "at the next session that has predictions and a quorum"
        if isinstance(self.rule, int):
            next_age = -(-(self.turns[0] + 1) * self.rule // self.tranches)
            return f"in {next_age - self.age} session(s)"
        period = self.rule.removesuffix("ly")
        return f"at the first session of next {period}" if self.tranches == 1 else f"at the {period}'s next tranche"

    def _tranches_due(self, last: int, turn: int) -> list[int]:
        """That of `turn`, and any whose own fell since `last` on a day with no session."""
        after, until = last % self.tranches + 1, turn % self.tranches + 1
        if last // self.tranches == turn // self.tranches:
            return [*range(after, until)]
        return [*range(after, self.tranches), *range(until)]

    def _turn(self, day: int) -> int:
        """A number that changes when a tranche's turn comes, and whose remainder says which."""
        if isinstance(self.rule, int):
            return self.age * self.tranches // self.sessions
        date = date_of(day)
        if self.rule == "weekly":
            return (day - date.weekday()) * self.tranches + min(date.weekday(), 4) * self.tranches // 5
        days = calendar.monthrange(date.year, date.month)[1]
        return (day - date.day) * self.tranches + (date.day - 1) * self.tranches // days
