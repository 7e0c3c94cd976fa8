"""A bound on each book's loss in the next session: value at risk, and expected shortfall."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.conformal import BySymbol, Calibrator, Forecast
from conformal_nt.conformal.pools import Pools
from conformal_nt.forecast.history import History
from conformal_nt.sizing.book_scale import scale_of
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
        return self.rates if pools == len(self.rates) else np.resize(self.rates, pools), np.exp(self.corrections)

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        moved = self.corrections.take(slots) + self.steps.take(slots) * (missed - self.rates.take(slots)) * bounded
        self.corrections[slots] = np.minimum(np.maximum(moved, -LIMIT), LIMIT)


class LossBound(Stateful):
    """One more use of the calibrator: a book's score is the loss that followed, over the scale issued at the time.

    That is what replayed history alone cannot give, since a book that was fitted to it looks too safe there. Until a
    book has a year of its own scores, its bound is at least that which the scores of the equally weighted market
    would give. Those were issued from the past too, so they are an honest start.
    """

    saved = ("calibrator", "scales", "slots", "weights", "in_scales")

    def __init__(self, books: int, levels: Sequence[float]) -> None:
        self.books, self.levels = books, np.array(levels)
        self.rates = np.tile(1 - self.levels, books + 1)  # the last book is the market
        self.calibrator = Calibrator(
            1, grouping=BySymbol(), level=Breaches(self.rates), window=WINDOW, tail="upper", curve=False
        )
        self.scales = np.full(books + 1, np.nan)
        self.slots: Ints = np.zeros(0, np.int64)
        self.weights = np.zeros((books, 0))
        self.in_scales = np.full(
            (2, books, len(levels)), np.nan
        )  # the last value at risk and shortfall, per unit of scale

    def advance(self, day: int, history: History, slots: Ints, weights: Floats) -> LossBounds:
        """Call this at every close, once `history` has its returns. `weights` has a row per book."""
        losses = -np.append(self.weights @ history.latest(self.slots), history.market[history.end - 1])
        scores = losses / self.scales
        replayed = np.vstack((history.replayed(slots, weights), history.replayed_market()))
        scales = scale_of(replayed)
        self.slots, self.weights = slots, weights
        self.scales = np.where((scales > 0) & (history.session > LEAST_HISTORY), scales, np.nan)

        issued = self.calibrator.issue(Forecast(np.zeros(len(self.rates))))
        thresholds, shortfalls = self.in_scales = self._in_scales(issued.upper, issued.stretch)
        if self.calibrator.due:  # only now, so that the loss of one session first affects the bound of the next
            self.calibrator.resolve(scores.repeat(len(self.levels)))

        own_scales = np.where(weights.any(axis=1), self.scales[:-1], 0.0)[:, None]
        holds_nothing = own_scales == 0
        recent = replayed[:-1, -HISTORICAL_SESSIONS:]
        places = ((1 - self.levels) * recent.shape[1]).astype(np.int64)
        return LossBounds(
            day,
            np.where(holds_nothing, 0.0, np.maximum(thresholds * own_scales, 0.0)),
            np.where(holds_nothing, 0.0, np.maximum(shortfalls * own_scales, 0.0)),
            np.sqrt(np.square(recent) @ RISKMETRICS[-recent.shape[1] :]),
            -np.sort(recent).take(places, axis=1),
            losses[:-1],
        )

    def _in_scales(self, thresholds: Floats, stretch: float | Floats) -> Floats:
        """Each book's value at risk and shortfall at each level, in units of its scale."""
        pools, size = self.calibrator.pools, len(self.rates)
        assert isinstance(pools, Pools)
        both = np.array((thresholds, pools.tail_means(np.resize(1 - self.rates, len(pools)))[:size] * stretch))
        both = np.where(both < np.inf, both, np.nan).reshape(2, self.books + 1, len(self.levels))
        own, market = both[:, :-1], both[:, -1:]
        if (is_young := pools.counts[: size - len(self.levels)] < OWN_SCORES).any():
            own = np.where(is_young.reshape(self.books, -1), np.fmax(own, market), own)
        return own
