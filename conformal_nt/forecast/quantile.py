"""Linear quantile regression, solved through its dual."""

from typing import Self

import numpy as np
from scipy.optimize import linprog
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import validate_data

from conformal_nt.arrays import Floats
from conformal_nt.errors import RunError


class LinearQuantileRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Minimises the mean pinball loss plus `alpha` times the slopes' L1 norm, as scikit-learn's `QuantileRegressor`.

    The primal programme has a constraint per row; the dual has one per feature, and its multipliers are the slopes.

    >>> x = np.arange(20.0)[:, None]
    >>> LinearQuantileRegressor(alpha=0).fit(x, 3 + 2 * x[:, 0]).predict([[30]]).round(6)
    array([63.])
    """

    def __init__(self, quantile: float = 0.5, alpha: float = 1e-3) -> None:
        self.quantile = quantile
        self.alpha = alpha

    def fit(self, X: Floats, y: Floats) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True)
        rows, columns = X.shape
        slack = self.alpha * rows
        solution = linprog(
            np.concatenate((-y, np.zeros(columns))),
            A_eq=np.block([[np.ones((1, rows)), np.zeros((1, columns))], [X.T, -np.eye(columns)]]),
            b_eq=np.zeros(columns + 1),
            bounds=np.repeat([[self.quantile - 1, self.quantile], [-slack, slack]], [rows, columns], axis=0),
            method="highs-ds",
            options={"presolve": False},
        )
        if not solution.success:
            raise RunError(f"the quantile regression did not solve: {solution.message}")
        self.intercept_, self.coef_ = -solution.eqlin.marginals[0], -solution.eqlin.marginals[1:]
        return self

    def predict(self, X: Floats) -> Floats:
        prediction: Floats = validate_data(self, X, reset=False) @ self.coef_ + self.intercept_
        return prediction
