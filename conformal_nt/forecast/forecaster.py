"""Today's forecast, from whichever source the settings name."""

from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.conformal import Forecast
from conformal_nt.forecast.history import History
from conformal_nt.forecast.ridge import RankToReturn, Ridge, centred_ranks
from conformal_nt.forecast.walk_forward import Learner, WalkForward
from conformal_nt.pipeline.market import Moves
from conformal_nt.settings.run import Settings
from conformal_nt.state import Stateful


class Given(NamedTuple):
    """Today's rows of the user's own tables, by slot."""

    prediction: Floats | None = None
    quantiles: Floats | None = None
    fold: int | None = None
    features: Floats | None = None
    regime: float | None = None
    groups: Ints | None = None


class Forecaster(Stateful):
    saved = ("models",)

    def __init__(self, settings: Settings, fits_quantiles: bool) -> None:
        self.point = self._walk(self._point_learner(settings), settings)
        self.quantiles = self._walk(self._quantile_learner(settings) if fits_quantiles else None, settings)
        self.models = tuple(model for model in (self.point, self.quantiles) if model)

    def issue(self, given: Given, moves: Moves, history: History | None) -> Forecast:
        features = given.features
        if features is None and history and (given.prediction is None or self.quantiles):
            features = history.features()

        if given.prediction is None:
            assert self.point
            assert features is not None
            prediction = self.point.issue(features, moves.present)[0]
        else:
            prediction = np.where(moves.present, given.prediction, np.nan)
            if self.point:
                prediction = self.point.issue(centred_ranks(prediction)[None], moves.present)[0]

        quantiles = given.quantiles
        if self.quantiles:
            inputs = np.array((prediction, np.abs(prediction))) if features is None else features
            quantiles = self.quantiles.issue(inputs, moves.present)
        lower, upper = (None, None) if quantiles is None else quantiles
        fold = self.models[0].fits if given.fold is None else given.fold
        return Forecast(prediction, moves.returns, lower, upper, given.regime, given.groups, fold)

    def resolve(self, actual: Floats) -> None:
        for model in self.models:
            model.resolve(actual)

    @staticmethod
    def _walk(learner: Learner | None, settings: Settings) -> WalkForward | None:
        return WalkForward(learner, settings.min_train, settings.refit_every) if learner else None

    @staticmethod
    def _point_learner(settings: Settings) -> Learner | None:
        if settings.predictions is not None:
            return RankToReturn() if settings.prediction_kind == "score" else None
        if settings.model == "ridge":
            return Ridge()
        from conformal_nt.forecast.estimators import regressor  # scikit-learn takes most of a second to import

        return regressor(settings.model, settings.train_window)

    @staticmethod
    def _quantile_learner(settings: Settings) -> Learner:
        from conformal_nt.forecast.estimators import quantile_regressors

        return quantile_regressors(settings.quantile_model, settings.coverage, settings.train_window)
