"""One sizer, with the limits and the scaling that make its sizes a book's weights."""

import copy
import math
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.sizing.basket import Basket
from conformal_nt.sizing.cross_section import CrossSection
from conformal_nt.sizing.exposure import RiskBudget, VolatilityTarget, risk_of
from conformal_nt.sizing.limits import ROUNDING, Limits
from conformal_nt.sizing.sizers import LearningSizer, Sizer
from conformal_nt.state import Stateful


class Chosen(NamedTuple):
    """A basket before it is sized."""

    section: CrossSection
    slots: Ints
    sides: Ints

    def equals(self, other: "Chosen") -> bool:
        return np.array_equal(self.slots, other.slots) and np.array_equal(self.sides, other.sides)


class SizingRule(Stateful):
    """In a balanced book each side is sized by itself, and the short side by its own copy of the sizer."""

    saved = ("remembering", "shorts", "budget", "volatility_target")

    def __init__(
        self,
        name: str,
        sizer: Sizer,
        limits: Limits,
        *,
        budget: RiskBudget | None = None,
        volatility_target: VolatilityTarget | None = None,
    ) -> None:
        self.name, self.limits = name, limits
        self.budget, self.volatility_target = budget, volatility_target
        self.sizers = [sizer, copy.deepcopy(sizer)] if limits.balanced else [sizer]
        self.learning = [one for one in self.sizers if isinstance(one, LearningSizer)]
        self.remembering = [one for one in self.sizers if hasattr(one, "get_state")]
        self.shorts: deque[Ints] = deque()  # of each session whose labels a learning sizer awaits

    @property
    def learns(self) -> bool:
        """Whether it has to be asked at every session."""
        return bool(self.learning or self.budget)

    @property
    def failures(self) -> int:
        """How often its solver has failed."""
        return sum(getattr(sizer, "failures", 0) for sizer in self.sizers)

    def weights(self, chosen: Chosen, previous: dict[int, float]) -> Floats:
        """One sleeve's signed weights. `previous` are its last ones, by slot."""
        section, slots, sides = chosen
        recall = partial(_recalled, previous, self.limits.share)
        if self.limits.balanced:
            sizes = np.zeros(len(slots))
            for sizer, members in zip(self.sizers, (sides > 0, sides < 0), strict=True):
                sizes[members] = self._sizes(sizer, Basket(slots[members], sides[members], section, recall))
        else:
            sizes = self._sizes(self.sizers[0], Basket(slots, sides, section, recall))
        if self.learning:
            self.shorts.append(slots[sides < 0])
        weights = self._limited(section, slots, sizes * sides * self.limits.share)
        return weights * self.budget.factor(section, slots, weights) if self.budget else weights

    def target(self, section: CrossSection, slots: Ints, weights: Floats, *, is_held: bool) -> Floats:
        """The whole book's weights, scaled to any volatility target, and then within the limits."""
        if self.volatility_target:
            weights = weights * self.volatility_target.factor(section, slots, weights, is_held=is_held)
        limited = self._limited(section, slots, weights)
        if (self.budget or self.volatility_target) and not np.array_equal(limited, weights):
            # A cap moves weight to riskier symbols, or cuts a hedge. That must not undo the scaling.
            allowed, risk = (risk_of(section, slots, one) for one in (weights, limited))
            return limited * (allowed / risk) if risk > allowed else limited
        return limited

    def resolve(self, actual: Floats) -> None:
        if self.budget:
            self.budget.resolve(actual)
        if self.learning:
            # A sizer sees positions, so a short's label is turned over as its forecast was.
            gains, shorts = actual.copy(), self.shorts.popleft()
            gains[shorts] *= -1
            for sizer in self.learning:
                sizer.resolve(gains if getattr(sizer, "learns_from_positions", True) else actual)

    def _sizes(self, sizer: Sizer, basket: Basket) -> Floats:
        if not (len(basket) or self.learning):
            return np.zeros(0)
        sizes = np.array(sizer.weights(basket), np.float64).ravel()
        if len(sizes) != len(basket) or not all(0 <= size < math.inf for size in sizes.tolist()):
            raise RunError(
                f"the sizer {self.name} must give {len(basket)} finite weights, none negative, "
                f"but on {date_of(basket.section.day)} it gave {sizes}"
            )
        total, most = sum(sizes.tolist()), self.limits.max_leverage
        return sizes * (most / total) if total > most * ROUNDING else sizes

    def _limited(self, section: CrossSection, slots: Ints, weights: Floats) -> Floats:
        groups = None if section.forecast.groups is None else section.forecast.groups.take(slots)
        return self.limits.applied(weights, int(np.count_nonzero(section.listed)), groups)


def _recalled(previous: dict[int, float], share: float, basket: Basket) -> Floats:
    weights = np.array([previous.get(slot, 0.0) for slot in basket.slots.tolist()])
    return np.maximum(weights * basket.side, 0.0) / share
