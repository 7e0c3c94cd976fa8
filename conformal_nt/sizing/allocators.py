"""Any skfolio optimiser as a sizer."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from cvxpy import SolverError
from skfolio.optimization import HierarchicalRiskParity, RiskBudgeting
from sklearn.base import clone

from conformal_nt.arrays import Floats, known
from conformal_nt.sizing.basket import Basket

NAMED = {"hrp": HierarchicalRiskParity(), "risk-parity": RiskBudgeting()}
LEAST_RETURNS = 63


class SkfolioSizer:
    """Fits `optimiser` to the basket's last `sessions` daily returns, on the sessions that its symbols share.

    Its columns are named by symbol, and its `budget` is kept. A symbol that is frozen, or lacks a fifth of those
    returns, gets the others' median weight. Where the solver fails, the weights are equal, and `failures` counts it.
    """

    def __init__(self, optimiser: Any, sessions: int = 252) -> None:
        self.optimiser = NAMED[optimiser] if isinstance(optimiser, str) else optimiser
        self.name = type(self.optimiser).__name__
        self.sessions = sessions
        self.failures = 0

    def weights(self, basket: Basket) -> Floats:
        returns = basket.returns(self.sessions)
        seen = known(returns)
        usable = (seen.mean(0) >= 0.8) & ~basket.frozen
        shared = returns[seen[:, usable].all(1)][:, usable]
        weights, total = np.ones(len(basket)), getattr(self.optimiser, "budget", None) or 1.0
        if len(shared) >= LEAST_RETURNS and usable.sum() > 1:
            fitted = self._fit(pd.DataFrame(shared, columns=np.array(basket.symbols)[usable]))
            if fitted is None:
                self.failures += 1
            else:
                fitted[np.abs(fitted) < 1e-8] = 0.0  # a solver's zero can be slightly negative
                weights[usable], weights[~usable], total = fitted, np.median(fitted), fitted.sum()
        return weights * (total / weights.sum()) if total else weights * 0.0

    def _fit(self, returns: pd.DataFrame) -> Floats | None:
        try:
            with warnings.catch_warnings():
                # A limit may well name a symbol or a group that is not in today's basket.
                warnings.filterwarnings("ignore", category=UserWarning, module="skfolio")
                warnings.filterwarnings("ignore", message=".*fit failed")  # counted in `failures`, and reported
                fitted: Floats | None = clone(self.optimiser).fit(returns).weights_
        except SolverError:
            return None
        return fitted
