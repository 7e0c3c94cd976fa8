"""Which symbols are held, and on which side. A new selection is a small class and a line in `SELECTIONS`."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.days import date_of
from conformal_nt.sizing.cross_section import CrossSection


@dataclass(frozen=True, slots=True)
class Candidates:
    """The eligible symbols, highest score first and ties by symbol. Arrays have one entry for each.

    They are in the universe, and have a bar today and a bounded interval of positive width.
    """

    slots: Ints
    section: CrossSection
    top_k: int
    buffer: float
    held: Mapping[int, int]
    can_be_shorted: Callable[[str], bool]

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def date(self) -> datetime.date:
        return date_of(self.section.day)

    @property
    def symbols(self) -> list[str]:
        return [self.section.symbols[slot] for slot in self.slots.tolist()]

    @property
    def prediction(self) -> Floats:
        return self.section.forecast.prediction.take(self.slots)

    @property
    def score(self) -> Floats:
        """The user's own score, or else the forecast."""
        return self.prediction if self.section.score is None else self.section.score.take(self.slots)

    @property
    def lower(self) -> Floats:
        return self.section.intervals.lower.take(self.slots)

    @property
    def upper(self) -> Floats:
        return self.section.intervals.upper.take(self.slots)

    @property
    def group(self) -> list[str | None]:
        return self.section.groups_of(self.slots)

    @property
    def shortable(self) -> Bools:
        return np.fromiter(map(self.can_be_shorted, self.symbols), bool, len(self))

    @property
    def previous_side(self) -> Ints:
        """1 or -1 for a member of the last basket, and otherwise 0."""
        return np.array([self.held.get(slot, 0) for slot in self.slots.tolist()], np.int64)

    def ranked(self, merit: Floats, allowed: Bools | None = None) -> Ints:
        """The positions of the `allowed` candidates, highest `merit` first and ties by symbol."""
        order: Ints = np.lexsort((self.section.alphabetical.take(self.slots), -merit))
        return order if allowed is None else order[allowed.take(order)]

    def staying(self, ranked: Ints, sides: int | Ints) -> Ints:
        """Those of `ranked` that were held on that side, and are still within the buffer."""
        if self.buffer == 1:
            return ranked[:0]
        near = ranked[: int(self.buffer * self.top_k + 1e-9)]
        staying: Ints = near[(self.previous_side == sides).take(near)]
        return staying

    def best(self, ranked: Ints, sides: int | Ints, count: int | None = None) -> Ints:
        """The first `count` of `ranked`, or K, with those that the buffer keeps going first."""
        if len(staying := self.staying(ranked, sides)):
            ranked = np.concatenate((staying, ranked[~np.isin(ranked, staying)]))
        return ranked[: self.top_k if count is None else count]


class Selection(Protocol):
    """With an attribute `balanced = True`, each side is sized by itself and gets half of the gross."""

    def sides(self, candidates: Candidates) -> Ints:
        """For each candidate, 1 to hold it, -1 to sell it short, and 0 to leave it."""


class Positive:
    """The top K positive forecasts, long."""

    def sides(self, candidates: Candidates) -> Ints:
        return _sides(candidates, candidates.best((candidates.prediction > 0).nonzero()[0], 1))


class Rank:
    """The top K, long, whatever their sign."""

    def sides(self, candidates: Candidates) -> Ints:
        return _sides(candidates, candidates.best(np.arange(len(candidates)), 1))


class LongShort:
    """The top K long and the bottom K short, and fewer on both sides if there are not enough."""

    balanced = True

    def sides(self, candidates: Candidates) -> Ints:
        top, bottom = np.arange(len(candidates)), candidates.ranked(-candidates.score, candidates.shortable)
        stay_long, stay_short = candidates.staying(top, 1), candidates.staying(bottom, -1)
        for count in range(min(candidates.top_k, len(top) // 2, len(bottom)), 0, -1):
            longs = candidates.best(_without(top, stay_short[:count]), 1, count)
            shorts = candidates.best(_without(bottom, np.concatenate((longs, stay_long[:count]))), -1, count)
            if len(shorts) == count:
                return _sides(candidates, longs) - _sides(candidates, shorts)
        return np.zeros(len(candidates), np.int64)


class Sign:
    """The K largest forecasts in size, each on its own side."""

    def sides(self, candidates: Candidates) -> Ints:
        score = candidates.score
        signs = np.sign(score).astype(np.int64)
        ranked = candidates.ranked(np.abs(score), (signs > 0) | ((signs < 0) & candidates.shortable))
        return signs * _sides(candidates, candidates.best(ranked, signs))


SELECTIONS: dict[str, Callable[[], Selection]] = {
    "positive": Positive,
    "rank": Rank,
    "long-short": LongShort,
    "sign": Sign,
}


def eligible(section: CrossSection) -> Ints:
    """The slots of the candidates, in their order."""
    width = section.intervals.width
    slots = (section.tradable & (width > 0) & (width < np.inf)).nonzero()[0]
    score = section.forecast.prediction if section.score is None else section.score
    return slots.take(np.lexsort((section.alphabetical.take(slots), -score.take(slots))))


def _sides(candidates: Candidates, chosen: Ints) -> Ints:
    sides = np.zeros(len(candidates), np.int64)
    sides[chosen] = 1
    return sides


def _without(positions: Ints, taken: Ints) -> Ints:
    gone = set(taken.tolist())
    return np.array([position for position in positions.tolist() if position not in gone], np.int64)
