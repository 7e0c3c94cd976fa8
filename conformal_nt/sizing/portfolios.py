"""A cross-section in, each sizer's target weights out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.sizing.basket import Basket, CrossSection, select
from conformal_nt.sizing.constraints import constrained
from conformal_nt.sizing.sizers import LearningSizer, Sizer
from conformal_nt.state import Stateful, record

DEFAULT_CAP = 3  # times an equal weight


@record("targets")
class Targets(NamedTuple):
    slots: Ints
    weights: Floats
    """One row per sizer, and one column per slot."""


@dataclass(frozen=True, slots=True)
class Limits:
    """`max_weight` and `max_leverage` bound what a sizer gives, which is then multiplied by `gross`."""

    top_k: int
    max_weight: float | None = None
    max_leverage: float = 1.0
    gross: float = 1.0


class Portfolios(Stateful):
    """Every sizer gets the same basket."""

    saved = ("remembering",)

    def __init__(self, sizers: Mapping[str, Sizer], limits: Limits) -> None:
        self.sizers, self.limits = sizers, limits
        self.learning = {name: sizer for name, sizer in sizers.items() if isinstance(sizer, LearningSizer)}
        self.remembering = {name: sizer for name, sizer in sizers.items() if hasattr(sizer, "get_state")}

    @property
    def learns(self) -> bool:
        """Whether a sizer has to be asked at every session."""
        return bool(self.learning)

    @property
    def failures(self) -> int:
        """How often, since they were made, a sizer's solver has failed."""
        return sum(getattr(sizer, "failures", 0) for sizer in self.sizers.values())

    def targets(self, section: CrossSection) -> Targets:
        limits = self.limits
        slots = select(section, limits.top_k)
        basket = Basket(slots, section, limits.max_weight or DEFAULT_CAP / min(limits.top_k, section.live or 1))
        weights = np.empty((len(self.sizers), len(slots)))
        for row, name in enumerate(self.sizers):
            if len(slots) or name in self.learning:
                weights[row] = self._sizes(name, basket)
        return Targets(slots, weights if limits.gross == 1 else limits.gross * weights)

    def resolve(self, actual: Floats) -> None:
        for sizer in self.learning.values():
            sizer.resolve(actual)

    def _sizes(self, name: str, basket: Basket) -> Floats:
        sizes = np.asarray(self.sizers[name].weights(basket), np.float64)
        try:
            return constrained(sizes.reshape(len(basket)), basket.max_weight, self.limits.max_leverage)
        except ValueError:
            raise RunError(
                f"the sizer {name} must give {len(basket)} finite weights, none negative, "
                f"but on {date_of(basket.section.day)} it gave {sizes}"
            ) from None
