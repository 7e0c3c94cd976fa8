"""A simulated venue's instruments, fees and money, and the check that it agrees with our ledger."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from nautilus_trader.execution import FeeModel
from nautilus_trader.model import (
    FIXED_PRECISION,
    AssetClass,
    Cfd,
    ClientOrderId,
    Currency,
    FuturesContract,
    InstrumentId,
    Money,
    OrderFilled,
    Price,
    Quantity,
    Symbol,
    Venue,
)

from conformal_nt.engine.conventions import side_of
from conformal_nt.errors import InputError, RunError, option
from conformal_nt.trading.instruments import WHOLE, Instrument
from conformal_nt.trading.ledger import Ledger
from conformal_nt.trading.orders import Order
from conformal_nt.trading.sizes import FLAT

MONEY = Currency.from_str("USDT")  # for its eight decimals: dollars would round each fill to the cent
LARGEST = 10 ** (29 - FIXED_PRECISION) if FIXED_PRECISION > 9 else 9 * 10**9  # price, quantity or sum of money
HEADROOM = LARGEST // 2  # margin and ruin are the ledger's business, so the venue must never run out
NEVER = 2**62


@dataclass
class EngineSymbol:
    """How the engine knows a symbol. Its numbers have a fixed range, so a very cheap symbol trades there in lots."""

    id: InstrumentId
    lot: int
    size_precision: int

    def __post_init__(self) -> None:
        self.least_lots = WHOLE.scaleb(-self.size_precision)
        self.endless = Quantity(LARGEST, self.size_precision)
        self.most_lots = FLAT  # in one order so far; the engine's floats leave dust of it

    def price(self, price: float) -> Price:
        return Price(price * self.lot, FIXED_PRECISION)


def listing_of(symbol: str, venue: Venue, instrument: Instrument, lowest: float, highest: float) -> EngineSymbol:
    # Quoted, because the engine's message bus reads * and ? in a symbol as wildcards.
    name = InstrumentId(Symbol(quote(symbol)), venue)
    if instrument.settles_daily:
        return EngineSymbol(name, 1, 0)
    digits = max(min(math.ceil(-math.log10(lowest)), math.floor(math.log10(LARGEST / 10 / highest))), 0)
    # Enough decimals for a millionth of a dollar. More would only keep the dust of the engine's float positions.
    return EngineSymbol(name, 10**digits, min(math.ceil(math.log10(highest)) + digits + 6, FIXED_PRECISION))


class Fees(FeeModel):
    """Charges each order what its book's costs come to."""

    def __init__(self) -> None:
        self.due: dict[ClientOrderId, float] = {}

    def get_commission(self, order: Any, quantity: Quantity, price: Price, instrument: Any) -> Money:
        return Money(self.due.pop(order.client_order_id, 0.0), MONEY)


class VenueAccount:
    """One ledger's venue, with a margin account that starts flat.

    The engine knows nothing of splits, or of the positions that a paper account starts with. So before a symbol's
    next order, those units are transferred by an order that is free and off our books.
    """

    def __init__(self, name: str, ledger: Ledger, price_ranges: Mapping[str, tuple[float, float]]) -> None:
        self.venue, self.ledger, self.fees = Venue(name), ledger, Fees()
        self.listings = {
            symbol: listing_of(symbol, self.venue, ledger.instruments[symbol], *prices)
            for symbol, prices in price_ranges.items()
        }
        self.balance = Money(HEADROOM, MONEY)
        self._opening_cash = ledger.cash - ledger.posted_cash
        self._opening_units = defaultdict(Decimal, ledger.positions)
        self._transferred = defaultdict(Decimal, ledger.posted_units)
        self._transfer_cost = self._turnover = 0.0
        self._orders = 0

    def instrument(self, symbol: str) -> Any:
        listing, terms = self.listings[symbol], self.ledger.instruments[symbol]
        common: dict[str, Any] = {
            "instrument_id": listing.id,
            "raw_symbol": listing.id.symbol,
            "price_precision": FIXED_PRECISION,
            "price_increment": Price.from_decimal(WHOLE.scaleb(-FIXED_PRECISION)),
            "ts_event": 0,
            "ts_init": 0,
        }
        if terms.settles_daily:
            return FuturesContract(
                **common, asset_class=AssetClass.COMMODITY, underlying=listing.id.symbol.value, currency=MONEY,
                activation_ns=0, expiration_ns=NEVER, multiplier=Quantity(terms.multiplier, 9),
                lot_size=Quantity.from_int(1),
            )  # fmt: skip
        # Unlike the engine's Equity, its contract for difference takes fractions.
        return Cfd(
            **common, asset_class=AssetClass.EQUITY, quote_currency=MONEY, size_precision=listing.size_precision,
            size_increment=Quantity.from_decimal(listing.least_lots),
        )  # fmt: skip

    def engine_orders(self, order: Order, factory: Any) -> list[Any]:
        """What to submit, in turn. The fills of the last are those of `order`."""
        symbol, orders = order.symbol, []
        worth = order.quote.price * self.ledger.instruments[symbol].multiplier
        if units := self._untransferred(symbol):
            self._transferred[symbol] += units
            self._transfer_cost += float(units) * worth
            orders.append(self._market_order(symbol, units, worth, factory))
        orders.append(self._market_order(symbol, order.quantity, worth, factory))
        self.fees.due[orders[-1].client_order_id] = order.fee
        return orders

    def fee_of(self, order: Order, event: OrderFilled) -> float:
        """The engine's numbers are rounded copies of the order's, so a fill at its price is booked as the order."""
        listing = self.listings[order.symbol]
        if event.last_px != listing.price(order.quote.price):
            raise RunError(f"the engine filled {order.symbol} at {event.last_px}, and not at {order.quote.price}")
        fee = event.commission
        return fee.as_double() if fee else 0.0

    def reconcile(self, cache: Any) -> None:
        """The engine keeps its own books. They must match ours to half a cent, but for the rounding of its numbers."""
        ledger, tolerance = self.ledger, 0.005 + 1e-6 * self._orders + 1e-13 * self._turnover
        positions = {position.instrument_id: position for position in cache.positions_open(self.venue)}
        balance = float(cache.account_for_venue(self.venue).balance_total(MONEY).as_decimal() - HEADROOM)
        cost = sum(one.signed_qty * one.multiplier.as_double() * one.avg_px_open for one in positions.values())
        cash = self._opening_cash + balance - cost + self._transfer_cost + ledger.posted_cash
        if abs(cash - ledger.cash) > tolerance:
            raise RunError(f"the engine's cash of {cash:.2f} differs from the ledger's {ledger.cash:.2f}")
        for symbol, listing in self.listings.items():
            position = positions.get(listing.id)
            lots = float(ledger.held(symbol) - self._untransferred(symbol)) / listing.lot
            found = position.signed_qty if position else 0.0
            rounding = 1e-12 * max(position.peak_qty.as_double() if position else 0.0, float(listing.most_lots))
            if listing.size_precision:
                rounding += self._orders * 10.0**-listing.size_precision
            if abs(found - lots) > rounding:
                raise RunError(
                    f"the engine's position of {found * listing.lot:g} {symbol} differs from the ledger's "
                    f"{lots * listing.lot:g}"
                )

    def _untransferred(self, symbol: str) -> Decimal:
        outside = self._opening_units.get(symbol, FLAT) + self.ledger.posted_units.get(symbol, FLAT)
        return outside - self._transferred.get(symbol, FLAT)

    def _market_order(self, symbol: str, units: Decimal, worth: float, factory: Any) -> Any:
        listing = self.listings[symbol]
        lots = abs(units) if listing.lot == 1 else abs(units) / listing.lot
        if lots > listing.most_lots:
            listing.most_lots = lots
            if lots > LARGEST:
                raise InputError(
                    f"an order for {units:.3g} {symbol} is more than the engine can hold: lower {option('cash')}"
                )
        if lots < listing.least_lots:
            lots = listing.least_lots
        self._orders += 1
        self._turnover += abs(float(units) * worth)
        return factory.market(listing.id, side_of(units), Quantity.from_decimal_dp(lots, listing.size_precision))
