"""Linear models that keep sums instead of rows, so that their cost does not grow with history."""

import numpy as np

from conformal_nt.arrays import Floats, known
from conformal_nt.state import Stateful


class Ridge(Stateful):
    """Ridge regression on standardised features, with a penalty of `shrinkage` per training row."""

    saved = ("origin", "products", "slopes", "intercept")
    outputs = 1
    allows_missing = False

    def __init__(self, shrinkage: float = 1.0) -> None:
        self.shrinkage = shrinkage
        self.origin = np.zeros((0, 1))  # sums are taken around the first mean, or a large offset would drown them
        self.products = np.zeros((0, 0))  # of the constant, the features and the label
        self.slopes = np.zeros(0)
        self.intercept = 0.0

    def add(self, features: Floats, labels: Floats) -> None:
        rows = np.empty((len(features) + 2, len(labels)))
        if not len(self.products):
            self.origin = features.mean(1, keepdims=True)
            self.products = np.zeros((len(rows), len(rows)))
        rows[0], rows[1:-1], rows[-1] = 1.0, features - self.origin, labels
        self.products += rows @ rows.T

    def fit(self) -> None:
        moments = self.products / self.products[0, 0]
        means = moments[0, 1:]
        covariance = moments[1:, 1:] - np.outer(means, means)
        variances = covariance.diagonal()[:-1]
        penalty = np.diag(np.where(variances > 1e-24, self.shrinkage * variances, 1.0))
        self.slopes = self._allowed(np.linalg.solve(covariance[:-1, :-1] + penalty, covariance[:-1, -1]))
        self.intercept = float(means[-1] - self.slopes @ (means[:-1] + self.origin[:, 0]))

    def predict(self, features: Floats) -> Floats:
        # Not a matrix product, whose rounding depends on a symbol's place: equal features must tie exactly.
        prediction: Floats = (self.slopes[:, None] * features).sum(0) + self.intercept
        return prediction

    def _allowed(self, slopes: Floats) -> Floats:
        return slopes


class RankToReturn(Ridge):
    """A line from a score's rank to the return. It always rises, so that the user's order is kept."""

    def __init__(self) -> None:
        super().__init__(shrinkage=1e-6)

    def _allowed(self, slopes: Floats) -> Floats:
        return np.maximum(slopes, 1e-6)


def centred_ranks(scores: Floats) -> Floats:
    """Each score's mid-rank in its cross-section, between -0.5 and 0.5."""
    seen = known(scores)
    ordered = np.sort(scores[seen])
    ranks = (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / max(2 * len(ordered), 1)
    return np.where(seen, ranks - 0.5, np.nan)
