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
from conformal_nt.trading.sizes import FLAT


@record("holdings")
class PositionArrays(NamedTuple):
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

    saved = ("cash", "positions", "free_cash", "equity", "interest", "short_cash", "borrowed_slots", "borrow_fees")

    def __init__(self, cash: float, instruments: Instruments) -> None:
        self.cash, self.instruments = cash, instruments
        self.positions: dict[str, Decimal] = {}
        self.free_cash = self.equity = cash  # at the last close
        self.interest = 0.0  # of the last session
        self.gross = self.short_profit = 0.0  # at the last close
        self.short_cash = 0.0  # the part of all cash flows that belongs to short positions
        self.borrowed_slots: Ints = np.zeros(0, np.int64)
        self.borrow_fees = np.zeros(0)  # for a year, on the value that was short at the last close
        # What no venue has seen since this object was made, for reconciling with one.
        self.posted_cash = 0.0
        self.posted_units: dict[str, Decimal] = defaultdict(Decimal)
        self._holdings: PositionArrays | None = None
        self._settling: Floats | None = None
        self._shorts: Ints = self.borrowed_slots  # places in the holdings
        self._borrow_rates = self.borrow_fees

    def held(self, symbol: str) -> Decimal:
        return self.positions.get(symbol, FLAT)

    def fill(self, symbol: str, quantity: Decimal, price: float, fee: float) -> None:
        cost = float(quantity) * price * self.instruments[symbol].multiplier + fee
        self.cash -= cost
        if (self.held(symbol) or quantity) < 0:
            self.short_cash -= cost
        self.move(symbol, quantity)

    def move(self, symbol: str, quantity: Decimal) -> None:
        if position := self.held(symbol) + quantity:
            self.positions[symbol] = position
        else:
            self.positions.pop(symbol, None)
        self._holdings = None

    def post(self, posting: Posting, *, of_a_short: bool) -> None:
        self.short_cash += posting.cash if of_a_short else 0.0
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

    def pay_for_borrowing(self, days: int) -> Floats:
        """The change in cash for each of `borrowed_slots`. It can be far under a cent, so it is not rounded."""
        changes = self.borrow_fees * (-days / 365)
        total = float(np.add.reduce(changes))
        self.cash, self.posted_cash, self.short_cash = (
            self.cash + total,
            self.posted_cash + total,
            self.short_cash + total,
        )
        return changes

    def mark(self, prices: Floats, quoted: Floats, slot: Mapping[str, int]) -> tuple[PositionArrays, Floats]:
        """Value the book at the close. Gives the holdings, and each one's signed notional value."""
        holdings = self._holdings or self._list_holdings(slot)
        values = notionals = holdings.exposures * prices.take(holdings.slots)
        self.equity, self.free_cash = self.cash + sum(values.tolist()), self.cash
        if self._settling is not None:
            self.free_cash += float(values.dot(self._settling))
            notionals = holdings.exposures * np.abs(quoted.take(holdings.slots))
        self.gross, self.short_profit = sum(map(abs, notionals.tolist())), self.short_cash
        if len(self._shorts) or len(self.borrow_fees):
            self.short_profit += sum(values.take(self._shorts).tolist())
            self.borrowed_slots = holdings.slots.take(self._shorts)
            self.borrow_fees = notionals.take(self._shorts) * -self._borrow_rates
        return holdings, notionals

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._holdings = None

    def _list_holdings(self, slot: Mapping[str, int]) -> PositionArrays:
        terms = [self.instruments[symbol] for symbol in self.positions]
        quantities = np.array([float(quantity) for quantity in self.positions.values()])
        exposures = quantities * [instrument.multiplier for instrument in terms]
        settles_daily = [instrument.settles_daily for instrument in terms]
        self._settling = np.array(settles_daily, np.float64) if any(settles_daily) else None
        self._shorts = (quantities < 0).nonzero()[0]
        self._borrow_rates = np.array([terms[place].borrow_rate for place in self._shorts.tolist()])
        self._holdings = PositionArrays(
            np.array([slot[symbol] for symbol in self.positions], np.int64), quantities, exposures
        )
        return self._holdings
