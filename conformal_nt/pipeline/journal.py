"""What a run remembers for its tables. The pipeline never reads it."""

from typing import NamedTuple

from conformal_nt.arrays import Floats
from conformal_nt.conformal import Forecast
from conformal_nt.pipeline.jumps import Jump
from conformal_nt.pipeline.pipeline import Step
from conformal_nt.pipeline.session import Repair
from conformal_nt.sizing.portfolios import Targets
from conformal_nt.state import Stateful, record
from conformal_nt.trading.ledger import Holdings


@record("entry")
class Entry(NamedTuple):
    """One session's forecasts, intervals and targets."""

    day: int
    forecast: Forecast
    lower: Floats
    upper: Floats
    miss_rate: float | Floats
    stretch: float | Floats
    targets: Targets | None
    rebalance: bool


@record("labels")
class Resolved(NamedTuple):
    """The labels of the forecasts that were made on `day`."""

    day: int
    actual: Floats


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
    holdings: Holdings
    closes: Floats
    """Of the holdings, as quoted."""


class Journal(Stateful):
    saved = ("entries", "labels", "fills", "actions", "marks", "jumps", "repairs", "read_repairs")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.labels: list[Resolved] = []
        self.fills: list[Fill] = []
        self.actions: list[Action] = []
        self.marks: list[Mark] = []
        self.jumps: list[Jump] = []
        self.repairs: list[Repair] = []
        self.read_repairs: list[Repair] = []  # the readers', for a paper account whose files do not last

    def add(self, step: Step) -> None:
        issued = step.intervals
        forecast = step.forecast._replace(true_range=None)  # no table shows it
        self.entries.append(
            Entry(
                step.day, forecast, issued.lower, issued.upper, issued.miss_rate, issued.stretch,
                step.targets, step.rebalance,
            )
        )  # fmt: skip
        self.jumps += step.events.jumps
        self.repairs += step.events.repairs
        if step.resolved:
            self.labels.append(Resolved(*step.resolved))

    def extend(self, later: "Journal") -> None:
        for name in self.saved:
            getattr(self, name).extend(getattr(later, name))
