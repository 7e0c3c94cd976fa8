"""One sizer, with the limits and the scaling that make its sizes a book's weights."""

import copy
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, RunError
from conformal_nt.sizing.basket import Basket
from conformal_nt.sizing.constraints import constrained, within_group_caps
from conformal_nt.sizing.cross_section import CrossSection
from conformal_nt.sizing.exposure import RiskBudget, VolatilityTarget
from conformal_nt.sizing.sizers import LearningSizer, Sizer
from conformal_nt.state import Stateful

DEFAULT_CAP = 3  # times an equal weight


@dataclass(frozen=True, slots=True)
class Limits:
    """The caps are on the weights of a book at its `gross`. One that `max_leverage` takes further has them grow too."""

    top_k: int
    gross: float = 1.0
    max_weight: float | None = None
    max_group_weight: float | None = None
    max_leverage: float = 1.0


class Chosen(NamedTuple):
    """A basket before it is sized."""

    section: CrossSection
    slots: Ints
    sides: Ints
    listed: int
    """How many symbols it could have been chosen from."""


class SizingRule(Stateful):
    """In a `balanced` book each side is sized by itself, and the short side by its own copy of the sizer."""

    saved = ("remembering", "shorts", "budget", "volatility_target")

    def __init__(
        self,
        name: str,
        sizer: Sizer,
        limits: Limits,
        *,
        balanced: bool = False,
        budget: RiskBudget | None = None,
        volatility_target: VolatilityTarget | None = None,
    ) -> None:
        self.name, self.limits, self.balanced = name, limits, balanced
        self.budget, self.volatility_target = budget, volatility_target
        self.sizers = [sizer, copy.deepcopy(sizer)] if balanced else [sizer]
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
        """Signed weights. `previous` are its last ones for this sleeve, by slot."""
        section, slots, sides, listed = chosen
        limits, share = self.limits, self.limits.gross / len(self.sizers)
        usual_size = min(limits.top_k, max(listed // len(self.sizers), 1))
        cap = limits.max_weight / share if limits.max_weight else DEFAULT_CAP / usual_size
        recall = partial(_recalled, previous, share)
        if self.balanced:
            sizes = np.zeros(len(slots))
            for sizer, members in zip(self.sizers, (sides > 0, sides < 0), strict=True):
                sizes[members] = self._sizes(sizer, Basket(slots[members], sides[members], section, cap, recall))
        else:
            sizes = self._sizes(self.sizers[0], Basket(slots, sides, section, cap, recall))
        if share != 1:
            sizes = sizes * share
        if limits.max_group_weight and len(slots):
            if section.forecast.groups is None:
                raise InputError("--max-group-weight needs --groups FILE")
            leverage = max(sizes.sum() / limits.gross, 1.0)
            caps = limits.max_group_weight * leverage, max(cap * share * leverage, sizes.max())
            sizes = within_group_caps(sizes, section.forecast.groups.take(slots), sides, *caps, balanced=self.balanced)
        weights: Floats = sizes * sides
        if self.learning:
            self.shorts.append(slots[sides < 0])
        return weights * self.budget.factor(section, slots, weights) if self.budget else weights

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
        sizes = np.array(sizer.weights(basket), np.float64)
        try:
            return constrained(sizes.reshape(len(basket)), basket.max_weight, self.limits.max_leverage)
        except ValueError:
            raise RunError(
                f"the sizer {self.name} must give {len(basket)} finite weights, none negative, "
                f"but on {date_of(basket.section.day)} it gave {sizes}"
            ) from None


def _recalled(previous: dict[int, float], share: float, basket: Basket) -> Floats:
    weights = np.array([previous.get(slot, 0.0) for slot in basket.slots.tolist()])
    return np.maximum(weights * basket.side, 0.0) / share
