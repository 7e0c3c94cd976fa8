"""Any scikit-learn regressor as a walk-forward learner."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from conformal_nt.arrays import Floats
from conformal_nt.errors import InputError, RunError, option
from conformal_nt.forecast.quantile import LinearQuantileRegressor
from conformal_nt.state import Stateful

SEED = 0
LINEAR_QUANTILE_ROWS = 20_000
ROWS_FOR_THREADS = 500_000


class Estimators(Stateful):
    """Fits each of `templates` to the last `window` sessions of rows.

    Only the rows are saved. After a load the models are fitted again, with the same seed, to the same rows.
    """

    saved = ("sessions", "fitted_on")

    def __init__(self, templates: list[Any], window: int, max_rows: int | None = None) -> None:
        self.templates = [_seeded(template) for template in templates]
        self.window, self.max_rows = window, max_rows
        self.outputs = len(templates)
        self.allows_missing = bool(get_tags(templates[0]).input_tags.allow_nan)
        self.sessions: list[Floats] = []
        self.fitted_on = 0
        self.models: list[Any] = []

    def add(self, features: Floats, labels: Floats) -> None:
        self.sessions.append(np.vstack((features, labels)))

    def fit(self) -> None:
        del self.sessions[: -self.window]
        self.fitted_on = len(self.sessions)
        self.models = []

    def predict(self, features: Floats) -> Floats:
        if not self.models:
            rows = np.concatenate(self.sessions[: self.fitted_on], axis=1).T
            if self.max_rows and len(rows) > self.max_rows:
                rows = rows[np.random.default_rng(SEED).choice(len(rows), self.max_rows, replace=False)]
            with self._threads_for(len(rows)):
                self.models = [clone(template).fit(rows[:, :-1], rows[:, -1]) for template in self.templates]
        forecasts = self._forecasts(features)
        if not np.isfinite(forecasts).all():
            raise RunError(f"the model {self.templates[0]!r} gave a forecast that is not finite")
        return forecasts

    def _forecasts(self, features: Floats) -> Floats:
        with self._threads_for(features.shape[1]):
            return np.array([np.ravel(model.predict(features.T)) for model in self.models], np.float64)

    def _threads_for(self, rows: int) -> AbstractContextManager[object]:
        """On few rows, OpenMP's threads only wait for each other: on a busy machine, for fifty times as long."""
        return _openmp().limit(limits=1) if rows < ROWS_FOR_THREADS else nullcontext()


class ScaledLines(Estimators):
    """For pipelines of a scaler and a linear model. Their `predict` spends far longer on its checks than on sums."""

    def _forecasts(self, features: Floats) -> Floats:
        steps = ([step for _, step in model.steps] for model in self.models)
        return np.array(
            [(features.T - scaler.mean_) / scaler.scale_ @ line.coef_ + line.intercept_ for scaler, line in steps]
        )


def regressor(choice: Any, window: int) -> Estimators:
    """`choice` is "gbm" or an estimator."""
    return Estimators([_boosting() if choice == "gbm" else choice], window)


def quantile_regressors(choice: Any, coverage: float, window: int) -> Estimators:
    """The pair of models for the lower and the upper quantile of a central interval.

    `choice` is "linear", "gbm" or an estimator.
    """
    tails = ((1 - coverage) / 2, 1 - (1 - coverage) / 2)
    if choice == "linear":
        lines = [make_pipeline(StandardScaler(), LinearQuantileRegressor(tail)) for tail in tails]
        return ScaledLines(lines, window, LINEAR_QUANTILE_ROWS)
    model = _boosting().set_params(loss="quantile") if choice == "gbm" else choice
    return Estimators([_at_quantile(model, tail) for tail in tails], window)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _boosting() -> Any:
    # Early stopping would validate on a random split, which overlapping labels make meaningless.
    return HistGradientBoostingRegressor(
        max_iter=60, learning_rate=0.05, max_depth=3, min_samples_leaf=200, early_stopping=False
    )


def _parameters(model: Any, name: str) -> dict[str, Any]:
    """The parameters called `name`, in the model itself or in a step of it."""
    return {key: value for key, value in model.get_params().items() if key.rpartition("__")[2] == name}


def _seeded(model: Any) -> Any:
    if not hasattr(model, "get_params"):
        raise InputError(f"{model!r} is not a scikit-learn estimator: derive it from sklearn.base.BaseEstimator")
    unseeded = [key for key, value in _parameters(model, "random_state").items() if value is None]
    return clone(model).set_params(**dict.fromkeys(unseeded, SEED))


def _at_quantile(model: Any, quantile: float) -> Any:
    losses = _parameters(model, "loss")
    keys = list(_parameters(model, "quantile")) or [key.removesuffix("loss") + "alpha" for key in losses]
    if not keys or any(loss != "quantile" for loss in losses.values()):
        raise InputError(f"{option('quantile_model')}: {model!r} needs a `quantile` parameter or loss='quantile'")
    return clone(model).set_params(**dict.fromkeys(keys, quantile))
