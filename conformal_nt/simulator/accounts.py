"""A venue's instruments, fees and money, and the check that it agrees with our ledger."""

from typing import Any
from urllib.parse import quote, unquote

from nautilus_trader.execution import FeeModel
from nautilus_trader.model import (
    FIXED_PRECISION,
    AccountType,
    AssetClass,
    Currency,
    Equity,
    FuturesContract,
    InstrumentId,
    Money,
    Price,
    Quantity,
    Symbol,
    Venue,
)

from conformal_nt.errors import RunError
from conformal_nt.settings.run import Settings
from conformal_nt.strategies.execution import QUOTED_TAG, RESTORE_TAG
from conformal_nt.trading.book import Book

USD = Currency.from_str("USD")
PRECISION = min(12, FIXED_PRECISION)
NEVER = 2**62


class Fees(FeeModel):
    """Charges a book's costs. An order that only restores a saved position is free."""

    def __init__(self, book: Book) -> None:
        self.costs, self.futures = book.costs, book.futures

    def get_commission(self, order: Any, quantity: Quantity, price: Price, instrument: Any) -> Money:
        filled = quoted = price.as_double()
        for tag in order.tags or ():
            if tag == RESTORE_TAG:
                return Money(0, USD)
            quoted = float(tag.removeprefix(QUOTED_TAG))
        multiplier = instrument.multiplier.as_double() if self.futures else 0.0
        return Money(self.costs.fee(quantity.as_double(), filled, quoted, multiplier), USD)


class VenueAccount:
    """One book's venue. Its account holds some headroom beyond the ledger's cash, which no order is sized from."""

    def __init__(self, name: str, book: Book, symbols: list[str]) -> None:
        self.venue, self.book = Venue(name), book
        # Quoted, because the engine's message bus reads * and ? in a symbol as wildcards.
        self.ids = {symbol: InstrumentId(Symbol(quote(symbol)), self.venue) for symbol in symbols}
        self.account_type = AccountType.MARGIN if book.futures else AccountType.CASH
        self.fees = Fees(book)
        self.headroom = _headroom(book.settings)
        self._opening_positions = len(book.ledger.positions)

    def instrument(self, symbol: str) -> Any:
        one = self.ids[symbol]
        common: dict[str, Any] = {
            "instrument_id": one,
            "raw_symbol": one.symbol,
            "currency": USD,
            "price_precision": PRECISION,
            "price_increment": Price(10.0**-PRECISION, PRECISION),
            "ts_event": 0,
            "ts_init": 0,
        }
        if not self.book.futures:
            return Equity(**common)
        return FuturesContract(
            **common,
            asset_class=AssetClass.COMMODITY,
            underlying=one.symbol.value,
            activation_ns=0,
            expiration_ns=NEVER,
            multiplier=Quantity(self.book.ledger.multiplier(symbol), 9),
            lot_size=Quantity.from_int(1),
        )

    def balance(self, equity: float) -> Money:
        """What the account starts with, flat, when the book is worth `equity`."""
        return Money(equity + self.headroom, USD)

    def reconcile(self, cache: Any) -> None:
        """The engine keeps its own books. They must match ours, but for its rounding of each fill to the cent."""
        ledger = self.book.ledger
        positions = cache.positions_open(self.venue)
        held = {unquote(position.instrument_id.symbol.value): round(position.signed_qty) for position in positions}
        cash = cache.account_for_venue(self.venue).balance_total(USD).as_double() - self.headroom + ledger.interest
        if self.book.futures:
            cash -= sum(one.signed_qty * one.multiplier.as_double() * one.avg_px_open for one in positions)
        if held != ledger.positions or abs(cash - ledger.cash) > 0.01 * (ledger.fills + self._opening_positions + 2):
            raise RunError(
                f"the engine's books (cash {cash:.2f}, {held}) differ from the ledger's "
                f"(cash {ledger.cash:.2f}, {ledger.positions})"
            )


def _headroom(settings: Settings) -> float:
    # A simulated account neither earns interest nor lends, so the money for either has to be there from the start.
    return min(1000 * settings.cash, 1e12) if settings.risk_free is not None or settings.max_leverage > 1 else 1000.0
