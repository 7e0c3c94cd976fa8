"""A bound on each book's loss in the next session: value at risk, and expected shortfall."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, clipped
from conformal_nt.bounds.book_scale import scale_of
from conformal_nt.conformal import Forecast
from conformal_nt.conformal.series import SeriesCalibrator
from conformal_nt.forecast.history import History
from conformal_nt.state import Stateful, record

# docs/risk.md gives the reason for each constant.
WINDOW, OWN_SCORES = 1260, 252
STEP, LIMIT = 0.005, 0.5
LEAST_HISTORY, HISTORICAL_SESSIONS = 21, 250
RISKMETRICS = 0.06 * 0.94 ** np.arange(HISTORICAL_SESSIONS)[::-1]


@record("loss bounds")
class LossBounds(NamedTuple):
    """For the session after `day`, as shares of equity. Tables have a row per book and a column per level.

    A bound is NaN while there are too few scores, and 0 for a book that holds nothing.
    """

    day: int
    var: Floats
    es: Floats
    riskmetrics_volatility: Floats
    historical_var: Floats
    last_loss: Floats
    """Each book's loss in the session that has just ended, on the weights of the close before."""


class Breaches(Stateful):
    """Feedback on the log of each bound, where every slot has its own pool and its own rate of breaches."""

    saved = ("corrections",)

    def __init__(self, rates: Floats) -> None:
        self.rates, self.steps = rates, STEP / np.sqrt(rates * (1 - rates))
        self.corrections = np.zeros(len(rates))

    def issue(self, forecast: Forecast, pools: int, target: float) -> tuple[Floats, Floats]:
        return self.rates, np.exp(self.corrections)

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        excess = np.zeros(len(self.rates))
        excess[slots] = (missed - self.rates.take(slots)) * bounded
        self.corrections = clipped(self.corrections + self.steps * excess, -LIMIT, LIMIT)


class LossBound(Stateful):
    """One more use of the calibrator: a book's score is the loss that followed, over the scale issued at the time.

    That is what replayed history alone cannot give, since a book that was fitted to it looks too safe there. Until a
    book has a year of its own scores, its bound is at least that which the scores of the equally weighted market
    would give. Those were issued from the past too, so they are an honest start.
    """

    saved = ("calibrator", "scales", "slots", "weights", "in_scales")

    def __init__(self, books: int, levels: Sequence[float]) -> None:
        self.books, self.levels = books, np.array(levels)
        rates = np.tile(1 - self.levels, books + 1)  # the last book is the market
        self.calibrator = SeriesCalibrator(len(rates), Breaches(rates), WINDOW)
        self.scales = np.full(books + 1, np.nan)
        self.slots: Ints = np.zeros(0, np.int64)
        self.weights = np.zeros((books, 0))
        self.in_scales = np.full((2, books, len(levels)), np.nan)  # the last bound and shortfall, per unit of scale
        self._coverages, self._forecast = 1 - rates, Forecast(np.zeros(len(rates)))

    def advance(self, day: int, history: History, slots: Ints, weights: Floats) -> LossBounds:
        """Call this at every close, once `history` has its returns. `weights` has a row per book."""
        replayed = np.concatenate((history.replayed(slots, weights), history.replayed_market()[None]))
        losses = -replayed[:, -1]
        losses[:-1] = -self.weights.dot(history.latest(self.slots))
        scores, scales = losses / self.scales, scale_of(replayed)
        scales[(scales <= 0) | (history.session <= LEAST_HISTORY)] = np.nan
        self.slots, self.weights, self.scales = slots, weights, scales

        issued = self.calibrator.issue(self._forecast)
        self.in_scales = self._in_scales(issued.upper, issued.stretch)
        if self.calibrator.due:  # only now, so that the loss of one session first affects the bound of the next
            self.calibrator.resolve(scores.repeat(len(self.levels)))

        bounds = np.maximum(self.in_scales * scales[:-1, None], 0.0)
        if math.isnan(np.add.reduce(scales)):
            bounds[:, ~weights.any(axis=1)] = 0.0
        recent = replayed[:-1, -HISTORICAL_SESSIONS:]
        volatility = np.sqrt(np.square(recent).dot(RISKMETRICS[-recent.shape[1] :]))
        recent.sort()
        historical = -recent.take([int((1 - level) * recent.shape[1]) for level in self.levels.tolist()], axis=1)
        return LossBounds(day, bounds[0], bounds[1], volatility, historical, losses[:-1])

    def _in_scales(self, thresholds: Floats, stretch: float | Floats) -> Floats:
        """Each book's value at risk and shortfall at each level, in units of its scale."""
        pools = self.calibrator.series_pools
        both = np.array((thresholds, pools.tail_means(self._coverages) * stretch)).reshape(2, self.books + 1, -1)
        both[both == np.inf] = np.nan
        for book, scores in enumerate(pools.ordered[: -len(self.levels) : len(self.levels)]):
            if len(scores) < OWN_SCORES:
                # Its few scores have hardly any tail, so its shortfall is at least as far beyond as the market's.
                (var, es), (market_var, market_es) = np.fmax(both[:, book], both[:, -1]), both[:, -1]
                both[:, book] = var, np.fmax(es, var + (market_es - market_var))
        return both[:, :-1]
