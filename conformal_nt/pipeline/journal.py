"""What a run remembers for its tables. The pipeline never reads it."""

from typing import Any, NamedTuple

from conformal_nt.arrays import Floats, Ints
from conformal_nt.pipeline.pipeline import Step
from conformal_nt.state import Stateful


class Entry(NamedTuple):
    day: int
    fold: int
    regime: float | None
    returns: Floats | None
    prediction: Floats
    q_lower: Floats | None
    q_upper: Floats | None
    lower: Floats
    upper: Floats
    miss_rate: float | Floats
    stretch: float | Floats
    basket: Ints | None
    weights: list[Floats]
    rebalance: bool


class Fill(NamedTuple):
    day: int
    sizer: str
    symbol: str
    quantity: int
    price: float
    fee: float
    quoted_price: float
    value: float
    reason: str


class Mark(NamedTuple):
    day: int
    sizer: str
    cash: float
    equity: float
    interest: float


class Journal(Stateful):
    saved = ("entries", "labels", "fills", "marks")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.labels: list[tuple[int, Floats]] = []
        self.fills: list[Fill] = []
        self.marks: list[Mark] = []

    def add(self, step: Step) -> None:
        day, forecast, intervals, basket, weights, rebalance, _, resolved = step
        self.entries.append(
            Entry(
                day, forecast.fold, forecast.regime, forecast.returns, forecast.prediction, forecast.q_lower,
                forecast.q_upper, intervals.lower, intervals.upper, intervals.miss_rate, intervals.stretch,
                basket, weights, rebalance,
            )
        )  # fmt: skip
        if resolved:
            self.labels.append(resolved)

    def set_state(self, state: dict[str, Any]) -> None:
        """Append a saved stretch of sessions."""
        self.entries += [Entry(*entry) for entry in state["entries"]]
        self.labels += [(day, actual) for day, actual in state["labels"]]
        self.fills += [Fill(*fill) for fill in state["fills"]]
        self.marks += [Mark(*mark) for mark in state["marks"]]
