"""The online calibrator and its queue of unresolved labels."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints, clipped, grown
from conformal_nt.conformal import tails
from conformal_nt.conformal.dtaci import DtAci
from conformal_nt.conformal.groups import ByGroup, ByRegime, BySymbol, Grouping, Pooled
from conformal_nt.conformal.histogram import Histogram
from conformal_nt.conformal.levels import Aci, Fixed, Level, ProbingLevel, Tracking
from conformal_nt.conformal.pools import Pools, ScorePools
from conformal_nt.conformal.score_limits import CURVE_LEVELS, ScoreLimits, Tally
from conformal_nt.conformal.scores import AbsoluteScore, Band, QuantileScore, ScaledScore, Score
from conformal_nt.conformal.sections import Bounds, Forecast, Intervals
from conformal_nt.conformal.tails import TAILS, Tail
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
    DtAci: "dtaci",
    Tracking: "tracking",
}
SYMMETRIC_HORIZONS = 12
_CURVE_COLUMN = np.array(CURVE_LEVELS)[:, None]
_QUARTILE_AND_MEDIAN = np.array([[0.25], [0.5]])


@record("issued")
class Issued(NamedTuple):
    """One session's intervals, kept until their labels resolve."""

    low: Floats
    high: Floats
    unit: Floats
    """What a distance from the band is divided by."""
    lower: Floats
    upper: Floats
    groups: int | Ints
    ignored: Ints | None = None
    """The slots whose labels must teach nothing."""
    floor: float = -np.inf
    curve: ScoreLimits | None = None
    """The limits that the levels of the calibration curve had."""
    probes: ScoreLimits | None = None
    """The limits at the miss rates that the level control asked about."""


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

    Args:
        horizon: The sessions that a label spans.
        coverage: The share of outcomes that the intervals should hold.
        score: How an outcome's distance from its forecast is measured. The default is `AbsoluteScore`.
        grouping: Which symbols share a pool of scores. The default is `Pooled`.
        level: The feedback from misses. The default is `Fixed`, which is none.
        window: How many sessions of scores a pool keeps; all of them by default.
        refresh: Whether scores join the pools every `"session"`, or only when a forecast's `fold` changes.
        tail: `"both"` for intervals; `"lower"` or `"upper"` for one bound, beyond which all the misses fall.
        levels: Other coverages at which to give bounds, in `Intervals.levels`. They change nothing else.
        histogram: Keep the scores in one `Histogram`, where they fade over `window` sessions and each side has its
            own threshold. It suits a scaled score and a long window.
        curve: Whether `resolve` returns the counts for the calibration curve.

    >>> calibrator = Calibrator(horizon=1, coverage=0.8, levels=(0.5,))
    >>> calibrator.seed(np.arange(1.0, 10.0))
    >>> intervals = calibrator.issue(Forecast(np.array([0.0, 1.0])))
    >>> intervals.upper, intervals.levels[0.5].upper
    (array([8., 9.]), array([5., 6.]))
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
        tail: Tail = "both",
        levels: Iterable[float] = (),
        histogram: bool = False,
        curve: bool = True,
    ) -> None:
        self.levels = tuple(sorted({float(extra) for extra in levels}))
        if horizon < 1:
            raise InputError(f"horizon must be at least 1; the value is {horizon}")
        if not 0 < coverage < 1:
            raise InputError(f"coverage must lie between 0 and 1; the value is {coverage}")
        if not all(0 < extra < 1 for extra in self.levels):
            raise InputError(f"levels must lie between 0 and 1; the value is {self.levels}")
        if window is not None and window < 0:
            raise InputError(f"window must not be negative; the value is {window}")
        if refresh not in ("session", "fold"):
            raise InputError(f"refresh must be 'session' or 'fold'; the value is {refresh!r}")
        if tail not in TAILS:
            raise InputError(f"tail must be 'both', 'lower' or 'upper'; the value is {tail!r}")
        self.horizon, self.coverage, self.refresh, self.curve = horizon, coverage, refresh, curve
        self.tail: Tail = tail
        self.score = score or AbsoluteScore()
        self.grouping = grouping or Pooled()
        self.level = level or Fixed()
        self.probing = self.level if isinstance(self.level, ProbingLevel) else None
        self.signed = histogram and tail == "both"
        symmetric_for = SYMMETRIC_HORIZONS * horizon if self.signed else 0
        self.pools: ScorePools = Histogram(window, symmetric_for) if histogram else Pools(window)
        self.queue: deque[Issued] = deque()
        self.held: list[Scores] = []  # resolved scores that wait for the next fold
        self.fold = 0
        self.size = 0
        parts = {"score": self.score, "pools": self.grouping, "level": self.level}
        self.recipe: dict[str, Any] = {role: PART_NAMES.get(type(part), "own") for role, part in parts.items()}
        self.recipe |= {"horizon": horizon, "coverage": coverage, "window": window or 0, "refresh": refresh}
        self.recipe |= {"tail": tail, "histogram": histogram}

    @property
    def due(self) -> bool:
        """Whether labels must be resolved before the next session."""
        return len(self.queue) > self.horizon

    def seed(self, scores: Floats) -> None:
        """Start the first pool from a fixed calibration set. With one tail, its scores are that side's alone."""
        scores = np.asarray(scores, np.float64)
        if not np.isfinite(scores).all():
            raise InputError("seed scores must all be finite")
        self.pools.seed(np.concatenate((scores, -scores)) if self.signed else scores)

    def issue(self, forecast: Forecast) -> Intervals:
        """The intervals for today's forecasts."""
        self._begin(forecast)
        band = Band(*self.score.band(forecast))
        if self.signed and band.low is not band.high and np.isfinite(band.low[band.low < band.high]).any():
            raise InputError("a histogram needs a score with one centre: with a band, leave out histogram=True")
        groups = self.grouping.assign(forecast)
        self.pools.make_room(1 + (groups if isinstance(groups, int) else int(np.maximum.reduce(groups, initial=0))))
        miss_rate, stretch = self.level.issue(forecast, len(self.pools), 1 - self.coverage)
        unit = band.scale * stretch
        main, emptied = tails.bounds(band, unit, self._limits(1 - miss_rate), groups, self.tail)
        self._remember(band, unit, main, groups, miss_rate)

        extras = {}
        for extra in self.levels:
            limits = self._limits(1 - miss_rate if extra == self.coverage else self._steered(extra, miss_rate))
            extras[extra] = tails.bounds(band, unit, limits, groups, self.tail)[0]
        width = self._width(forecast, band, unit, main, groups)
        if band.rehearsal:
            for values in (width, *main, *(bound for extra_bounds in extras.values() for bound in extra_bounds)):
                values.fill(np.nan)
        rate = miss_rate[groups] if isinstance(miss_rate, np.ndarray) else miss_rate
        return Intervals(main.lower, main.upper, width, band.scale, rate, stretch, band.crossed + emptied, extras)

    def resolve(self, actual: Floats) -> Tally | None:
        """Take the labels of the oldest session in the queue, NaN where there is none.

        Returns that session's counts for the calibration curve, or None if it has none.
        """
        if not self.due:
            raise InputError(f"no label is due: the oldest interval is not yet {self.horizon} sessions old")
        issued = self.queue.popleft()
        actual = grown(actual, self.size, np.nan)
        outcome = actual[: len(issued.low)]
        scores = tails.distance(outcome, issued.low, issued.high, self.tail, self.signed) / issued.unit
        scored = np.isfinite(scores)
        tally = self._tally(issued, outcome, scores, scored.nonzero()[0])
        if issued.ignored is not None:
            scored[issued.ignored] = False
        self.score.resolve(actual)
        self.grouping.resolve(actual)
        self._learn(issued, actual, scores, scored.nonzero()[0])
        return tally

    def to_bytes(self) -> bytes:
        """The whole state, as an `.npz` archive with a format version."""
        return pack(self.get_state())

    def load_bytes(self, saved: bytes) -> None:
        """Continue from `to_bytes` of a calibrator that was built the same way. `levels` and `curve` may differ."""
        self.set_state(unpack(saved))

    def set_state(self, state: dict[str, Any]) -> None:
        state = self.upgraded(state)
        if state.get("recipe") != self.recipe:
            raise InputError(f"the state is of another calibrator ({state.get('recipe')}), not of ({self.recipe})")
        super().set_state(state)

    def _begin(self, forecast: Forecast) -> None:
        if self.due:
            raise InputError(f"resolve the labels of {self.horizon} sessions ago before issuing again")
        if len(forecast.prediction) < self.size:
            raise InputError(f"a cross-section cannot shrink below {self.size} slots: use NaN for an absent symbol")
        self.size = len(forecast.prediction)
        if forecast.fold != self.fold:
            self.fold = forecast.fold
            for session in self.held:
                self.pools.add(session.values, session.groups)
            self.held.clear()

    def _limits(self, coverage: float | Floats) -> ScoreLimits:
        if self.signed and isinstance(self.pools, Histogram):
            return self.pools.central(coverage)
        return ScoreLimits(self.pools.thresholds(coverage))

    def _steered(self, coverage: float | Floats, miss_rate: float | Floats) -> float | Floats:
        """Where to read the pools for another coverage, when feedback has moved the main miss rate.

        Every miss rate is raised to the same power, which is what a change of scale does to an exponential tail.
        """
        if isinstance(miss_rate, float) and miss_rate == 1 - self.coverage:
            return coverage
        power = np.log(clipped(np.asarray(miss_rate), 1e-300, 1.0)) / math.log(1 - self.coverage)
        steered: Floats = 1 - (1 - coverage) ** power
        return steered

    def _width(self, forecast: Forecast, band: Band, unit: Floats, main: Bounds, groups: int | Ints) -> Floats:
        if self.tail == "both":
            return main.upper - main.lower
        thresholds = self.pools.thresholds(_QUARTILE_AND_MEDIAN)
        quartile, median = np.where(thresholds < np.inf, thresholds, 0.0)  # an empty pool has no spread
        centre = band.low if band.low is band.high else forecast.prediction
        return tails.one_sided_width(main, centre, (median - quartile)[groups], unit, self.tail)

    def _remember(self, band: Band, unit: Floats, main: Bounds, groups: int | Ints, miss_rate: float | Floats) -> None:
        low = band.low.copy()
        high = low if band.high is band.low else band.high.copy()
        ignored = None if band.ignored is None else band.ignored.nonzero()[0]
        curve = self._limits(self._steered(_CURVE_COLUMN, miss_rate)) if self.curve and not band.rehearsal else None
        probes = self._limits(1 - self.probing.probes()) if self.probing else None
        lower, upper = main.lower.copy(), main.upper.copy()
        self.queue.append(Issued(low, high, unit, lower, upper, groups, ignored, band.floor, curve, probes))

    def _tally(self, issued: Issued, outcome: Floats, scores: Floats, slots: Ints) -> Tally | None:
        if issued.curve is None or not len(slots):
            return None
        scores = scores.take(slots)
        if np.count_nonzero(impossible := outcome < issued.floor):
            scores[impossible.take(slots)] = np.inf  # no level holds an outcome under the floor
        return issued.curve.tally(
            scores, issued.groups if isinstance(issued.groups, int) else issued.groups.take(slots)
        )

    def _learn(self, issued: Issued, actual: Floats, scores: Floats, slots: Ints) -> None:
        outcome, scores, groups, target = actual[: len(scores)], scores.take(slots), issued.groups, 1 - self.coverage
        missed = ((outcome < issued.lower) | (outcome > issued.upper)).take(slots)
        bounded = np.isfinite((issued.upper if self.tail == "upper" else issued.lower).take(slots))
        credited = np.array([groups]).repeat(len(slots)) if isinstance(groups, int) else groups.take(slots)
        if self.probing and issued.probes:
            self.probing.judge(~issued.probes.hold(scores, credited), credited, target)
        self.level.resolve(actual, slots, missed, bounded, credited, target)
        if not len(slots):
            return
        into = None if isinstance(groups, int) and groups == 0 else credited
        if self.refresh == "session":
            self.pools.add(scores, into)
        else:
            self.held.append(Scores(scores, into))
