"""Rules that scale a whole book up or down, once its symbols have their weights."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.bounds.book_scale import book_scale
from conformal_nt.conformal import Aci, Calibrator, Forecast, QuantileScore
from conformal_nt.errors import InputError, option
from conformal_nt.sizing.cross_section import CrossSection
from conformal_nt.state import Stateful, record

USUAL_RATIO, PRIOR_SESSIONS, RATIO_SPAN, MOST_RATIO = 1.35, 63, 756, 10.0


@record("scaled book")
class ScaledBook(NamedTuple):
    slots: Ints
    weights: Floats
    scale: float


def risk_of(section: CrossSection, slots: Ints, weights: Floats, *, by_width: bool = False) -> float:
    """The book's scale; or the weighted width of its intervals, where there are no returns to give one."""
    scale = 0.0 if by_width or section.history is None else book_scale(section.history, slots, weights)
    return scale or float(np.nansum(np.abs(weights) * section.intervals.width.take(slots)))


class RiskBudget(Stateful):
    """Scales a book so that a loss beyond `budget` over the horizon happens at most at `breach_rate`.

    The book is one more series for a calibrator: its score is its loss over its scale, on one side. With `by_width`
    the scale is the weighted width of its intervals, which needs no bars and knows nothing of correlation.
    """

    saved = ("calibrator", "pending", "by_width")
    saved_as = "risk budget"

    def __init__(self, horizon: int, budget: float, breach_rate: float, max_leverage: float) -> None:
        self.budget, self.max_leverage = budget, max_leverage
        level = Aci(gamma=0.2 * breach_rate / horizon)
        self.calibrator = Calibrator(horizon, 1 - breach_rate, score=QuantileScore(), level=level, curve=False)
        self.pending: deque[ScaledBook] = deque()
        self.by_width = False

    def factor(self, section: CrossSection, slots: Ints, weights: Floats) -> float:
        """Ask once a session, even of an empty book."""
        self.by_width = self.by_width or section.history is None
        scale = risk_of(section, slots, weights, by_width=self.by_width)
        self.pending.append(ScaledBook(slots, weights, scale))
        centre = np.array([0.0 if scale else np.nan])
        worst = self.calibrator.issue(Forecast(centre, q_lower=centre, q_upper=centre + np.inf)).lower[0]
        bound = -scale * float(worst)
        return self.budget / bound if bound > self.budget / self.max_leverage else self.max_leverage

    def resolve(self, actual: Floats) -> None:
        slots, weights, scale = self.pending.popleft()
        self.calibrator.resolve(np.array([weights @ actual.take(slots) / scale if scale else np.nan]))


class VolatilityTarget(Stateful):
    """Scales a book to a forecast yearly volatility of `target`, as far as `most_gross` allows.

    The forecast is the book's scale, times the ratio to it that the daily returns have had after earlier decisions.
    That ratio allows for fat tails, for volatility that changes while the book is held, and for a book that was
    fitted to the past.
    """

    saved = ("held", "squared_ratio", "observed", "first_day")

    def __init__(self, target: float, most_gross: float, sessions_per_year: float | None) -> None:
        self.target, self.most_gross, self.sessions_per_year = target, most_gross, sessions_per_year
        self.held: ScaledBook | None = None
        self.squared_ratio = USUAL_RATIO**2
        self.observed = PRIOR_SESSIONS
        self.first_day: int | None = None

    def observe(self, day: int, returns: Floats) -> None:
        """Take in a session's returns, before its decision."""
        self.first_day = day if self.first_day is None else self.first_day
        if self.held and self.held.scale:
            ratio = float(np.nansum(self.held.weights * returns.take(self.held.slots))) / self.held.scale
            self.observed = min(self.observed + 1, RATIO_SPAN)
            self.squared_ratio += (min(ratio**2, MOST_RATIO**2) - self.squared_ratio) / self.observed

    def factor(self, section: CrossSection, slots: Ints, weights: Floats, *, is_held: bool) -> float:
        if section.history is None or self.first_day is None:
            raise InputError(f"{option('target_vol')} needs past returns: pass {option('bars')}")
        scale = book_scale(section.history, slots, weights)
        if is_held:
            self.held = ScaledBook(slots, weights, scale)
        if not scale:
            return 0.0
        days = max(section.day - self.first_day, 1)
        per_year = self.sessions_per_year or 365.25 * max(section.history.session - 1, 1) / days
        volatility = scale * math.sqrt(self.squared_ratio * per_year)
        return min(self.target / volatility, self.most_gross / float(np.abs(weights).sum()))
