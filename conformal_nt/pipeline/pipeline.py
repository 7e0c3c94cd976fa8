"""A cross-section in, a decision out."""

from collections import Counter, deque
from typing import NamedTuple, Protocol

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.conformal import Calibrator, Forecast, Intervals
from conformal_nt.conformal.score_limits import Tally
from conformal_nt.days import date_of
from conformal_nt.errors import RunError
from conformal_nt.forecast.forecaster import Forecaster, UserRows
from conformal_nt.forecast.history import History
from conformal_nt.forecast.labels import Labels
from conformal_nt.market.bars import Bars
from conformal_nt.market.market import Market
from conformal_nt.market.session import Session
from conformal_nt.pipeline.schedule import Schedule, has_quorum
from conformal_nt.pipeline.universe import Liquidity, Universe
from conformal_nt.sizing.cross_section import CrossSection
from conformal_nt.sizing.portfolios import TRADED, Portfolios, Targets
from conformal_nt.state import Stateful


class UserData(Protocol):
    """The user's tables. The pipeline asks for a row only once it may know it. `symbols` names each slot."""

    def today(self, day: int, symbols: list[str]) -> UserRows: ...

    def outcomes(self, day: int, symbols: list[str], from_bars: Floats | None) -> Floats:
        """The labels of `day`: the user's own where there are any."""


class Resolution(NamedTuple):
    """The labels of an earlier day, and their part in the calibration curve."""

    day: int
    actual: Floats
    tally: Tally | None


class Step(NamedTuple):
    """What happened at one session. Cross-sections go by the market's slots."""

    session: Session
    market_return: float
    by_name: Ints
    """All the slots, in the order of their symbols."""
    members: Bools | None
    """None if every symbol is."""
    forecast: Forecast
    intervals: Intervals
    one_sided: bool
    targets: dict[int, Targets]
    """By track."""
    liquidity: Liquidity | None
    resolved: Resolution | None


class Pipeline(Stateful):
    """One session's path from bars to target weights, the same in a backtest, on paper and in a study.

    `history` is None without bars.
    """

    saved = ("market", "history", "labels", "forecaster", "calibrator", "schedule", "portfolios", "days", "counts")

    def __init__(
        self,
        *,
        user_data: UserData,
        market: Market,
        universe: Universe,
        history: History | None,
        forecaster: Forecaster,
        calibrator: Calibrator,
        schedule: Schedule,
        portfolios: Portfolios,
    ) -> None:
        self.user_data, self.market, self.universe, self.history = user_data, market, universe, history
        self.forecaster, self.calibrator, self.schedule, self.portfolios = forecaster, calibrator, schedule, portfolios
        self.horizon = calibrator.horizon
        self.labels = Labels(self.horizon)
        self.days: deque[int] = deque()  # whose labels have not resolved
        self.counts: Counter[str] = Counter()

    def step(self, bars: Bars) -> Step | None:
        """Take in one date's bars. A date that is not a session gives None."""
        if self.days and bars.day <= self.days[-1]:
            raise RunError(f"sessions must come in order, but {date_of(bars.day)} follows {date_of(self.days[-1])}")
        session, listings = self.market.advance(bars), self.market.listings
        if session is None:
            self.counts["stray_dates"] += 1
            return None
        if self.history and session.returns is not None:
            self.history.add(session.returns)
            self.portfolios.observe(session.day, session.returns)
        rows = self.user_data.today(session.day, listings.symbols)
        if (members := self.universe.members(rows.members)) is not rows.members:
            rows = rows._replace(members=members)
        predicted = self.forecaster.issue(rows, session.present, self.history)
        forecast = Forecast(
            predicted.prediction, session.returns, predicted.q_lower, predicted.q_upper, rows.regime, rows.groups,
            predicted.fold, session.true_range, session.floored,
        )  # fmt: skip
        intervals = self.calibrator.issue(forecast)
        targets = self._decide(session, rows, forecast, intervals, predicted.score)
        liquidity = self.universe.liquidity(self.history) if TRADED in targets and self.history else None
        self._count(session, intervals)
        # Only now, after today's decision, do the labels that end today reach anything.
        resolved = self._resolve(session)
        return Step(
            session, self.history.market_return if self.history else 0.0, listings.by_name, rows.members, forecast,
            intervals, self.calibrator.tail != "both", targets, liquidity, resolved,
        )  # fmt: skip

    def _decide(
        self, session: Session, rows: UserRows, forecast: Forecast, intervals: Intervals, score: Floats | None
    ) -> dict[int, Targets]:
        listings, schedule, portfolios = self.market.listings, self.schedule, self.portfolios
        listed, tradable = listings.is_live, session.trading
        if rows.members is not None:
            listed, tradable = listed & rows.members, tradable & rows.members
        predicted = bool(np.count_nonzero(np.isnan(forecast.prediction)) < len(forecast.prediction))
        bounded = schedule.calibrated or bool((np.isfinite(intervals.width) & listed).any())
        quorate = has_quorum(int(np.count_nonzero(tradable)), int(np.count_nonzero(listed)), schedule.quorum)
        turns = schedule.advance(session.day, predicted, bounded, quorate)
        if not (turns or portfolios.learning):
            return {}
        section = CrossSection(
            session.day, listings.symbols, listings.alphabetical, listed, tradable, forecast, intervals,
            self.history, score, rows.group_names,
        )  # fmt: skip
        failures = portfolios.failures if TRADED in turns else 0
        targets = portfolios.targets(section, turns)
        if TRADED in turns and portfolios.rules:
            self.counts["solver_failures_weighted_equally"] += portfolios.failures - failures
            self.counts["sizer_inputs_set_to_median"] += section.unmeasured(targets[TRADED].slots)
            self.counts["rebalances_in_cash"] += not len(targets[TRADED].slots)
        return targets if predicted and quorate and bounded else {}

    def _count(self, session: Session, intervals: Intervals) -> None:
        if intervals.crossed:
            self.counts["crossed_bounds_repaired"] += intervals.crossed
        if session.events.delisted:
            self.counts["delistings"] += len(session.events.delisted)
        if session.events.resumed:
            self.counts["delistings_that_were_halts"] += len(session.events.resumed)
        if self.schedule.is_waiting and self.portfolios.rules and not self.schedule.sparse:
            self.counts["sessions_a_rebalance_waited"] += 1

    def _resolve(self, session: Session) -> Resolution | None:
        self.days.append(session.day)
        labels = None
        if session.returns is not None:
            labels = self.labels.advance(session.returns, session.present, session.growth, session.exits)
        if len(self.days) <= self.horizon:
            return None
        day = self.days.popleft()
        actual = self.user_data.outcomes(day, self.market.listings.symbols, labels)
        tally = self.calibrator.resolve(actual)
        self.forecaster.resolve(actual)
        self.portfolios.resolve(actual)
        return Resolution(day, actual, tally)
