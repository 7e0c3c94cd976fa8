"""A cross-section in, a decision out."""

from collections import Counter, deque
from typing import NamedTuple, Protocol

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.conformal import PRESETS, Calibrator, Forecast, Intervals, QuantileScore, preset
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, RunError
from conformal_nt.forecast.forecaster import Forecaster, Given
from conformal_nt.forecast.history import History
from conformal_nt.forecast.labels import Labels
from conformal_nt.pipeline.market import Closes, Market
from conformal_nt.pipeline.schedule import Schedule
from conformal_nt.plugins import load_plugin, plugin_name
from conformal_nt.settings.run import Settings
from conformal_nt.sizing.basket import Basket, select
from conformal_nt.sizing.constraints import constrained
from conformal_nt.sizing.sizers import LearningSizer, make_sizer
from conformal_nt.state import Stateful


class UserData(Protocol):
    """The user's tables. The pipeline asks for a row only once it may know it."""

    has_quantiles: bool

    def today(self, day: int, slot: dict[str, int]) -> Given: ...

    def outcomes(self, day: int, slot: dict[str, int]) -> Floats | None:
        """The labels of `day`, or None where they come from the bars."""


class Step(NamedTuple):
    """What happened at one session. Cross-sections go by the market's slots."""

    day: int
    forecast: Forecast
    intervals: Intervals
    basket: Ints | None
    weights: list[Floats]
    """For each sizer, the weights of the basket."""
    rebalance: bool
    delisted: Ints
    resolved: tuple[int, Floats] | None
    """An earlier day and its labels."""


class Pipeline(Stateful):
    """With `every_session` a basket is sized at each session and not only at rebalances, to compare start dates."""

    saved = ("market", "history", "labels", "forecaster", "calibrator", "schedule", "remembering", "days", "counts")

    def __init__(
        self,
        settings: Settings,
        user_data: UserData,
        *,
        has_bars: bool = True,
        futures: bool = False,
        every_session: bool = False,
    ) -> None:
        self.settings, self.user_data = settings, user_data
        self.market = Market(futures)
        self.history = History() if has_bars else None
        self.labels = Labels(settings.horizon)
        self.calibrator = make_calibrator(settings)
        wants_quantiles = isinstance(self.calibrator.score, QuantileScore)
        self.forecaster = Forecaster(settings, fits_quantiles=wants_quantiles and not user_data.has_quantiles)
        self.schedule = Schedule(settings)
        self.sizers = {plugin_name(choice): make_sizer(choice, settings) for choice in settings.sizers}
        self.learning = [sizer for sizer in self.sizers.values() if isinstance(sizer, LearningSizer)]
        self.remembering = tuple(sizer for sizer in self.sizers.values() if hasattr(sizer, "get_state"))
        self.every_session = every_session or bool(self.learning)
        self.days: deque[int] = deque()
        self.counts: Counter[str] = Counter()

    def step(self, closes: Closes) -> Step | None:
        """Take in one date's bars. A stray date is not a session, and gives None."""
        market, day = self.market, closes.day
        if self.days and day <= self.days[-1]:
            raise RunError(f"sessions must come in order, but {date_of(day)} follows {date_of(self.days[-1])}")
        if closes.close is not None and market.is_stray(len(closes.symbols)):
            self.counts["stray_dates"] += 1
            return None
        moves = market.advance(closes)
        if self.history and moves.returns is not None:
            self.history.add(moves.returns)
        forecast = self.forecaster.issue(self.user_data.today(day, market.slot), moves, self.history)
        intervals = self.calibrator.issue(forecast)
        if intervals.crossed:
            self.counts["crossed_bounds_repaired"] += intervals.crossed
        if len(moves.delisted):
            self.counts["delistings"] += len(moves.delisted)

        predicted = bool(np.count_nonzero(forecast.prediction == forecast.prediction))
        bounded = self.schedule.calibrated or bool(np.isfinite(intervals.width).any())
        quorate = len(closes.symbols) >= self.settings.quorum * market.live - 1e-9
        rebalance = self.schedule.advance(day, predicted, bounded, quorate)
        if self.schedule.owed and self.sizers and not self.schedule.sparse:
            self.counts["sessions_a_rebalance_waited"] += 1
        sizes = rebalance or self.every_session
        basket, weights = self._size(day, forecast, intervals, rebalance) if sizes else (None, [])
        tradable = predicted and quorate and bounded

        # Only now, after today's decision, do the labels that end today reach anything.
        self.days.append(day)
        labels = None if moves.returns is None else self.labels.advance(moves.returns, moves.present, moves.delisted)
        resolved = self._resolve(labels) if len(self.days) > self.settings.horizon else None
        return Step(
            day, forecast, intervals, basket if tradable else None, weights, rebalance, moves.delisted, resolved
        )

    def _size(self, day: int, forecast: Forecast, intervals: Intervals, rebalance: bool) -> tuple[Ints, list[Floats]]:
        settings, market = self.settings, self.market
        slots = select(forecast.prediction, intervals.width, market.alphabetical, settings.top_k)
        cap = settings.max_weight or 3 / min(settings.top_k, market.live)
        basket = Basket(slots, market.symbols, forecast, intervals, self.history, cap)
        sized, chosen = [], len(slots)
        for name, sizer in self.sizers.items():
            asked = chosen or sizer in self.learning
            weights = np.array(sizer.weights(basket), np.float64) if asked else np.zeros(0)
            try:
                sized.append(constrained(weights.reshape(chosen), cap, settings.max_leverage))
            except ValueError:
                raise RunError(
                    f"the sizer {name} must give {chosen} finite weights, none negative, "
                    f"but on {date_of(day)} it gave {weights}"
                ) from None
        if rebalance and self.sizers:
            self.counts["sizer_inputs_set_to_median"] += basket.substituted
            self.counts["rebalances_in_cash"] += not chosen
        return slots, sized

    def _resolve(self, labels: Floats | None) -> tuple[int, Floats]:
        day = self.days.popleft()
        given = self.user_data.outcomes(day, self.market.slot)
        actual = labels if given is None else given
        assert actual is not None
        self.calibrator.resolve(actual)
        self.forecaster.resolve(actual)
        for sizer in self.learning:
            sizer.resolve(actual)
        return day, actual


def make_calibrator(settings: Settings) -> Calibrator:
    if isinstance(settings.calibrator, str) and settings.calibrator in PRESETS:
        return preset(
            settings.calibrator,
            settings.horizon,
            settings.coverage,
            refresh=settings.refresh,
            gamma=settings.gamma,
            score=settings.score,
            pools=settings.pools,
            level=settings.level,
            window=settings.pool_window,
        )
    own: Calibrator = load_plugin(settings.calibrator, "--calibrator", ("issue",), PRESETS)
    if (own.horizon, own.coverage) != (settings.horizon, settings.coverage):
        raise InputError(
            f"--calibrator has horizon {own.horizon} and coverage {own.coverage}, "
            f"but the run has {settings.horizon} and {settings.coverage}"
        )
    return own
