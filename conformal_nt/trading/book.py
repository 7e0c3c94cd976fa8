"""One sizer's ledger and plan, and what the market does to them."""

from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from conformal_nt.market.quotes import CorporateAction, Quote
from conformal_nt.state import Stateful, record
from conformal_nt.trading.instruments import Instruments, in_steps
from conformal_nt.trading.ledger import Ledger
from conformal_nt.trading.orders import Order, Posting, Reason
from conformal_nt.trading.plan import Plan, TradingRules
from conformal_nt.trading.sizes import FLAT


@record("suspended")
class Suspended(NamedTuple):
    """A position that was closed because its symbol stopped trading, and the price that it was closed at."""

    quantity: Decimal
    price: float


class Standing(StrEnum):
    SOUND = "sound"
    MARGIN = "margin"
    """It is being closed for lack of margin."""
    RUIN = "ruin"


class Book(Stateful):
    """Methods that give postings have already booked them. Those that give orders leave the fills to `fill`."""

    saved = ("ledger", "plan", "suspended", "carried", "rolling", "standing")

    def __init__(self, sizer: str, cash: float, instruments: Instruments, rules: TradingRules) -> None:
        self.sizer, self.instruments = sizer, instruments
        self.ledger = Ledger(cash, instruments)
        self.plan = Plan(sizer, self.ledger, rules)
        self.suspended: dict[str, Suspended] = {}
        self.carried: dict[str, Decimal] | None = None  # the positions before today's open, once it has traded
        self.rolling: dict[str, Decimal] = {}
        self.standing = Standing.SOUND

    def fill(self, order: Order, quantity: Decimal, price: float, fee: float) -> None:
        self.plan.note_fill(order, quantity, price, fee)
        self.ledger.fill(order.symbol, quantity, price, fee)

    def leave_unfilled(self, order: Order, left: Decimal) -> None:
        self.plan.try_again(order)
        if order.reason == Reason.ROLL and order.symbol in self.rolling:  # what was not closed must not be opened again
            self.rolling[order.symbol] += left
        elif order.reason == Reason.ROLL:
            self.plan.keep_at(order.symbol, self.ledger.held(order.symbol) + left)

    def note_the_open(self) -> None:
        if self.carried is None:
            self.carried = dict(self.ledger.positions)

    def weight_in(self, symbol: str, price: float, *, as_carried: bool) -> float:
        """The size of a position at `price`, over the last equity. One that was closed in a halt still counts.

        It is the larger of what was carried into the day and what is held now, or with `as_carried` the former.
        """
        held = self.ledger.held(symbol)
        carried = held if self.carried is None else self.carried.get(symbol, FLAT)
        value = float(abs(carried) if as_carried else max(abs(carried), abs(held))) * price
        if closed := self.suspended.get(symbol):
            value += float(abs(closed.quantity)) * price
        return value * self.instruments[symbol].multiplier / max(abs(self.ledger.equity), 0.01)

    def apply(self, symbol: str, action: CorporateAction) -> list[Posting]:
        """A dividend and a split, on the position carried in. A fraction that the step does not allow is paid out."""
        held, postings = self.ledger.held(symbol), []
        multiplier, price = self.instruments[symbol].multiplier, action.price_after
        if dividend := round(float(held) * multiplier * action.dividend, 2):
            postings.append(Posting(symbol, "dividend", FLAT, dividend))
        if action.split != 1:
            step = self.plan.step(symbol, Quote(price, price), self.ledger.equity)
            self.plan.follow_split(symbol, action.split, step)
            if held:
                exact = float(held) * action.split
                # Another venue pays for a fraction itself, if it splits at all; and a bad tick must undo exactly.
                after = Decimal(f"{exact:.12g}") if self.plan.rules.venue_cash else in_steps(exact, step)
                in_lieu = round((exact - float(after)) * multiplier * price, 2)
                postings.append(Posting(symbol, "split", after - held, in_lieu))
        for posting in postings:
            self.ledger.post(posting, of_a_short=held < 0)
        return postings

    def delist(self, symbol: str, quote: Quote) -> list[Order]:
        """Close the position, and remember it in case this proves to be a halt."""
        self.plan.forget(symbol)
        self.suspended.pop(symbol, None)
        if not (held := self.ledger.held(symbol)):
            return []
        self.suspended[symbol] = Suspended(held, quote.price)
        return [self.plan.order(symbol, -held, quote, Reason.DELISTING)]

    def resume(self, symbol: str, price: float) -> list[Posting]:
        """A halt is over, and one of the units that were closed would now be worth `price`."""
        if (closed := self.suspended.pop(symbol, None)) is None:
            return []
        gain = float(closed.quantity) * self.instruments[symbol].multiplier * (price - closed.price)
        posting = Posting(symbol, "halt", FLAT, round(gain, 2))
        self.ledger.post(posting, of_a_short=closed.quantity < 0)
        return [posting]

    def check_standing(self) -> Standing | None:
        """At a close: the new standing of a book that has just fallen, and is to be closed at the next open."""
        ledger, before, self.carried = self.ledger, self.standing, None
        if ledger.equity <= 0 or before == Standing.RUIN:
            self.standing = Standing.RUIN
        elif ledger.equity < self.plan.rules.maintenance_margin * ledger.gross:
            self.standing = Standing.MARGIN
        else:
            self.standing = Standing.SOUND
        if self.standing in (before, Standing.SOUND):
            return None
        self.plan.replace({}, {}, Reason.MARGIN)
        return self.standing

    def roll_out(self, rolled: Mapping[str, Quote]) -> list[Order]:
        """Close what was carried into the day on which the front contract changed, and is still held."""
        carried = self.ledger.positions if self.carried is None else self.carried
        self.rolling = {
            symbol: min(carried[symbol], held, key=abs)
            for symbol, held in self.ledger.positions.items()
            if symbol in rolled and carried.get(symbol, FLAT) * held > 0
        }
        return [self.plan.order(symbol, -size, rolled[symbol], Reason.ROLL) for symbol, size in self.rolling.items()]

    def roll_in(self, rolled: Mapping[str, Quote]) -> list[Order]:
        rolling, self.rolling = self.rolling, {}
        return [self.plan.order(symbol, size, rolled[symbol], Reason.ROLL) for symbol, size in rolling.items()]
