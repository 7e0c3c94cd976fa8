"""Linear quantile regression, solved through its dual."""

from typing import Self

import numpy as np
from scipy.optimize import linprog
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import validate_data

from conformal_nt.arrays import Floats
from conformal_nt.errors import RunError

FIRST_ROWS = 2000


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
        slack = self.alpha * len(y)
        sample = slice(None, None, max(len(y) // FIRST_ROWS, 1))
        line = self._solved(X[sample], y[sample], slack * len(y[sample]) / len(y), np.zeros(X.shape[1] + 1))
        assert line is not None
        if len(y[sample]) < len(y):
            line = self._refined(X, y, slack, line)
        self.intercept_, self.coef_ = line[0], line[1:]
        return self

    def predict(self, X: Floats) -> Floats:
        prediction: Floats = validate_data(self, X, reset=False) @ self.coef_ + self.intercept_
        return prediction

    def _refined(self, X: Floats, y: Floats, slack: float, rough: Floats) -> Floats:
        """The exact answer from a rough one. A row far from the line counts only by its side, so most are set aside.

        Portnoy and Koenker (1997), The Gaussian Hare and the Laplacian Tortoise.
        """
        residuals = y - rough[0] - X @ rough[1:]
        by_distance, is_above = np.abs(residuals).argsort(), residuals > 0
        is_near, count = np.zeros(len(y), bool), FIRST_ROWS
        while True:
            is_near[by_distance[:count]] = True
            pulls = np.where(is_near, 0.0, np.where(is_above, self.quantile, self.quantile - 1))
            line = self._solved(X[is_near], y[is_near], slack, np.append(pulls.sum(), pulls @ X))
            if line is None:
                count *= 2
                continue
            crossed = ~is_near & ((y - line[0] - X @ line[1:] > 0) != is_above)
            if not crossed.any():
                return line
            if np.count_nonzero(crossed) > count // 4:
                count *= 2
            else:
                is_near |= crossed

    def _solved(self, X: Floats, y: Floats, slack: float, set_aside: Floats) -> Floats | None:
        """The intercept and the slopes; None if these rows cannot balance the pull of those that were set aside."""
        rows, columns = X.shape
        solution = linprog(
            np.concatenate((-y, np.zeros(columns))),
            A_eq=np.block([[np.ones((1, rows)), np.zeros((1, columns))], [X.T, -np.eye(columns)]]),
            b_eq=-set_aside,
            bounds=np.repeat([[self.quantile - 1, self.quantile], [-slack, slack]], [rows, columns], axis=0),
            method="highs-ds",
            options={"presolve": False},
        )
        if not solution.success and not set_aside.any():
            raise RunError(f"the quantile regression did not solve: {solution.message}")
        return -solution.eqlin.marginals if solution.success else None
