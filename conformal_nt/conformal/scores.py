"""Scores: how far an outcome lies outside a band, in the band's own unit."""

from typing import NamedTuple, Protocol

import numpy as np

from conformal_nt.arrays import Bools, Floats
from conformal_nt.conformal.sections import Forecast
from conformal_nt.conformal.volatility import ImpliedReturns, Volatility
from conformal_nt.errors import InputError
from conformal_nt.state import Stateful


class Band(NamedTuple):
    """An outcome `y` scores `max(low - y, y - high) / scale`."""

    low: Floats
    high: Floats
    scale: Floats
    ignored: Bools | None = None
    """Symbols whose labels must not teach the calibrator."""
    crossed: int = 0


class Score(Protocol):
    def band(self, forecast: Forecast) -> Band: ...

    def resolve(self, actual: Floats) -> None: ...


class AbsoluteScore(Stateful):
    """`|y - prediction|`."""

    def band(self, forecast: Forecast) -> Band:
        return Band(forecast.prediction, forecast.prediction, np.ones(len(forecast.prediction)))

    def resolve(self, actual: Floats) -> None:
        """Nothing to learn."""


class QuantileScore(AbsoluteScore):
    """`max(q_lower - y, y - q_upper)`. Crossed quantiles are swapped, and missing ones leave the interval unbounded.

    Romano, Patterson and Candès (2019), Conformalized Quantile Regression.
    """

    def band(self, forecast: Forecast) -> Band:
        if forecast.q_lower is None or forecast.q_upper is None:
            raise InputError("the quantile score needs q_lower and q_upper in every forecast")
        absent = 0.0 * forecast.prediction
        low = np.fmax(np.minimum(forecast.q_lower, forecast.q_upper), -np.inf) + absent
        high = np.fmin(np.maximum(forecast.q_lower, forecast.q_upper), np.inf) + absent
        crossed = int(np.count_nonzero(forecast.q_lower + absent > forecast.q_upper))
        return Band(low, high, np.ones(len(low)), crossed=crossed)


class ScaledScore(Stateful):
    """`|y - prediction|` over the error to expect: the volatility over the horizon and the forecast's distance from
    the symbol's own drift, added in quadrature. The second term is all of a cash-like fund's error."""

    saved = ("volatility", "implied", "has_returns")

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.volatility = Volatility()
        self.implied = ImpliedReturns(horizon)
        self.has_returns = True

    def band(self, forecast: Forecast) -> Band:
        prediction, volatility = forecast.prediction, self.volatility
        self.has_returns = forecast.returns is not None
        if forecast.returns is None:
            volatility.make_room(len(prediction))
        else:
            volatility.update(forecast.returns, forecast.returns)
        if not volatility.ready:
            return Band(prediction - np.inf, prediction + np.inf, np.ones(len(prediction)))
        scale = np.hypot(self.horizon**0.5 * volatility.daily, prediction - self.horizon * volatility.drift)
        return Band(prediction, prediction, scale, volatility.frozen)

    def resolve(self, actual: Floats) -> None:
        if not self.has_returns:
            self.volatility.update(self.implied.from_labels(actual), actual / self.horizon)
