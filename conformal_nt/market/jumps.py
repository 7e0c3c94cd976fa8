"""Telling a bad price from a real move, from the bar itself and its past. docs/data.md gives the rules in words."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from conformal_nt.state import Stateful, record

LEAST_JUMP, USUAL_MOVES = 0.3, 8
LEAST_UNDOING = 0.2  # the way back from a rise of 30% is a smaller fall
TWENTYFOLD = math.log(20) - 1e-9
QUIET, HEAVY = 2.0, 3.0  # times the usual trading or range
UNDONE_WITHIN, SCALE_UNDONE_WITHIN = 3, 21  # sessions
NEAR_MOVES, NEAREST, FARTHEST = 3.0, 0.02, 0.1
_RATIOS = (1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1e3, 1e4, 1e6)
SPLIT_RATIOS = (*_RATIOS, *(1 / ratio for ratio in _RATIOS))

type Answer = Literal["real", "split"]
type Answers = Mapping[tuple[int, str], Answer]
"""What the user says of the jump of that day and symbol."""

type Verdict = Literal["real", "unsettled", "scale", "mixed", "bad close", "left out"]
"""An unsettled jump is kept as real, on no evidence. A mixed one has its close set aside, and the symbol's next bar
makes it a bad close, or else one whose return is left out."""


class Evidence(NamedTuple):
    """One bar against its past. Moves are logarithms, after any split or dividend; what is unknown is NaN."""

    move: float
    gap: float
    """From the last close to the open."""
    range: float
    usual_move: float
    shares: float
    ranges: float
    """The volume and the range, as multiples of the usual ones."""
    missed: int
    """The sessions before it in which the symbol did not trade."""
    is_close_alone: bool
    """Whether the bar has neither a range nor a volume."""
    is_stated: bool
    """Whether the bar states its return or its split, and so leaves no room for another split."""
    is_future: bool

    def verdict(self) -> Verdict:
        """What a jump is, on this evidence alone."""
        # A split multiplies the shares that trade, and a change of unit their value. News multiplies both.
        trading = self.shares * min(math.exp(self.move), 1.0)
        if self.is_within_the_session:
            return "real" if self.shares > HEAVY or not self.is_twentyfold else "mixed"
        if trading > HEAVY:
            return "real"
        if self.is_stated or (math.isnan(trading) and self.ranges > HEAVY):
            return "mixed" if self.is_twentyfold else "real"
        if self._is_quiet(trading):
            return "scale" if (self.is_twentyfold or not self.missed) and not self.is_future else "mixed"
        if self.is_close_alone:
            return "mixed" if self.is_twentyfold or self.missed else "unsettled"
        return "mixed"

    @property
    def is_jump(self) -> bool:
        return self.is_large(self.move)

    @property
    def is_twentyfold(self) -> bool:
        return abs(self.move) >= TWENTYFOLD

    @property
    def is_within_the_session(self) -> bool:
        size = abs(self.move)
        # A range that just spans an overnight move may be a high or a low that was left in the old units.
        is_wide = self.range > size / 2 and (math.isnan(self.gap) or abs(self.range - size) > size / 4)
        return abs(math.expm1(self.gap)) <= LEAST_JUMP or not self.is_mostly_a_gap or is_wide

    @property
    def is_mostly_a_gap(self) -> bool:
        return not abs(self.gap) < abs(self.move) / 2

    @property
    def has_bad_open(self) -> bool:
        """The open is at least twice or half the last close, and the close is where it was."""
        is_far = abs(self.gap) >= math.log(2) and self.is_large(self.gap)
        return is_far and abs(self.move) < abs(self.gap) / 4 and not self.shares > HEAVY

    @property
    def tolerance(self) -> float:
        drift = NEAR_MOVES * self.usual_move * math.sqrt(self.missed + 1)
        return NEAREST if math.isnan(drift) else min(max(drift, NEAREST), FARTHEST)

    @property
    def overnight(self) -> float:
        return self.move if math.isnan(self.gap) or self.is_within_the_session else self.gap

    @property
    def is_at_a_split_ratio(self) -> bool:
        """Real falls of a third and rises of a half are common, so with no other evidence they must be very near."""
        if (ratio := self._split_ratio()) is None:
            return False
        is_very_near = abs(self.overnight + math.log(ratio)) < max(self.tolerance / 2, NEAREST)
        return max(ratio, 1 / ratio) >= 2 or (ratio > 1 and is_very_near)

    def ratio(self) -> float:
        """New units for each old one, if this is a change of scale."""
        return self._split_ratio() or math.exp(-self.overnight)

    def is_large(self, move: float) -> bool:
        is_usual = abs(move) <= USUAL_MOVES * self.usual_move
        return abs(move) >= TWENTYFOLD or (abs(math.expm1(move)) > LEAST_JUMP and not is_usual)

    def _is_quiet(self, trading: float) -> bool:
        if math.isnan(self.ranges):  # a crash may be hidden in the session, and only its shares would show it
            return self.is_twentyfold and self.shares <= QUIET
        if math.isnan(trading):  # a takeover is a rise in a narrow range, and only its volume tells it from a split
            return self.ranges <= QUIET and (self.move < 0 or self.is_twentyfold or self.is_at_a_split_ratio)
        return self.ranges <= QUIET and trading <= QUIET

    def _split_ratio(self) -> float | None:
        """The usual ratio that the open, or else the close, is near."""
        for seen in (self.overnight, self.move):
            distance, ratio = min((abs(seen + math.log(ratio)), ratio) for ratio in SPLIT_RATIOS)
            if distance < self.tolerance:
                return ratio
        return None


@record("jump")
class Jump(NamedTuple):
    """A large move, and what was made of it."""

    day: int
    symbol: str
    session: int
    move: float
    verdict: Verdict
    ratio: float = 1.0
    """New units for each old one, should it be a change of scale."""
    at_split_ratio: bool = False
    undoes: int | None = None
    """The day of a suspect jump that was kept, and that this one reverses."""
    missed: int = 0
    """The sessions before it in which its symbol did not trade."""
    previous: float = math.nan
    """The last close before it."""
    is_answered: bool = False
    weight: float = 0.0
    """The largest share of its equity that any book had in the symbol."""

    @property
    def is_rescaled(self) -> bool:
        return self.verdict in ("scale", "left out")

    @property
    def is_unclear(self) -> bool:
        """Whether the bars left it mixed, and the user has not said what it was."""
        return self.verdict in ("mixed", "left out") and not self.is_answered


class JumpJudge(Stateful):
    """Decides what a large move was.

    Args:
        policy: With "real" no price is ever repaired. With "splits", every jump that is mixed, or is unsettled at a
            split ratio, counts as answered with "split".
        answers: They overrule the evidence.
    """

    saved = ("last",)

    def __init__(self, policy: str | None = None, answers: Answers | None = None) -> None:
        self.policy, self.answers = policy, answers or {}
        self.last: dict[str, Jump] = {}

    def judge(self, jump: Jump, seen: Evidence) -> Jump | None:
        """`jump` with its verdict, or None for a move that is no jump."""
        if self.policy == "real":
            return jump._replace(is_answered=True) if seen.is_jump else None
        verdict, undone = seen.verdict(), self._undone_by(jump, seen)
        if not (seen.is_jump or undone):
            return None
        if undone and not undone.is_rescaled:  # erasing only the way back would make the first move permanent
            is_suspect = undone.verdict == "unsettled" or verdict == "scale"
            if is_suspect and (undone.day, undone.symbol) not in self.answers:
                return jump._replace(undoes=undone.day)
            if not seen.is_jump:
                return None
            verdict = "real"
        elif undone:
            verdict = _verdict_on_the_way_back(undone, jump, seen)
        at_split_ratio = verdict == "unsettled" and not seen.is_future and seen.is_at_a_split_ratio
        ratio = 1 / undone.ratio if undone and undone.is_rescaled else seen.ratio()

        answer = self._answer(jump, seen, is_in_doubt=verdict == "mixed" or at_split_ratio)
        if answer == "real":
            return jump._replace(is_answered=True)
        if answer == "split":  # a bad close leaves the next bar where it was, so only that bar can tell
            waits = seen.is_within_the_session and not (undone and undone.is_rescaled)
            return jump._replace(verdict="mixed" if waits else "scale", ratio=ratio, is_answered=True)
        return jump._replace(verdict=verdict, ratio=ratio, at_split_ratio=at_split_ratio)

    def conclude(self, aside: Jump, seen: Evidence) -> Jump:
        """What a jump that was set aside proves to be. `seen` is the symbol's next bar, against the one before both."""
        answer, further = self._answer(aside, seen, is_in_doubt=True), seen.move - aside.move
        if answer == "real":
            return aside._replace(verdict="real", is_answered=True)
        if abs(seen.move) < abs(further):
            return aside._replace(verdict="bad close")
        if answer == "split":
            return aside._replace(verdict="scale", is_answered=True)
        return aside._replace(
            verdict="left out", ratio=math.exp(-(seen.move if seen.is_large(further) else aside.move))
        )

    def set_aside(self) -> list[Jump]:
        return [jump for jump in self.last.values() if jump.verdict == "mixed"]

    def remember(self, jumps: Iterable[Jump], session: int) -> None:
        def may_matter(jump: Jump) -> bool:
            return jump.verdict == "mixed" or session - jump.session < SCALE_UNDONE_WITHIN

        self.last = {jump.symbol: jump for jump in (*filter(may_matter, self.last.values()), *jumps)}

    def _answer(self, jump: Jump, seen: Evidence, *, is_in_doubt: bool) -> Answer | None:
        if self.policy == "real":
            return "real"
        answer = self.answers.get((jump.day, jump.symbol), "split" if is_in_doubt and self.policy else None)
        return None if seen.is_future and answer == "split" else answer

    def _undone_by(self, jump: Jump, seen: Evidence) -> Jump | None:
        """The symbol's last jump, if this move is its way back."""
        last = self.last.get(jump.symbol)
        if last is None or last.verdict in ("mixed", "bad close") or (seen.is_stated and not last.is_rescaled):
            return None
        if jump.session - last.session > UNDONE_WITHIN and not (last.is_rescaled and seen.is_jump):
            return None
        return last if abs(seen.move + last.move) < max(2 * seen.tolerance, abs(last.move) / 10) else None


def _verdict_on_the_way_back(undone: Jump, jump: Jump, seen: Evidence) -> Verdict:
    """Of a move that reverses one that was taken out. To book it would be a gain or a loss that the pair never made,
    but where it looks real, or the first was unclear, neither can be trusted."""
    verdict, is_recent = seen.verdict(), jump.session - undone.session <= UNDONE_WITHIN
    is_plain = verdict == "scale" or (seen.is_mostly_a_gap and (is_recent or verdict != "real"))
    return "scale" if undone.verdict == "scale" and is_plain else "mixed"


def concluded(jumps: Iterable[Jump]) -> list[Jump]:
    """Each jump once. One that was set aside is recorded again with its final verdict."""
    return list({(jump.day, jump.symbol): jump for jump in jumps}.values())


def in_doubt(jumps: Iterable[Jump], *, any_split_ratio: bool = False, if_held: bool = False) -> list[Jump]:
    """The jumps at which a run stops. Only this rests on later bars.

    An unclear one stops it if a book held the symbol, which `if_held` assumes. One that was kept does if it is soon
    undone, or is at a split ratio where most jumps are, which `any_split_ratio` assumes.
    """
    jumps = concluded(jumps)
    undone = {(jump.undoes, jump.symbol) for jump in jumps}
    kept = [jump for jump in jumps if jump.verdict in ("real", "unsettled")]
    ratios_tell = any_split_ratio or 2 * sum(jump.at_split_ratio for jump in kept) > len(kept)
    return [
        jump
        for jump in jumps
        if (jump.is_unclear and (if_held or jump.weight))
        or (jump.day, jump.symbol) in undone
        or (jump.at_split_ratio and ratios_tell)
    ]
