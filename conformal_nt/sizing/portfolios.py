"""A cross-section in, each sizer's target weights out."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.sizing.cross_section import CrossSection
from conformal_nt.sizing.rule import Chosen, SizingRule
from conformal_nt.sizing.selections import Candidates, Selection, eligible
from conformal_nt.state import Stateful, record

TRADED, REHEARSED = 0, -1


@record("targets")
class Targets(NamedTuple):
    slots: Ints
    sides: Ints
    weights: Floats
    """Signed, with one row per sizer and one column per slot."""


class Portfolios(Stateful):
    """Every sizer gets the same basket.

    A book is the mean of its `tranches` sleeves. Beside the track that trades, others may follow the same rules from
    other start dates, so that the luck of the date can be measured.
    """

    saved = ("rules", "sleeves")

    def __init__(
        self,
        selection: Selection,
        rules: Sequence[SizingRule],
        *,
        top_k: int,
        buffer: float = 1.0,
        tranches: int = 1,
        can_be_shorted: Callable[[str], bool] = lambda symbol: True,
    ) -> None:
        self.selection, self.rules = selection, {rule.name: rule for rule in rules}
        self.top_k, self.buffer, self.tranches, self.can_be_shorted = top_k, buffer, tranches, can_be_shorted
        self.learning = [rule for rule in rules if rule.learns]
        self.volatility_targets = [rule.volatility_target for rule in rules if rule.volatility_target]
        self.sleeves: dict[tuple[int, int], Targets] = {}  # by track and tranche

    @property
    def failures(self) -> int:
        return sum(rule.failures for rule in self.rules.values())

    def observe(self, day: int, returns: Floats) -> None:
        for target in self.volatility_targets:
            target.observe(day, returns)

    def targets(self, section: CrossSection, turns: Mapping[int, Sequence[int]]) -> dict[int, Targets]:
        """The whole book of each track whose tranches have their turn.

        A sizer that learns is asked once a session: of the traded track's basket, which is rehearsed if it has no turn.
        Other tracks teach it nothing, so they cannot change what is traded.
        """
        asked = dict(turns) if TRADED in turns or not self.learning else {**turns, REHEARSED: [0]}
        lasts = {track: self.sleeves.get((max(track, TRADED), min(tranches))) for track, tranches in asked.items()}
        baskets = {track: self._chosen(section, last) for track, last in lasts.items()}
        weights = {track: np.zeros((len(self.rules), len(chosen.slots))) for track, chosen in baskets.items()}
        for row, rule in enumerate(self.rules.values()):
            for track, own in _sized(rule, row, baskets, lasts).items():
                weights[track][row] = own

        books = {track: Targets(chosen.slots, chosen.sides, weights[track]) for track, chosen in baskets.items()}
        for track, tranches in turns.items():
            self.sleeves |= {(track, tranche): books[track] for tranche in tranches}
            books[track] = self._whole_book(track, section)
        return {track: self._finished(book, section, track) for track, book in books.items()}

    def resolve(self, actual: Floats) -> None:
        for rule in self.learning:
            rule.resolve(actual)

    def _chosen(self, section: CrossSection, last: Targets | None) -> Chosen:
        held = {} if last is None else dict(zip(last.slots.tolist(), last.sides.tolist(), strict=True))
        candidates = Candidates(eligible(section), section, self.top_k, self.buffer, held, self.can_be_shorted)
        sides = self._sides(candidates)
        order = np.concatenate(((sides > 0).nonzero()[0], (sides < 0).nonzero()[0][::-1]))
        return Chosen(section, candidates.slots.take(order), sides.take(order))

    def _sides(self, candidates: Candidates) -> Ints:
        if not len(candidates):
            return np.zeros(0, np.int64)
        given = np.asarray(self.selection.sides(candidates))
        if given.shape != (len(candidates),) or not set(given.tolist()) <= {-1, 0, 1}:
            raise RunError(
                f"the selection must give -1, 0 or 1 for each of its {len(candidates)} candidates, "
                f"but on {date_of(candidates.section.day)} it gave {given}"
            )
        sides = given.astype(np.int64)
        for position in (sides < 0).nonzero()[0].tolist():
            if not self.can_be_shorted(candidates.section.symbols[candidates.slots[position]]):
                sides[position] = 0
        return sides

    def _whole_book(self, track: int, section: CrossSection) -> Targets:
        if self.tranches == 1:
            return self.sleeves[track, 0]
        for tranche in range(self.tranches):  # a symbol that has left is sold now, whichever sleeve holds it
            slots, sides, weights = self.sleeves[track, tranche]
            stays = section.listed.take(slots)
            self.sleeves[track, tranche] = Targets(slots[stays], sides[stays], weights[:, stays])
        sleeves = [self.sleeves[track, tranche] for tranche in range(self.tranches)]
        slots = np.unique(np.concatenate([sleeve.slots for sleeve in sleeves]))
        sides, weights = np.zeros(len(slots), np.int64), np.zeros((len(self.rules), len(slots)))
        for sleeve in sleeves:
            columns = slots.searchsorted(sleeve.slots)
            sides[columns] += sleeve.sides
            weights[:, columns] += sleeve.weights / self.tranches
        return Targets(slots, np.sign(sides), np.where(np.abs(weights) < 1e-15, 0.0, weights))

    def _finished(self, book: Targets, section: CrossSection, track: int) -> Targets:
        weights = book.weights.copy()
        for row, rule in enumerate(self.rules.values()):
            # A lone sleeve that nothing scales has been through the limits already.
            if self.tranches > 1 or rule.budget or rule.volatility_target:
                weights[row] = rule.target(section, book.slots, book.weights[row], is_held=track == TRADED)
        return book._replace(weights=weights)


def _sized(
    rule: SizingRule, row: int, baskets: Mapping[int, Chosen], lasts: Mapping[int, Targets | None]
) -> dict[int, Floats]:
    """By track, the weights that `rule` gives its basket. `row` is the rule's own in each track's last sleeve."""

    def ask(asked: SizingRule, track: int) -> Floats:
        last = lasts[track]
        previous = {} if last is None else dict(zip(last.slots.tolist(), last.weights[row].tolist(), strict=True))
        return asked.weights(baskets[track], previous)

    own = min(baskets)  # the traded or the rehearsed track, if there is one
    if not rule.learns:
        return {
            track: ask(copy.deepcopy(rule) if rule.remembering and track else rule, track)
            for track in baskets
            if track >= 0
        }
    sized = {track: ask(copy.deepcopy(rule), track) for track in baskets if not baskets[track].equals(baskets[own])}
    return dict.fromkeys(baskets, ask(rule, own)) | sized
