"""What a run remembers for its tables. The pipeline never reads it."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.bounds.loss_bound import LossBounds
from conformal_nt.conformal.score_limits import Tally
from conformal_nt.market.jumps import Jump
from conformal_nt.market.session import Repair
from conformal_nt.pipeline.pipeline import Resolution, Step
from conformal_nt.pipeline.universe import Liquidity
from conformal_nt.sizing.portfolios import Targets
from conformal_nt.state import Stateful, record
from conformal_nt.trading.book import Standing
from conformal_nt.trading.ledger import PositionArrays


@record("entry")
class Entry(NamedTuple):
    """One session. Arrays follow `slots`: the symbols that had a bar or a return, in the order of their names."""

    day: int
    slots: Ints
    prediction: Floats
    lower: Floats
    upper: Floats
    miss_rate: float | Floats
    stretch: float | Floats
    fold: int
    targets: dict[int, Targets]
    """By track."""
    returns: Floats | None = None
    regime: float | None = None
    width: Floats | None = None
    """Only with one tail, where the bounds do not give it."""
    others: dict[str, Floats] | None = None
    """Quantile forecasts and further levels, by the names of their columns."""
    members: Bools | None = None
    liquidity: Liquidity | None = None
    trading: Bools | None = None
    """None if every one of them traded."""
    growth: dict[int, float] | None = None
    """As in `Session`."""
    market_return: float = 0.0


@record("labels")
class Resolved(NamedTuple):
    """The labels of the forecasts that were made on `day`."""

    day: int
    slots: Ints
    actual: Floats
    tally: Tally | None = None


@record("fill")
class Fill(NamedTuple):
    day: int
    sizer: str
    symbol: str
    quantity: float
    price: float
    fee: float
    quoted_price: float
    value: float
    reason: str
    pressure: float = 0.0
    """Daily volatility times the root of the order's share of usual volume; 0 if those are unknown."""


@record("action")
class Action(NamedTuple):
    day: int
    sizer: str
    symbol: str
    kind: str
    quantity: float
    cash: float


@record("mark")
class Mark(NamedTuple):
    """One book at one close."""

    day: int
    sizer: str
    cash: float
    equity: float
    interest: float
    rounded_off: float
    """The share of equity by which the user's own size steps missed today's targets."""
    holdings: PositionArrays
    values: Floats
    """The holdings' signed notional values."""
    short_profit: float = 0.0
    """All that its short positions have made so far, after their costs."""

    @property
    def weights(self) -> Floats:
        """All zero for a book that is ruined."""
        return self.values / self.equity if self.equity > 0 else np.zeros(len(self.values))


@record("borrowing")
class Borrowing(NamedTuple):
    """One session's fees on one book's short positions."""

    day: int
    sizer: str
    slots: Ints
    cash: Floats


@record("alarm")
class Alarm(NamedTuple):
    """A book fell under its maintenance `margin`, or to `ruin`."""

    day: int
    sizer: str
    kind: Standing


class Journal(Stateful):
    saved = (
        "entries",
        "labels",
        "fills",
        "actions",
        "marks",
        "jumps",
        "repairs",
        "read_repairs",
        "borrowing",
        "alarms",
        "bounds",
    )

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.labels: list[Resolved] = []
        self.fills: list[Fill] = []
        self.actions: list[Action] = []
        self.marks: list[Mark] = []
        self.borrowing: list[Borrowing] = []
        self.alarms: list[Alarm] = []
        self.bounds: list[LossBounds] = []
        self.jumps: list[Jump] = []
        self.repairs: list[Repair] = []
        self.read_repairs: list[Repair] = []  # the readers', for a paper account whose files do not last

    def add(self, step: Step) -> None:
        """Only what each session has is kept, so memory follows the bars and not every symbol ever listed."""
        session, forecast, issued, kept = step.session, step.forecast, step.intervals, step.session.present
        if session.events.delisted and forecast.returns is not None:
            kept = kept | known(forecast.returns)
        slots = step.by_name[kept.take(step.by_name)]
        others = {} if forecast.q_lower is None else {"q_lower": forecast.q_lower, "q_upper": forecast.q_upper}
        for level, bounds in issued.levels.items():
            others |= {f"lower_{100 * level:g}": bounds.lower, f"upper_{100 * level:g}": bounds.upper}

        def pick(values: Any) -> Any:
            return values.take(slots) if isinstance(values, np.ndarray) else values

        self.entries.append(
            Entry(
                session.day, slots, pick(forecast.prediction), pick(issued.lower), pick(issued.upper),
                pick(issued.miss_rate), pick(issued.stretch), forecast.fold, step.targets, pick(forecast.returns),
                forecast.regime, pick(issued.width) if step.one_sided else None,
                {name: pick(values) for name, values in others.items()} or None, pick(step.members), step.liquidity,
                None if kept is session.trading else pick(session.trading), session.growth or None, step.market_return,
            )
        )  # fmt: skip
        self.jumps += session.events.jumps
        self.repairs += session.events.repairs
        if step.resolved:
            self.add_labels(step.resolved, step.by_name)

    def add_labels(self, resolution: Resolution, by_name: Ints) -> None:
        day, actual, tally = resolution
        slots = by_name[known(actual).take(by_name)]
        self.labels.append(Resolved(day, slots, actual.take(slots), tally))

    def repair_counts(self) -> dict[str, int]:
        return Counter(f"bars.{repair.repair}" for repair in self.repairs)

    def extend(self, later: "Journal") -> None:
        for name in self.saved:
            getattr(self, name).extend(getattr(later, name))
