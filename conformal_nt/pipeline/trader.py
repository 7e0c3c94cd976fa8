"""The pipeline with a book for each sizer: everything that the strategy does, short of talking to the engine."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import Jump
from conformal_nt.market.quotes import CorporateAction, Quote
from conformal_nt.pipeline.journal import Action, Alarm, Borrowing, Fill, Journal, Mark
from conformal_nt.pipeline.pipeline import Pipeline, Step
from conformal_nt.sizing.portfolios import TRADED
from conformal_nt.state import Stateful, record
from conformal_nt.trading.book import Book, Standing
from conformal_nt.trading.orders import Order, Posting


class Stage(StrEnum):
    REDUCE = "reduce"
    INCREASE = "increase"
    LAST_INCREASE = "last increase"
    END_ROUND = "end round"
    DELIST = "delist"
    ROLL_OUT = "roll out"
    ROLL_IN = "roll in"
    MARK = "mark"
    DECIDE = "decide"


ROUND = (Stage.REDUCE, Stage.INCREASE, Stage.LAST_INCREASE, Stage.END_ROUND)


@record("opening")
class Opening(NamedTuple):
    """Prices at which waiting orders can trade before the session's bars are known."""

    day: int
    quotes: dict[str, Quote]
    actions: dict[str, CorporateAction] | None = None
    """None if the feed cannot tell before the close."""


@record("closing")
class Closing(NamedTuple):
    """A session's bars, and the closes at which orders can trade that had no open."""

    bars: Bars
    quotes: dict[str, Quote]
    may_decide: bool = True


class Trader(Stateful):
    """Give it each opening and closing with `take`. Then send what `next_orders` gives, and report the fills, until
    it gives nothing.

    The work of an event is a list of named stages, so it can be saved between any two batches of orders.
    """

    saved = (
        *("pipeline", "books", "liquidity", "day", "trading", "events", "stages"),
        *("today", "actions", "quotes", "delisted", "rolled", "decision"),
    )

    def __init__(self, pipeline: Pipeline, books: Iterable[Book], rate: Callable[[int], float]) -> None:
        self.pipeline, self.market, self.rate = pipeline, pipeline.market, rate
        self.books = {book.sizer: book for book in books}
        self.instruments = next(iter(self.books.values())).instruments
        self.journal = Journal()
        self.check_close: Callable[[], None] = lambda: None  # may stop a close before any of its orders
        self.day: int | None = None  # the last session that has closed
        self.trading = False  # whether the first decision has been made
        self.events: deque[Opening | Closing] = deque()
        self.stages: deque[Stage] = deque()
        # What the stages work on:
        self.today = 0
        self.actions: dict[str, CorporateAction] | None = None  # those booked before today's open
        self.quotes: dict[str, Quote] = {}
        self.delisted: dict[str, Quote] = {}
        self.rolled: dict[str, Quote] = {}
        self.decision: dict[str, dict[str, float]] = {}
        self.liquidity: dict[str, tuple[float, float]] = {}

    @property
    def idle(self) -> bool:
        return not (self.events or self.stages)

    def take(self, event: Opening | Closing) -> None:
        self.events.append(event)

    def next_orders(self) -> list[Order]:
        """The next batch, whose fills must be reported before asking again."""
        while self.stages or self.events:
            if self.stages:
                if orders := self._run(self.stages.popleft()):
                    return orders
            elif isinstance(event := self.events.popleft(), Opening):
                self._open(event)
            else:
                self._close(event)
        return []

    def fill(self, order: Order, quantity: Decimal, price: float, fee: float, day: int | None = None) -> None:
        """`day` is given for a fill that comes between two events, and so belongs to neither."""
        book, day = self.books[order.sizer], self.today if day is None else day
        book.fill(order, quantity, price, fee)
        instrument, units = book.instruments[order.symbol], float(quantity)
        quoted = order.quote.quoted if instrument.settles_daily else price
        value = abs(units * quoted) * instrument.multiplier
        pressure = book.plan.pressure(order.symbol, abs(units)) if order.reason == book.plan.reason else 0.0
        self.journal.fills.append(
            Fill(day, order.sizer, order.symbol, units, price, fee, quoted, value, str(order.reason), pressure)
        )

    def leave_unfilled(self, order: Order, left: Decimal) -> None:
        """This much of `order` will not fill now. Its symbol sits out the round, and is worked at its next price."""
        # A round closes only the targets that it has a price for.
        self.quotes = {symbol: quote for symbol, quote in self.quotes.items() if symbol != order.symbol}
        self.books[order.sizer].leave_unfilled(order, left)

    def drop_decision(self) -> None:
        """Forget the targets that are waiting, and decide afresh at the next session that allows it."""
        for book in self.books.values():
            book.plan.drop()
        self.pipeline.schedule.start_again()

    def needs_prices(self) -> set[str]:
        """The symbols whose price matters to an order that is waiting: its own, and its book's holdings."""
        symbols: set[str] = set()
        for book in self.books.values():
            if book.plan.weights or book.plan.wanted:
                symbols.update(book.plan.waiting, book.ledger.positions)
        return symbols

    def _open(self, opening: Opening) -> None:
        self.today, self.quotes = opening.day, opening.quotes
        if opening.actions is not None and self.actions is None:
            self.actions = opening.actions
            self._book_actions(opening.actions)
        for book in self.books.values():
            book.note_the_open()
        self.stages.extend(ROUND)

    def _close(self, closing: Closing) -> None:
        step = self.pipeline.step(closing.bars)
        if step is None:
            return
        if not closing.may_decide:
            step = step._replace(targets={})
        self.today = step.session.day
        if self.trading:
            self._book_overnight(step)
        self.journal.add(step)
        self.check_close()
        self.trading = self.trading or TRADED in step.targets
        if self.trading:
            self._plan_the_close(closing, step)
        self.day, self.actions = step.session.day, None

    def _book_overnight(self, step: Step) -> None:
        events = step.session.events
        if self.actions is None and events.actions:
            self._book_actions(events.actions)
        events.jumps = [self._weighed(jump) for jump in events.jumps]
        assert self.day is not None
        rate, days = self.rate(self.day), step.session.day - self.day
        for book in self.books.values():
            ledger = book.ledger
            ledger.accrue(0.0 if book.standing == Standing.RUIN else rate, days)
            if np.count_nonzero(ledger.borrow_fees):
                self.journal.borrowing.append(
                    Borrowing(step.session.day, book.sizer, ledger.borrowed_slots, ledger.pay_for_borrowing(days))
                )
            for symbol, price in events.resumed.items():
                self._record(book, book.resume(symbol, price))

    def _weighed(self, jump: Jump) -> Jump:
        price = jump.previous / (jump.ratio if jump.is_rescaled else 1.0)
        weights = (book.weight_in(jump.symbol, price, as_carried=jump.day < self.today) for book in self.books.values())
        return jump._replace(weight=max(weights))

    def _plan_the_close(self, closing: Closing, step: Step) -> None:
        bars, events = closing.bars, step.session.events
        if events.delisted:
            self.delisted = events.delisted
            self.stages.append(Stage.DELIST)
        if bars.rolled is not None and bars.rolled.any():
            rolled = (bars.symbols[row] for row in bars.rolled.nonzero()[0])
            self.rolled = {symbol: self.market.last_quote(symbol) for symbol in rolled}
            self.stages.extend((Stage.ROLL_OUT, Stage.ROLL_IN))
        if closing.quotes:
            self.quotes = {
                symbol: quote._replace(locked=events.locked.get(symbol, quote.locked))
                for symbol, quote in closing.quotes.items()
                if symbol not in events.halted
            }
            self.stages.extend(ROUND)
        self.stages.append(Stage.MARK)
        if TRADED in step.targets:
            targets, names = step.targets[TRADED], self.market.listings.symbols
            symbols = [names[slot] for slot in targets.slots.tolist()]
            assert step.liquidity
            slots, volume, _, volatility = (column.tolist() for column in step.liquidity)
            self.liquidity = {
                names[slot]: (usual, 0.0 if math.isnan(daily) else daily)
                for slot, usual, daily in zip(slots, volume, volatility, strict=True)
                if usual > 0
            }
            self.decision = {
                sizer: dict(zip(symbols, weights.tolist(), strict=True))
                for sizer, weights in zip(self.books, targets.weights, strict=True)
            }
            self.stages.append(Stage.DECIDE)

    def _run(self, stage: Stage) -> list[Order]:
        orders: list[Order] = []
        for book in self.books.values():
            match stage:
                case Stage.MARK:
                    self._mark(book)
                case Stage.REDUCE if not book.plan.waiting.isdisjoint(self.quotes):
                    orders += book.plan.reductions(self.quotes, self._last_quote)
                case Stage.INCREASE:
                    orders += book.plan.increases(self.quotes, self._last_quote)
                case Stage.LAST_INCREASE:
                    orders += book.plan.last_increase(self.quotes)
                case Stage.END_ROUND:
                    book.plan.end_round(self.quotes)
                case Stage.DELIST:
                    for symbol, quote in self.delisted.items():
                        orders += book.delist(symbol, quote)
                case Stage.ROLL_OUT:
                    orders += book.roll_out(self.rolled)
                case Stage.ROLL_IN:
                    orders += book.roll_in(self.rolled)
                case Stage.DECIDE:
                    self._decide(book, self.decision.pop(book.sizer))
        return orders

    def _mark(self, book: Book) -> None:
        ledger, plan, market = book.ledger, book.plan, self.market
        holdings, values = ledger.mark(market.price, market.close, market.listings.slot)
        mark = Mark(
            self.today, book.sizer, ledger.free_cash, ledger.equity, ledger.interest, plan.take_rounded_off(),
            holdings, values, ledger.short_profit,
        )  # fmt: skip
        self.journal.marks.append(mark)
        if alarm := book.check_standing():
            self.journal.alarms.append(Alarm(self.today, book.sizer, alarm))

    def _decide(self, book: Book, weights: dict[str, float]) -> None:
        if book.standing == Standing.SOUND:
            self.pipeline.counts["orders_replaced_before_they_filled"] += len(book.plan.waiting)
            book.plan.replace(weights, self.liquidity)
        if not self.decision:
            self.liquidity = {}

    def _book_actions(self, actions: dict[str, CorporateAction]) -> None:
        for book in self.books.values():
            for symbol, action in actions.items():
                if symbol in book.ledger.positions or action.split != 1:
                    self._record(book, book.apply(symbol, action))

    def _record(self, book: Book, postings: list[Posting]) -> None:
        for symbol, kind, quantity, cash in postings:
            self.journal.actions.append(Action(self.today, book.sizer, symbol, kind, float(quantity), cash))

    def _last_quote(self, symbol: str) -> Quote:
        """Before the close, the last price is yesterday's, and does not yet allow for today's actions."""
        if self.actions and symbol in self.actions:
            price = self.actions[symbol].price_after
            return Quote(price, price)
        return self.market.last_quote(symbol)
