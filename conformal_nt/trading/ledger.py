"""Cash and positions."""

from typing import Any

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.state import Stateful


class Ledger(Stateful):
    """A future is booked as if it were paid for, which gives the same equity as settling it every day."""

    saved = ("cash", "positions", "idle")

    def __init__(self, cash: float, multipliers: dict[str, float] | None) -> None:
        self.cash = cash
        self.multipliers = multipliers
        self.positions: dict[str, int] = {}
        self.idle = 0.0  # the cash that has earned interest since the last close
        self.fills, self.interest = 0, 0.0  # since this process began, to reconcile with its venue
        self._held: tuple[Ints, Floats] | None = None

    def multiplier(self, symbol: str) -> float:
        return self.multipliers[symbol] if self.multipliers else 1.0

    def fill(self, symbol: str, quantity: int, price: float, fee: float) -> None:
        self.cash -= quantity * price * self.multiplier(symbol) + fee
        if position := self.positions.get(symbol, 0) + quantity:
            self.positions[symbol] = position
        else:
            del self.positions[symbol]
        self.fills += 1
        self._held = None

    def accrue(self, rate: float, days: int) -> float:
        interest = round(self.idle * rate * days / 365, 2)
        self.cash += interest
        self.interest += interest
        return interest

    def mark(self, marks: Floats, slot: dict[str, int]) -> tuple[float, float]:
        """Cash and equity at the close. A futures account settles daily, so all of its equity is cash."""
        if self._held is None:
            units = [quantity * self.multiplier(symbol) for symbol, quantity in self.positions.items()]
            self._held = np.array([slot[symbol] for symbol in self.positions], np.int64), np.array(units, np.float64)
        slots, held = self._held
        equity = self.cash + float(held.dot(marks.take(slots)))
        return equity if self.multipliers else self.cash, equity

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._held = None
