"""A cross-section in, a decision out."""

from collections import Counter, deque
from typing import NamedTuple, Protocol

import numpy as np

from conformal_nt.arrays import Floats, known
from conformal_nt.conformal import Calibrator, Forecast, Intervals
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.forecast.forecaster import Forecaster, UserRows
from conformal_nt.forecast.history import History
from conformal_nt.forecast.labels import Labels
from conformal_nt.pipeline.bars import Bars
from conformal_nt.pipeline.market import Market
from conformal_nt.pipeline.schedule import Schedule
from conformal_nt.pipeline.session import Events, Session
from conformal_nt.sizing.basket import CrossSection
from conformal_nt.sizing.portfolios import Portfolios, Targets
from conformal_nt.state import Stateful


class UserData(Protocol):
    """The user's tables. The pipeline asks for a row only once it may know it. `symbols` names each slot."""

    def today(self, day: int, symbols: list[str]) -> UserRows: ...

    def outcomes(self, day: int, symbols: list[str], from_bars: Floats | None) -> Floats:
        """The labels of `day`: the user's own where there are any."""


class Step(NamedTuple):
    """What happened at one session. Cross-sections go by the market's slots."""

    day: int
    events: Events
    forecast: Forecast
    intervals: Intervals
    targets: Targets | None
    rebalance: bool
    resolved: tuple[int, Floats] | None
    """An earlier day and its labels."""


class Pipeline(Stateful):
    """One session's path from bars to target weights, the same in a backtest, on paper and in a study.

    `history` is None without bars. With `every_session` a basket is sized at each session, and not only at
    rebalances, so that start dates can be compared.
    """

    saved = ("market", "history", "labels", "forecaster", "calibrator", "schedule", "portfolios", "days", "counts")

    def __init__(
        self,
        *,
        user_data: UserData,
        market: Market,
        history: History | None,
        forecaster: Forecaster,
        calibrator: Calibrator,
        schedule: Schedule,
        portfolios: Portfolios,
        every_session: bool = False,
    ) -> None:
        self.user_data, self.market, self.history, self.forecaster = user_data, market, history, forecaster
        self.calibrator, self.schedule, self.portfolios = calibrator, schedule, portfolios
        self.horizon = calibrator.horizon
        self.labels = Labels(self.horizon)
        self.every_session = every_session or portfolios.learns
        self.days: deque[int] = deque()  # whose labels have not resolved
        self.counts: Counter[str] = Counter()

    def step(self, bars: Bars) -> Step | None:
        """Take in one date's bars. A date that is not a session gives None."""
        if self.days and bars.day <= self.days[-1]:
            raise RunError(f"sessions must come in order, but {date_of(bars.day)} follows {date_of(self.days[-1])}")
        session = self.market.advance(bars)
        if session is None:
            self.counts["stray_dates"] += 1
            return None
        forecast = self._forecast(session)
        intervals = self.calibrator.issue(forecast)
        rebalance, targets = self._decide(session, forecast, intervals)
        self._count(session, intervals)
        # Only now, after today's decision, do the labels that end today reach anything.
        resolved = self._resolve(session)
        return Step(session.day, session.events, forecast, intervals, targets, rebalance, resolved)

    def _forecast(self, session: Session) -> Forecast:
        if self.history and session.returns is not None:
            self.history.add(session.returns)
        rows = self.user_data.today(session.day, self.market.listings.symbols)
        prediction, q_lower, q_upper, fold = self.forecaster.issue(rows, session.present, self.history)
        return Forecast(
            prediction, session.returns, q_lower, q_upper, rows.regime, rows.groups, fold,
            session.true_range, session.floored,
        )  # fmt: skip

    def _decide(self, session: Session, forecast: Forecast, intervals: Intervals) -> tuple[bool, Targets | None]:
        listings, schedule = self.market.listings, self.schedule
        predicted = bool(known(forecast.prediction).any())
        bounded = schedule.calibrated or bool(np.isfinite(intervals.width).any())
        quorate = schedule.has_quorum(int(np.count_nonzero(session.trading)), listings.live)
        rebalance = schedule.advance(session.day, predicted, bounded, quorate)
        if not (rebalance or self.every_session):
            return False, None
        section = CrossSection(
            session.day, listings.symbols, listings.alphabetical, listings.live, session.trading,
            forecast, intervals, self.history,
        )  # fmt: skip
        failures = self.portfolios.failures if rebalance else 0
        targets = self.portfolios.targets(section)
        if rebalance and self.portfolios.sizers:
            self.counts["solver_failures_weighted_equally"] += self.portfolios.failures - failures
            self.counts["sizer_inputs_set_to_median"] += section.unmeasured(targets.slots)
            self.counts["rebalances_in_cash"] += not len(targets.slots)
        return rebalance, targets if predicted and quorate and bounded else None

    def _count(self, session: Session, intervals: Intervals) -> None:
        if intervals.crossed:
            self.counts["crossed_bounds_repaired"] += intervals.crossed
        if session.events.delisted:
            self.counts["delistings"] += len(session.events.delisted)
        if session.events.resumed:
            self.counts["delistings_that_were_halts"] += len(session.events.resumed)
        if self.schedule.owed and self.portfolios.sizers and not self.schedule.sparse:
            self.counts["sessions_a_rebalance_waited"] += 1

    def _resolve(self, session: Session) -> tuple[int, Floats] | None:
        self.days.append(session.day)
        labels = None if session.returns is None else self.labels.advance(session.returns, session.present)
        if len(self.days) <= self.horizon:
            return None
        day = self.days.popleft()
        actual = self.user_data.outcomes(day, self.market.listings.symbols, labels)
        self.calibrator.resolve(actual)
        self.forecaster.resolve(actual)
        self.portfolios.resolve(actual)
        return day, actual
