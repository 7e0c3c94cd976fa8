"""Scores: how far an outcome lies outside a band, in the band's own unit."""

from typing import NamedTuple, Protocol

import numpy as np

from conformal_nt.arrays import Bools, Floats, known
from conformal_nt.conformal.centre import Skill
from conformal_nt.conformal.implied import ImpliedReturns
from conformal_nt.conformal.sections import Forecast
from conformal_nt.conformal.volatility import Volatility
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
    floor: float = -np.inf
    """The least possible outcome. No bound that exists falls below it."""
    rehearsal: bool = False
    """Whether the band is only for learning from: the session has no forecasts, and gets no intervals."""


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
    """The distance from a learnt centre, over the error to expect of that symbol at that session.

    The centre is the symbol's drift, plus as much of the forecast's distance from it as has come true so far. The
    error to expect is the volatility over the horizon and that part of the distance, added in quadrature: the second
    is all of a cash-like fund's error. Until the first forecast, labels are scored around the drift alone, so that
    the first intervals are already bounded.

    Args:
        horizon: The sessions that a label spans.

    >>> score = ScaledScore(horizon=4)
    >>> for sign in [1, -1] * 50:
    ...     band = score.band(Forecast(np.zeros(2), returns=sign * np.array([0.01, 0.03])))
    >>> band.scale.round(2)
    array([0.02, 0.06])
    """

    saved = ("volatility", "implied", "skill", "has_returns", "has_forecasts")
    saved_as = "scaled score"

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self.volatility = Volatility(horizon)
        self.implied = ImpliedReturns(horizon)
        self.skill = Skill(horizon)
        self.has_returns = True
        self.has_forecasts = False

    def band(self, forecast: Forecast) -> Band:
        prediction, volatility, skill = forecast.prediction, self.volatility, self.skill
        self.has_returns = forecast.returns is not None
        self.has_forecasts = self.has_forecasts or bool(known(prediction).any())
        volatility.make_room(len(prediction))
        if forecast.returns is not None:
            volatility.update(forecast.returns, forecast.true_range)
        floor = -1.0 if forecast.floored else -np.inf
        if not volatility.ready:
            skill.skip()
            return Band(prediction - np.inf, prediction + np.inf, np.ones(len(prediction)), floor=floor)

        drift, scale, frozen = self.horizon * volatility.drift, self.horizon**0.5 * volatility.daily, volatility.frozen
        if not self.has_forecasts:
            skill.skip()
            return Band(drift, drift, scale, frozen, floor=floor, rehearsal=True)
        offset = prediction - drift
        skill.issue(offset, drift, scale, frozen)
        believed = skill.share * offset
        centre = drift + believed
        return Band(centre, centre, skill.unexplained**0.5 * np.hypot(scale, believed), frozen, floor=floor)

    def resolve(self, actual: Floats) -> None:
        self.skill.resolve(actual)
        if not self.has_returns:
            self.volatility.update(self.implied.from_labels(actual), mean_returns=actual / self.horizon)
