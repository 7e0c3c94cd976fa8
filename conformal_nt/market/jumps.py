"""Telling a bad price from a real move, from the bar itself and its past. docs/data.md gives the rules in words."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from conformal_nt.state import Stateful, record

LEAST_JUMP, USUAL_MOVES = 0.3, 8
LEAST_UNDOING = 0.2  # the way back from a rise of 30% is a smaller fall
TWENTYFOLD = math.log(20) - 1e-9
ORDINARY = 3.0  # times the usual range or volume
UNDONE_WITHIN = 3
NEAR_MOVES, NEAREST, FARTHEST = 3.0, 0.02, 0.1
_RATIOS = (1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1e3, 1e4, 1e6)
SPLIT_RATIOS = (*_RATIOS, *(1 / ratio for ratio in _RATIOS))

type Policy = Literal["real", "splits"] | None


class Evidence(NamedTuple):
    """One bar against its past. Moves are logarithms, after any split or dividend; what is unknown is NaN."""

    move: float
    gap: float
    """From the last close to the open."""
    range: float
    volume: float
    usual_move: float
    usual_range: float
    usual_volume: float
    follows_a_halt: bool
    has_range_and_volume: bool
    """Whether the data has those columns at all."""
    is_stated: bool = False
    """Whether the data states the return itself."""

    @property
    def is_twentyfold(self) -> bool:
        return abs(self.move) >= TWENTYFOLD

    @property
    def is_jump(self) -> bool:
        return self.is_twentyfold or self._is_large(self.move)

    @property
    def tolerance(self) -> float:
        return NEAREST if math.isnan(self.usual_move) else min(max(NEAR_MOVES * self.usual_move, NEAREST), FARTHEST)

    @property
    def is_heavily_traded(self) -> bool:
        """In shares and in value: a split multiplies the one, and a change of unit the other."""
        return self.volume * min(math.exp(self.move), 1.0) > ORDINARY * self.usual_volume

    @property
    def is_ordinarily_traded(self) -> bool:
        return self.volume >= 0 and self.usual_volume > 0 and not self.is_heavily_traded

    @property
    def moved_in_the_session(self) -> bool:
        """Whether the bar's own open or range holds most of the move."""
        return abs(self.move - self.gap) > abs(self.move) / 2 or self.range > abs(self.move) / 2

    @property
    def looks_real(self) -> bool:
        return self.is_heavily_traded or self.moved_in_the_session or self.range > ORDINARY * self.usual_range

    @property
    def looks_like_any_day(self) -> bool:
        """Apart from its level, that is. So does a flat bar of a quote that was neither moving nor trading."""
        is_stale = self.has_range_and_volume and math.isnan(self.usual_move) and self.range < 1e-9
        if is_stale and math.isnan(self.usual_volume):
            return True
        return self.is_ordinarily_traded and self.range >= 0 and self.usual_range > 0 and not self.looks_real

    @property
    def has_bad_open(self) -> bool:
        """The open is at least twice or half the last close, and the close is where it was."""
        is_far = abs(self.gap) >= TWENTYFOLD or (abs(self.gap) >= math.log(2) and self._is_large(self.gap))
        return is_far and abs(self.move) < abs(self.gap) / 4 and not self.volume > ORDINARY * self.usual_volume

    def split_ratio(self) -> float | None:
        """The usual ratio of new units to old that the open, or else the close, is near."""
        for seen in (self.gap, self.move):
            distance, ratio = min((abs(seen + math.log(ratio)), ratio) for ratio in SPLIT_RATIOS)
            if distance < self.tolerance:
                return ratio
        return None

    def _is_large(self, move: float) -> bool:
        return abs(math.expm1(move)) > LEAST_JUMP and abs(move) > USUAL_MOVES * self.usual_move


@record("jump")
class Jump(NamedTuple):
    """A large move, and what was made of it."""

    day: int
    symbol: str
    session: int
    move: float
    verdict: Literal["real", "unsettled", "scale", "bad close"]
    """An unsettled jump is kept as real for now: the data has no evidence either way."""
    ratio: float = 1.0
    """For a change of scale, new units for each old one."""
    at_split_ratio: bool = False
    undoes: int | None = None
    """The day of a suspect jump that was kept, and that this one reverses."""


class JumpJudge(Stateful):
    """Decides what a large move was.

    Args:
        policy: With "real" no price is ever repaired. With "splits", an unsettled jump is a change of scale if it is
            twentyfold, at a split ratio, or among `declared`.
        declared: The days and symbols of further jumps that the user has said are not real.
    """

    saved = ("last",)

    def __init__(self, policy: Policy = None, declared: Collection[tuple[int, str]] = ()) -> None:
        self.policy, self.declared = policy, declared
        self.last: dict[str, Jump] = {}

    def judge(self, day: int, symbol: str, session: int, seen: Evidence, *, can_rescale: bool) -> Jump | None:
        """None for a move that is no jump."""
        jump, last = Jump(day, symbol, session, seen.move, "real"), self.last.get(symbol)
        if self.policy == "real":
            return jump if seen.is_jump else None
        if seen.is_stated and seen.is_jump:
            is_in_doubt = seen.is_twentyfold and not seen.is_heavily_traded
            return jump._replace(verdict="unsettled") if is_in_doubt else jump
        if seen.is_stated:
            return None
        if last and session - last.session <= UNDONE_WITHIN and last.verdict != "bad close":
            slack = max(seen.tolerance * math.sqrt(session - last.session + 1), abs(last.move) / 10)
            if abs(seen.move + last.move) < slack:
                if last.verdict == "scale":
                    return jump._replace(verdict="scale", ratio=1 / last.ratio)
                # Erasing only the way back would make the first move permanent.
                is_suspect = last.verdict == "unsettled" or not seen.looks_real
                return jump._replace(undoes=last.day if is_suspect else None)
        if not seen.is_jump:
            return None
        nobody_traded = not seen.volume > 0 and seen.looks_like_any_day
        if seen.follows_a_halt and not nobody_traded:
            return jump
        return self._on_its_merits(jump, seen, can_rescale)

    def remember(self, jumps: Sequence[Jump], session: int) -> None:
        recent = {symbol: jump for symbol, jump in self.last.items() if session - jump.session < UNDONE_WITHIN}
        self.last = recent | {jump.symbol: jump for jump in jumps}

    def _on_its_merits(self, jump: Jump, seen: Evidence, can_rescale: bool) -> Jump:
        ratio, is_declared = seen.split_ratio(), (jump.day, jump.symbol) in self.declared
        if seen.moved_in_the_session and (is_declared or (seen.is_twentyfold and seen.is_ordinarily_traded)):
            return jump._replace(verdict="bad close")
        if seen.is_heavily_traded or (seen.looks_real and not (seen.is_twentyfold and math.isnan(seen.volume))):
            return jump
        at_split_ratio = ratio is not None and _is_telling(ratio, seen)
        is_scale = is_declared or (
            (ratio is not None or seen.is_twentyfold)
            and (seen.looks_like_any_day or (self.policy == "splits" and (at_split_ratio or seen.is_twentyfold)))
        )
        if not (is_scale and can_rescale):
            return jump._replace(verdict="unsettled", at_split_ratio=at_split_ratio and can_rescale)
        if seen.moved_in_the_session:
            return jump._replace(verdict="bad close")
        return jump._replace(
            verdict="scale", ratio=ratio or math.exp(-seen.move if math.isnan(seen.gap) else -seen.gap)
        )


def suspects(jumps: Sequence[Jump], *, any_split_ratio: bool = False) -> list[Jump]:
    """The jumps that were kept although the data cannot show them to be real. Only this rests on later bars.

    One at a split ratio is suspect where most jumps are at one, or always with `any_split_ratio`.
    """
    undone = {(jump.undoes, jump.symbol) for jump in jumps}
    kept = [jump for jump in jumps if jump.verdict in ("real", "unsettled")]
    ratios_tell = any_split_ratio or 2 * sum(jump.at_split_ratio for jump in kept) > len(kept)
    return [
        jump
        for jump in kept
        if (jump.day, jump.symbol) in undone
        or (jump.verdict == "unsettled" and (abs(jump.move) >= TWENTYFOLD or (jump.at_split_ratio and ratios_tell)))
    ]


def _is_telling(ratio: float, seen: Evidence) -> bool:
    """Real falls of a third and rises of a half are common, so with no other evidence they must be very near."""
    distance = abs((seen.move if math.isnan(seen.gap) else seen.gap) + math.log(ratio))
    return max(ratio, 1 / ratio) >= 2 or (ratio > 1 and distance < max(seen.tolerance / 2, NEAREST))
