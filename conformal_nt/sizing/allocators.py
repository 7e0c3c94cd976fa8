"""Any skfolio optimiser as a sizer."""

from typing import Any

import numpy as np
from skfolio.optimization import HierarchicalRiskParity, RiskBudgeting
from sklearn.base import clone

from conformal_nt.arrays import Floats, known
from conformal_nt.sizing.basket import Basket

NAMED = {"hrp": HierarchicalRiskParity(), "risk-parity": RiskBudgeting()}
LEAST_RETURNS = 63


class SkfolioSizer:
    """Fits `optimiser` to the basket's last `sessions` daily returns, on the sessions that its symbols share.

    A symbol that is frozen, or lacks a fifth of those returns, gets the others' median weight.
    """

    def __init__(self, optimiser: Any, sessions: int = 252) -> None:
        self.optimiser = NAMED[optimiser] if isinstance(optimiser, str) else optimiser
        self.name = type(self.optimiser).__name__
        self.sessions = sessions

    def weights(self, basket: Basket) -> Floats:
        returns = basket.returns(self.sessions)
        seen = known(returns)
        usable = (seen.mean(0) >= 0.8) & ~basket.frozen
        shared = returns[seen[:, usable].all(1)][:, usable]
        weights = np.ones(len(basket))
        if len(shared) >= LEAST_RETURNS and usable.sum() > 1:
            fitted = clone(self.optimiser).fit(shared).weights_
            fitted[np.abs(fitted) < 1e-8] = 0.0  # a solver's zero can be slightly negative
            weights[usable], weights[~usable] = fitted, np.median(fitted)
        return weights / weights.sum()
