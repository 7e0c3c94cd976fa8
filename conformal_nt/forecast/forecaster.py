"""Today's forecast, from the user's own predictions or from a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.forecast.history import History
from conformal_nt.forecast.ridge import centred_ranks
from conformal_nt.forecast.walk_forward import WalkForward
from conformal_nt.state import Stateful


class UserRows(NamedTuple):
    """Today's rows of the user's own tables, by slot."""

    prediction: Floats | None = None
    quantiles: Floats | None = None
    fold: int | None = None
    features: Floats | None = None
    regime: float | None = None
    groups: Ints | None = None
    group_names: Sequence[str | None] = ()
    members: Bools | None = None
    """Of the universe, if one is given."""


class Predicted(NamedTuple):
    prediction: Floats
    q_lower: Floats | None
    q_upper: Floats | None
    fold: int
    score: Floats | None
    """What the predictions were mapped from, if the user gave scores."""


class Forecaster(Stateful):
    """Gives each session's forecasts.

    Args:
        point: Forecasts returns from features or, where the user gives scores, from their ranks. None passes the user's
            own predictions on.
        quantiles: Forecasts the two quantiles, where the calibrator needs them and the user gives none.
    """

    saved = ("point", "quantiles")

    def __init__(self, point: WalkForward | None, quantiles: WalkForward | None = None) -> None:
        self.point, self.quantiles = point, quantiles
        self.models = [model for model in (point, quantiles) if model]

    def issue(self, rows: UserRows, present: Bools, history: History | None) -> Predicted:
        features = rows.features
        if features is None and history and (rows.prediction is None or self.quantiles):
            features = history.features()

        score = None
        if rows.prediction is None:
            assert self.point
            assert features is not None
            prediction = self.point.issue(features, present)[0]
        else:
            prediction = np.where(present, rows.prediction, np.nan)
            if self.point:
                score = prediction if rows.members is None else np.where(rows.members, prediction, np.nan)
                prediction = self.point.issue(centred_ranks(score)[None], present)[0]

        quantiles = rows.quantiles
        if self.quantiles:
            inputs = np.array((prediction, np.abs(prediction))) if features is None else features
            quantiles = self.quantiles.issue(inputs, present)
        lower, upper = (None, None) if quantiles is None else quantiles
        return Predicted(prediction, lower, upper, self.models[0].fits if rows.fold is None else rows.fold, score)

    def resolve(self, actual: Floats) -> None:
        for model in self.models:
            model.resolve(actual)
