"""The online calibrator and its queue of unresolved labels."""

from collections import deque
from typing import Any, Literal, NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints, grown
from conformal_nt.conformal.groups import ByGroup, ByRegime, BySymbol, Grouping, Pooled
from conformal_nt.conformal.levels import Aci, Fixed, Level, Tracking
from conformal_nt.conformal.pools import Pools
from conformal_nt.conformal.scores import AbsoluteScore, QuantileScore, ScaledScore, Score
from conformal_nt.conformal.sections import Forecast, Intervals
from conformal_nt.errors import InputError
from conformal_nt.state import Stateful, pack, record, unpack

# What a saved recipe calls each part. Any other is "own".
PART_NAMES: dict[type, str] = {
    AbsoluteScore: "absolute",
    ScaledScore: "scaled",
    QuantileScore: "quantile",
    Pooled: "all",
    BySymbol: "symbol",
    ByRegime: "regime",
    ByGroup: "group",
    Fixed: "fixed",
    Aci: "aci",
    Tracking: "tracking",
}


@record("issued")
class Issued(NamedTuple):
    """One session's intervals, kept until their labels resolve."""

    low: Floats
    high: Floats
    unit: Floats
    """What a distance from the band is divided by; NaN where the label must teach nothing."""
    lower: Floats
    upper: Floats
    groups: int | Ints


@record("scores")
class Scores(NamedTuple):
    """One session's resolved scores, and the pool of each; None if all go to the first."""

    values: Floats
    groups: Ints | None


class Calibrator(Stateful):
    """A score, a grouping and a level control, joined by a queue.

    Each session, call `issue` and then, once `due`, `resolve` with the labels of the session `horizon` before. The
    queue refuses any other order, so a label of session `t` cannot touch an interval before `t + horizon + 1`. Each
    label is judged against the interval that was issued for it, in the group that it had then.

    >>> calibrator = Calibrator(horizon=1, coverage=0.8)
    >>> calibrator.seed(np.arange(1.0, 10.0))
    >>> calibrator.issue(Forecast(np.array([0.0, 1.0]))).upper
    array([8., 9.])
    """

    saved = ("recipe", "score", "grouping", "level", "pools", "queue", "held", "fold", "size")
    saved_as = "calibrator"

    def __init__(
        self,
        horizon: int,
        coverage: float = 0.9,
        *,
        score: Score | None = None,
        grouping: Grouping | None = None,
        level: Level | None = None,
        window: int | None = None,
        refresh: Literal["session", "fold"] = "session",
    ) -> None:
        if horizon < 1:
            raise InputError(f"horizon must be at least 1; the value is {horizon}")
        if not 0 < coverage < 1:
            raise InputError(f"coverage must lie between 0 and 1; the value is {coverage}")
        if refresh not in ("session", "fold"):
            raise InputError(f"refresh must be 'session' or 'fold'; the value is {refresh!r}")
        self.horizon, self.coverage, self.refresh = horizon, coverage, refresh
        self.score = score or AbsoluteScore()
        self.grouping = grouping or Pooled()
        self.level = level or Fixed()
        self.pools = Pools(window)
        self.queue: deque[Issued] = deque()
        self.held: list[Scores] = []  # resolved scores that wait for the next fold
        self.fold = 0
        self.size = 0
        parts = {"score": self.score, "pools": self.grouping, "level": self.level}
        self.recipe: dict[str, Any] = {role: PART_NAMES.get(type(part), "own") for role, part in parts.items()}
        self.recipe |= {"horizon": horizon, "coverage": coverage, "window": window or 0, "refresh": refresh}

    @property
    def due(self) -> bool:
        """Whether labels must be resolved before the next session."""
        return len(self.queue) > self.horizon

    def seed(self, scores: Floats) -> None:
        """Start the first pool from a fixed calibration set."""
        if not np.isfinite(scores).all():
            raise InputError("seed scores must all be finite")
        self.pools.seed(np.asarray(scores, np.float64))

    def issue(self, forecast: Forecast) -> Intervals:
        if self.due:
            raise InputError(f"resolve the labels of {self.horizon} sessions ago before issuing again")
        if len(forecast.prediction) < self.size:
            raise InputError(f"a cross-section cannot shrink below {self.size} slots: use NaN for an absent symbol")
        self.size = len(forecast.prediction)
        if forecast.fold != self.fold:
            self.fold = forecast.fold
            for scores, held_groups in self.held:
                self.pools.add(scores, held_groups)
            self.held.clear()

        low, high, scale, ignored, crossed = self.score.band(forecast)
        groups = self.grouping.assign(forecast)
        self.pools.make_room(1 + (groups if isinstance(groups, int) else int(groups.max(initial=0))))
        miss_rate, stretch = self.level.issue(forecast, len(self.pools.counts), 1 - self.coverage)
        unit = scale * stretch
        margin = self.pools.thresholds(1 - miss_rate)[groups] * unit
        lower, upper = low - margin, high + margin
        width = upper - lower
        if low is not high and (empty := width < 0).any():  # a negative correction wider than the band
            lower[empty] = upper[empty] = (low[empty] + high[empty]) / 2
            width[empty] = 0.0
            crossed += int(empty.sum())

        if ignored is not None:
            unit = np.where(ignored, np.nan, unit)
        self.queue.append(Issued(low.copy(), high.copy(), unit, lower.copy(), upper.copy(), groups))
        rate = miss_rate[groups] if isinstance(miss_rate, np.ndarray) else miss_rate
        return Intervals(lower, upper, width, scale, rate, stretch, crossed)

    def resolve(self, actual: Floats) -> None:
        """Take the labels of the oldest session in the queue, NaN where there is none."""
        if not self.due:
            raise InputError(f"no label is due: the oldest interval is not yet {self.horizon} sessions old")
        low, high, unit, lower, upper, groups = self.queue.popleft()
        actual = grown(actual, self.size, np.nan)
        outcome = actual[: len(low)]
        scores = np.maximum(low - outcome, outcome - high) / unit
        slots = np.isfinite(scores).nonzero()[0]
        missed = ((outcome < lower) | (outcome > upper)).take(slots)
        pooled = isinstance(groups, int) and groups == 0
        credited = np.array([groups]).repeat(len(slots)) if isinstance(groups, int) else groups.take(slots)

        self.score.resolve(actual)
        self.grouping.resolve(actual)
        self.level.resolve(actual, slots, missed, lower.take(slots) > -np.inf, credited, 1 - self.coverage)
        if len(slots):
            session = Scores(scores.take(slots), None if pooled else credited)
            if self.refresh == "session":
                self.pools.add(*session)
            else:
                self.held.append(session)

    def to_bytes(self) -> bytes:
        """The whole state, as an `.npz` archive with a format version."""
        return pack(self.get_state())

    def load_bytes(self, saved: bytes) -> None:
        """Continue from `to_bytes` of a calibrator that was built the same way."""
        self.set_state(unpack(saved))

    def set_state(self, state: dict[str, Any]) -> None:
        state = self.upgraded(state)
        if state.get("recipe") != self.recipe:
            raise InputError(f"the state is of another calibrator ({state.get('recipe')}), not of ({self.recipe})")
        super().set_state(state)
