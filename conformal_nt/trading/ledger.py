"""Cash and positions."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.state import Stateful, record
from conformal_nt.trading.instruments import Instruments
from conformal_nt.trading.orders import Posting

FLAT = Decimal(0)


@record("holdings")
class Holdings(NamedTuple):
    """The positions as arrays, made afresh only when one changes."""

    slots: Ints
    quantities: Floats
    exposures: Floats
    """Quantity times multiplier: what the position earns when its price rises by 1."""


class Ledger(Stateful):
    """Signed positions and their cash.

    A future is booked as if it were paid for, which gives the same equity as settling it every day. `free_cash` is
    what an account statement would show: it has the futures' value added back.
    """

    saved = ("cash", "positions", "free_cash", "equity", "interest")

    def __init__(self, cash: float, instruments: Instruments) -> None:
        self.cash, self.instruments = cash, instruments
        self.positions: dict[str, Decimal] = {}
        self.free_cash = self.equity = cash  # at the last close
        self.interest = 0.0  # of the last session
        # What no venue has seen since this object was made, for reconciling with one.
        self.posted_cash = 0.0
        self.posted_units: dict[str, Decimal] = defaultdict(Decimal)
        self._holdings: Holdings | None = None
        self._settling: Floats | None = None

    def held(self, symbol: str) -> Decimal:
        return self.positions.get(symbol, FLAT)

    def fill(self, symbol: str, quantity: Decimal, price: float, fee: float) -> None:
        self.cash -= float(quantity) * price * self.instruments[symbol].multiplier + fee
        self.move(symbol, quantity)

    def move(self, symbol: str, quantity: Decimal) -> None:
        if position := self.held(symbol) + quantity:
            self.positions[symbol] = position
        else:
            self.positions.pop(symbol, None)
        self._holdings = None

    def post(self, posting: Posting) -> None:
        self.cash += posting.cash
        self.posted_cash += posting.cash
        if posting.quantity:
            self.posted_units[posting.symbol] += posting.quantity
            self.move(posting.symbol, posting.quantity)

    def accrue(self, rate: float, days: int) -> None:
        """Interest on the last close's cash, or on its overdraft."""
        self.interest = round(self.free_cash * rate * days / 365, 2) if rate else 0.0
        self.cash += self.interest
        self.posted_cash += self.interest

    def mark(self, prices: Floats, slot: Mapping[str, int]) -> Holdings:
        """Set `equity` and `free_cash` from the closing `prices`."""
        holdings = self._holdings or self._list_holdings(slot)
        closes = prices.take(holdings.slots)
        self.equity = self.cash + float(holdings.exposures.dot(closes))
        self.free_cash = self.cash if self._settling is None else self.cash + float(self._settling.dot(closes))
        return holdings

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._holdings = None

    def _list_holdings(self, slot: Mapping[str, int]) -> Holdings:
        terms = [self.instruments[symbol] for symbol in self.positions]
        quantities = np.array([float(quantity) for quantity in self.positions.values()])
        exposures = quantities * [instrument.multiplier for instrument in terms]
        settles_daily = [instrument.settles_daily for instrument in terms]
        self._settling = exposures * settles_daily if any(settles_daily) else None
        self._holdings = Holdings(
            np.array([slot[symbol] for symbol in self.positions], np.int64), quantities, exposures
        )
        return self._holdings
