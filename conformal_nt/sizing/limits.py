"""The limits that every target passes through last."""

from dataclasses import dataclass

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints

DEFAULT_CAP = 3  # times an equal weight
ROUNDING = 1 + 1e-12


@dataclass(frozen=True, slots=True)
class Limits:
    """The caps are shares of equity. Only the default one grows when `max_leverage` takes a book past its `gross`.

    A `balanced` book has half of the gross for each side, and is neutral in money.

    >>> Limits(top_k=3, max_weight=0.4).applied(np.array([0.7, 0.2, 0.1]), listed=3)
    array([0.4, 0.4, 0.2])
    >>> Limits(top_k=4, max_group_weight=0.6).applied(np.full(4, 0.25), listed=4, groups=np.array([0, 0, 0, 1]))
    array([0.2, 0.2, 0.2, 0.4])
    """

    top_k: int
    gross: float = 1.0
    max_weight: float | None = None
    max_group_weight: float | None = None
    max_leverage: float = 1.0
    balanced: bool = False

    @property
    def share(self) -> float:
        """What a sizer's weights of 1 in all stand for."""
        return self.gross / 2 if self.balanced else self.gross

    def cap(self, listed: int) -> float:
        """On each weight of a book at its gross, which was chosen from so many symbols."""
        usual_basket = min(self.top_k, max(listed // 2 if self.balanced else listed, 1))
        return self.max_weight or self.share * min(DEFAULT_CAP / usual_basket, 1.0)

    def applied(self, weights: Floats, listed: int, groups: Ints | None = None) -> Floats:
        """Signed `weights` within every limit. What a cap removes goes to the same side's others, and then to cash."""
        sizes, is_long = np.abs(weights), weights > 0
        if self.balanced:
            sizes = _level(sizes, is_long)
        leverage = sum(sizes.tolist()) / self.gross  # a basket is short, and numpy's sums cost more than they save
        if leverage > self.max_leverage * ROUNDING:
            sizes, leverage = sizes * (self.max_leverage / leverage), self.max_leverage
        cap = self.max_weight or self.cap(listed) * max(leverage, 1.0)
        if self.max_group_weight or max(sizes.tolist(), default=0.0) > cap * ROUNDING:
            sizes = self._capped(sizes, is_long, cap, groups)
            sizes = _level(sizes, is_long) if self.balanced else sizes
        return np.copysign(sizes, weights)

    def _capped(self, sizes: Floats, is_long: Bools, cap: float, groups: Ints | None) -> Floats:
        capped, is_free = sizes.copy(), sizes > 0
        while True:
            is_over = capped > cap * ROUNDING
            capped[is_over] = cap
            if self.max_group_weight:
                assert groups is not None
                totals = np.bincount(groups, capped).take(groups)
                in_full_group = totals > self.max_group_weight * ROUNDING
                capped[in_full_group] *= self.max_group_weight / totals[in_full_group]
                is_over |= in_full_group
            if not is_over.any():
                return capped
            is_free &= ~is_over
            for side in (is_long, ~is_long):
                if (takers := side & is_free).any():
                    capped[takers] *= 1 + (sizes[side].sum() - capped[side].sum()) / capped[takers].sum()


def _level(sizes: Floats, is_long: Bools) -> Floats:
    """The larger side, scaled down to the smaller."""
    long, short = sum(sizes[is_long].tolist()), sum(sizes[~is_long].tolist())
    if max(long, short) <= min(long, short) * ROUNDING:
        return sizes
    return np.where(is_long == (long > short), sizes * (min(long, short) / max(long, short)), sizes)
