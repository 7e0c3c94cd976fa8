"""One sizer's ledger and plan, and what the market does to them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from conformal_nt.market.quotes import CorporateAction, Quote
from conformal_nt.state import Stateful, record
from conformal_nt.trading.instruments import Instruments, in_steps
from conformal_nt.trading.ledger import FLAT, Ledger
from conformal_nt.trading.orders import Order, Posting
from conformal_nt.trading.plan import Plan, TradingRules


@record("suspended")
class Suspended(NamedTuple):
    """A position that was closed because its symbol stopped trading, and the price that it was closed at."""

    quantity: Decimal
    price: float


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
        self.standing = "sound"  # or "margin" while it is being closed for lack of it, or "ruin" for good

    def fill(self, order: Order, quantity: Decimal, price: float, fee: float) -> None:
        self.plan.note_fill(order, quantity, price, fee)
        self.ledger.fill(order.symbol, quantity, price, fee)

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
        return [self.plan.order(symbol, -held, quote, "delisting")]

    def resume(self, symbol: str, price: float) -> list[Posting]:
        """A halt is over, and one of the units that were closed would now be worth `price`."""
        if (closed := self.suspended.pop(symbol, None)) is None:
            return []
        gain = float(closed.quantity) * self.instruments[symbol].multiplier * (price - closed.price)
        posting = Posting(symbol, "halt", FLAT, round(gain, 2))
        self.ledger.post(posting, of_a_short=closed.quantity < 0)
        return [posting]

    def check_standing(self) -> str | None:
        """At a close: "ruin" or "margin" if the book has just fallen so far, and is to be closed at the next open."""
        ledger, before = self.ledger, self.standing
        if ledger.equity <= 0 or before == "ruin":
            self.standing = "ruin"
        elif ledger.equity < self.plan.rules.maintenance_margin * ledger.gross:
            self.standing = "margin"
        else:
            self.standing = "sound"
        if self.standing in (before, "sound"):
            return None
        self.plan.replace({}, {}, "margin")
        return self.standing

    def roll_out(self, rolled: Mapping[str, Quote]) -> list[Order]:
        """Close what was carried into the day on which the front contract changed, and is still held."""
        carried = self.ledger.positions if self.carried is None else self.carried
        self.rolling = {
            symbol: min(carried[symbol], held, key=abs)
            for symbol, held in self.ledger.positions.items()
            if symbol in rolled and carried.get(symbol, FLAT) * held > 0
        }
        return [self.plan.order(symbol, -size, rolled[symbol], "roll") for symbol, size in self.rolling.items()]

    def roll_in(self, rolled: Mapping[str, Quote]) -> list[Order]:
        rolling, self.rolling = self.rolling, {}
        return [self.plan.order(symbol, size, rolled[symbol], "roll") for symbol, size in rolling.items()]
