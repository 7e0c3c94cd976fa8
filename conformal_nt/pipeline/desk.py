"""The pipeline with a book for each sizer: everything that the strategy does, short of talking to the engine."""

from collections.abc import Callable, Collection, Iterator, Mapping

from conformal_nt.pipeline.journal import Fill, Journal, Mark
from conformal_nt.pipeline.market import Closes
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.state import Stateful
from conformal_nt.trading.book import Book, Order, Quote

type Batches = Iterator[tuple[str, list[Order]]]


class Desk(Stateful):
    """`open` and `close` yield each sizer's orders in batches. Report a batch's fills before asking for the next."""

    saved = ("pipeline", "all_books", "day", "trading")

    def __init__(self, pipeline: Pipeline, multipliers: dict[str, float] | None, rate: Callable[[int], float]) -> None:
        self.pipeline, self.market, self.rate = pipeline, pipeline.market, rate
        self.books = {name: Book(pipeline.settings, multipliers) for name in pipeline.sizers}
        self.all_books = tuple(self.books.values())
        self.journal = Journal()
        self.day: int | None = None  # the last session closed
        self.trading = False
        self._today = 0
        self._opening_positions: dict[str, dict[str, int]] = {}

    def open(self, day: int, quotes: Mapping[str, Quote]) -> Batches:
        """Carry out what is waiting at the opening prices."""
        self._today = day
        for name, book in self.books.items():
            self._opening_positions.setdefault(name, dict(book.ledger.positions))
            yield from self._execute(name, quotes)

    def close(
        self, closes: Closes, quotes: Mapping[str, Quote], rolled: Collection[str] = (), *, may_trade: bool = True
    ) -> Batches:
        """Take in a session's bars, trade what had no open at `quotes`, mark the books and decide."""
        step = self.pipeline.step(closes)
        if step is None:
            return
        if step.rebalance and not may_trade:
            step = step._replace(rebalance=False)
        self.journal.add(step)
        day = self._today = closes.day
        market = self.market
        self.trading = self.trading or step.rebalance
        if self.trading:
            rate = 0.0 if self.day is None else self.rate(self.day)
            for name, book in self.books.items():
                interest = book.ledger.accrue(rate, day - (self.day or day)) if rate else 0.0
                for slot in step.delisted:
                    yield name, book.drop(market.symbols[slot], float(market.quoted[slot]))
                if rolled:
                    yield from self._roll(name, rolled)
                if quotes:
                    yield from self._execute(name, quotes)
                book.ledger.idle, equity = book.ledger.mark(market.marks, market.slot)
                self.journal.marks.append(Mark(day, name, book.ledger.idle, equity, interest))
        if step.rebalance:
            assert step.basket is not None
            symbols = [market.symbols[slot] for slot in step.basket]
            for book, weights in zip(self.all_books, step.weights, strict=True):
                self.pipeline.counts["orders_replaced_before_they_filled"] += len(book.waiting)
                book.decide(dict(zip(symbols, weights.tolist(), strict=True)))
        self._opening_positions.clear()
        self.day = day

    def fill(self, sizer: str, order: Order, quantity: int, price: float, fee: float) -> None:
        book = self.books[sizer]
        book.fill(order, quantity, price, fee)
        symbol, _, quoted, reason = order
        value = abs(quantity) * book.unit_value(symbol, price, quoted)
        self.journal.fills.append(Fill(self._today, sizer, symbol, quantity, price, fee, quoted, value, reason))

    def needs_prices(self) -> set[str]:
        """The symbols whose price matters to an order that is waiting: its own, and its book's holdings."""
        symbols: set[str] = set()
        for book in self.all_books:
            if book.weights or book.wanted:
                symbols.update(book.weights, book.wanted, book.ledger.positions)
        return symbols

    def last_quote(self, symbol: str) -> Quote:
        slot = self.market.slot[symbol]
        return Quote(float(self.market.marks[slot]), float(self.market.quoted[slot]))

    def _execute(self, name: str, quotes: Mapping[str, Quote]) -> Batches:
        book = self.books[name]
        if not book.waiting.isdisjoint(quotes):
            for orders in book.execute(quotes, lambda symbol: self.last_quote(symbol).price):
                yield name, orders

    def _roll(self, name: str, rolled: Collection[str]) -> Batches:
        """Sell and buy back the contracts that were carried into the day on which the front contract changed."""
        positions = self.books[name].ledger.positions
        carried = self._opening_positions.get(name, positions)
        sizes = {symbol: min(carried.get(symbol, 0), held) for symbol, held in positions.items() if symbol in rolled}
        for side in (-1, 1):
            yield (
                name,
                [
                    Order(symbol, side * size, self.last_quote(symbol).quoted, "roll")
                    for symbol, size in sizes.items()
                    if size
                ],
            )
