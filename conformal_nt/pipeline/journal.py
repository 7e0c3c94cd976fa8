"""What a run remembers for its tables. The pipeline never reads it."""

from typing import Any, NamedTuple

from conformal_nt.arrays import Floats, Ints
from conformal_nt.conformal import Forecast
from conformal_nt.pipeline.pipeline import Step
from conformal_nt.state import Stateful
from conformal_nt.state.fields import restored


class Entry(NamedTuple):
    day: int
    forecast: Forecast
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
        lower, upper, _, _, miss_rate, stretch, _ = intervals
        self.entries.append(Entry(day, forecast, lower, upper, miss_rate, stretch, basket, weights, rebalance))
        if resolved:
            self.labels.append(resolved)

    def set_state(self, state: dict[str, Any]) -> None:
        """Append a saved stretch of sessions."""
        self.entries += [Entry(day, restored(None, forecast), *rest) for day, forecast, *rest in state["entries"]]
        self.labels += [(day, actual) for day, actual in state["labels"]]
        self.fills += [Fill(*fill) for fill in state["fills"]]
        self.marks += [Mark(*mark) for mark in state["marks"]]
