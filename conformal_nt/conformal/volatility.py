"""Each symbol's usual daily move over the coming horizon, and its drift. docs/intervals.md explains the constants."""

import math

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, clipped, grown, known
from conformal_nt.state import Stateful

# The exponential averages that are kept of each symbol, and their spans in bars.
SPANS = {
    "size_week": 5,
    "size_year": 252,
    "size_years": 1260,
    "range_days": 3,
    "range_month": 21,
    "range_year": 252,
    "return_week": 5,
    "return_quarter": 63,
    "return_years": 1260,
}
_SPAN_COLUMN = np.array(list(SPANS.values()), np.float64)[:, None]

CAP = 8.0  # usual moves
WORST_RETURN = -0.9  # keeps the logarithm finite
RANGE_PER_MOVE = 2.0  # of a random walk, on average
DEVIATION_PER_MOVE = 1.25  # a normal variable's standard deviation over its mean size
RATIO_FLOOR = 0.1
TREND_CAP, USUAL_TREND = 3.0, 0.7
DRIFT_DOUBT = 60.0  # the squared t-statistic at which half of a drift is believed
YOUNG = 21
FROZEN_RATIO = 0.01
LEAST = 1e-10


def signal_weights(horizon: int) -> Floats:
    """What each signal adds to the log of the scale: a row for the symbol's own value, and one for the panel's mean.

    The further the horizon, the less the last days say and the more the last years do.
    """
    reach = math.log(horizon)
    weights = {
        "days_over_year": (0.1, 0.48 - 0.027 * reach),
        "month_over_year": (0.62 - 0.067 * reach, -0.15),
        "years_over_year": (0.2, 0.12 + 0.07 * reach),
        "year_over_panel": (-0.1, 0.1),
        "quarter_trend": (0.08, 0.0),
        "week_return": (0.009 * reach - 0.05, 0.0),
    }
    return np.array(list(weights.values())).T.copy()


class Volatility(Stateful):
    """A symbol's mean absolute log return over a year, times a factor for how it and the panel have moved of late.

    After `update`, `daily` is each symbol's usual move, `drift` its mean daily return as far as that stands clear of
    noise, and `frozen` marks the quotes that have stopped moving. A new or frozen symbol starts from the panel's
    typical move.

    >>> volatility = Volatility(horizon=5)
    >>> for sign in [1, -1] * 50:
    ...     volatility.update(sign * np.array([0.01, 0.03, np.nan]))
    >>> volatility.daily.round(2)
    array([0.01, 0.03, 0.02])
    """

    saved = ("averages", "age", "trust", "own", "usual", "drift", "still", "typical", "typical_size")

    def __init__(self, horizon: int) -> None:
        self.weights = signal_weights(horizon)
        # What the signals come to in an ordinary market, where the factor should be 1.
        ordinary = [math.log(1 + RATIO_FLOOR)] * 4 + [USUAL_TREND, 0.0]
        self.neutral = float(self.weights.sum(0) @ ordinary)
        self.averages = np.zeros((len(SPANS), 0))
        self.age = np.zeros(0)
        self.trust = np.zeros(0)  # from 0 for a new symbol to 1 once its own history is used alone
        self.own = np.zeros(0)
        self.usual = np.zeros(0)  # the size of move against which the next return is capped
        self.drift = np.zeros(0)
        self.still = np.zeros(0, np.bool_)
        self.typical = 0.0  # the panel's mean of `own`
        self.typical_size = 0.0  # and of `size_year`

    @property
    def ready(self) -> bool:
        return self.typical > 0

    @property
    def daily(self) -> Floats:
        return self.typical + self.trust * (self.own - self.typical)

    @property
    def frozen(self) -> Bools | None:
        # If nothing has ever moved, frozen quotes are all there is to learn from.
        return self.still if self.typical > LEAST and np.count_nonzero(self.still) else None

    def make_room(self, size: int) -> None:
        if size > len(self.age):
            self.averages, self.still = grown(self.averages, size, 0.0), grown(self.still, size, False)
            self.age, self.trust, self.own, self.usual, self.drift = (
                grown(part, size, 0.0) for part in (self.age, self.trust, self.own, self.usual, self.drift)
            )

    def update(self, returns: Floats, true_range: Floats | None = None, mean_returns: Floats | None = None) -> None:
        """Take in a session. Returns that were recovered from labels have lost their mean: `mean_returns` has it."""
        self.make_room(len(returns))
        seen = known(returns)
        count = np.count_nonzero(seen)
        if count:
            # Only symbols with a bar cost anything, and a full panel is not copied.
            slots = slice(None) if count == len(self.age) else seen.nonzero()[0]
            today = self._observations(slots, returns, true_range, mean_returns)
            age, averages = self.age[slots] + 1.0, self.averages[:, slots]
            averages += (today - averages) / np.minimum(_SPAN_COLUMN, age)  # a plain mean while the symbol is young
            self.averages[:, slots] = averages
            self._forecast(slots, averages, age)

    def _observations(
        self, slots: slice | Ints, returns: Floats, true_range: Floats | None, mean_returns: Floats | None
    ) -> Floats:
        """Today's value of everything in `SPANS`, capped so that no one bar can steer an average."""
        floored = np.maximum(returns[slots], WORST_RETURN)
        move: Floats = np.log1p(floored)
        typical = self.typical_size or _median_size(move)
        cap = CAP * (typical + self.trust[slots] * (self.usual[slots] - typical))
        move = clipped(move, -cap, cap)
        if mean_returns is None:
            mean, surprise = move, np.abs(move - self.drift[slots])
        else:
            mean, surprise = clipped(mean_returns[slots], -cap, cap), np.abs(move)
        span = RANGE_PER_MOVE * surprise
        if true_range is not None:
            given = true_range[slots]
            np.copyto(span, np.minimum(given, RANGE_PER_MOVE * cap), where=given >= 0.0)
        return np.array((np.abs(move), surprise, surprise, span, span, span, move, mean, mean))

    def _forecast(self, slots: slice | Ints, averages: Floats, age: Floats) -> None:
        (
            size_week, size_year, size_years, range_days, range_month, range_year,
            return_week, return_quarter, return_years,
        ) = averages  # fmt: skip
        size_year, range_year = size_year + LEAST, range_year + LEAST
        still = size_week <= FROZEN_RATIO * size_year + LEAST
        moving = np.logical_not(still).astype(np.float64)
        count = len(still) - int(np.count_nonzero(still))
        if count:
            self.typical_size = float(size_year.dot(moving)) / count

        ratios = (
            range_days / range_year,
            range_month / range_year,
            size_years / size_year,
            size_year / (self.typical_size or LEAST),
        )
        trends = (np.abs(return_quarter) * SPANS["return_quarter"] ** 0.5, return_week * SPANS["return_week"] ** 0.5)
        in_usual_moves = clipped(np.array(trends) / size_year, -TREND_CAP, TREND_CAP)
        log_ratios: Floats = np.log(np.array(ratios) + RATIO_FLOOR)
        signals = np.concatenate((log_ratios, in_usual_moves))  # as in `signal_weights`
        effects = self.weights.dot(signals)
        of_panel = float(effects[1].dot(moving)) / count if count else 0.0
        own = size_year * np.exp(effects[0] + (of_panel - self.neutral))
        self.typical = float(own.dot(moving)) / count if count else self.typical or LEAST

        age *= moving  # a frozen quote starts again, as a new symbol would
        trust = np.minimum(age / YOUNG, 1.0)
        evidence = np.square(return_years / size_year) * np.minimum(age, SPANS["return_years"])
        self.drift[slots] = trust * return_years * evidence / (evidence + DRIFT_DOUBT * DEVIATION_PER_MOVE**2)
        self.age[slots], self.trust[slots], self.own[slots], self.still[slots] = age, trust, own, still
        self.usual[slots] = np.maximum(size_year, size_week)


def _median_size(moves: Floats) -> float:
    """What stands in for a usual move before there is any history."""
    sizes = np.abs(moves[moves != 0])
    return float(np.median(sizes)) if len(sizes) else 0.0
