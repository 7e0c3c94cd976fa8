"""Target weights to orders in whole shares or contracts."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from conformal_nt.errors import InputError
from conformal_nt.settings.run import Settings
from conformal_nt.state import Stateful
from conformal_nt.trading.costs import Costs
from conformal_nt.trading.ledger import Ledger

MOST_LOST_TO_ROUNDING = 0.2


class Quote(NamedTuple):
    price: float
    """Adjusted, or back-adjusted for futures."""
    quoted: float
    """The same price as the screen showed it."""
    volume: float = math.inf
    slippage: float = 0.0
    """How far above `price` the venue may fill."""


class Order(NamedTuple):
    symbol: str
    quantity: int
    quoted: float
    reason: str = "rebalance"


class AccountTooSmall(InputError):
    """Whole contracts cannot follow the weights."""


class Book(Stateful):
    """One sizer's ledger and the decision that it has yet to carry out.

    A weight becomes a quantity at the first price after the decision. It is then worked until it is reached, or the
    cash runs out, or a later decision replaces it.
    """

    saved = ("ledger", "weights", "wanted", "leverage", "fee_surprise")

    def __init__(self, settings: Settings, multipliers: dict[str, float] | None) -> None:
        self.settings = settings
        self.costs = Costs.of(settings)
        self.ledger = Ledger(settings.cash, multipliers)
        self.futures = bool(multipliers)
        self.weights: dict[str, float] = {}
        self.wanted: dict[str, int] = {}
        self.leverage = 1.0
        self.foreign_venue = False  # whether the venue may charge other fees than `costs`
        self.venue_cash: Callable[[], float] = lambda: math.inf  # a shared account may have less than the ledger
        self.fee_surprise = 0.0  # by how much the venue's last fee exceeded ours, as a share of value

    @property
    def waiting(self) -> set[str]:
        return self.weights.keys() | self.wanted.keys()

    def decide(self, weights: dict[str, float]) -> None:
        """Replace whatever was waiting."""
        self.weights, self.wanted = dict.fromkeys(self.ledger.positions, 0.0) | weights, {}
        self.leverage = sum(weights.values())

    def drop(self, symbol: str, quoted: float) -> list[Order]:
        """Forget a delisted symbol, and close its position."""
        self.weights.pop(symbol, None)
        self.wanted.pop(symbol, None)
        held = self.ledger.positions.get(symbol)
        return [Order(symbol, -held, quoted, "delisting")] if held else []

    def fee(self, symbol: str, quantity: int, quote: Quote) -> float:
        return self.costs.fee(
            quantity, quote.price, quote.quoted, self.ledger.multiplier(symbol) if self.futures else 0.0
        )

    def fill(self, order: Order, quantity: int, price: float, fee: float) -> None:
        self.ledger.fill(order.symbol, quantity, price, fee)
        if self.foreign_venue and not self.futures:
            surprise = fee - self.fee(order.symbol, abs(quantity), Quote(price, order.quoted))
            self.fee_surprise = (surprise - 0.01) / abs(quantity * price) if surprise > 0.01 else 0.0

    def unit_value(self, symbol: str, price: float, quoted: float) -> float:
        return abs(quoted) * self.ledger.multiplier(symbol) if self.futures else price

    def target(self, symbol: str, weight: float, equity: float, quote: Quote) -> int:
        unit, held = self.unit_value(symbol, quote.price, quote.quoted), self.ledger.positions.get(symbol, 0)
        notional = max(equity, 0.0) * self.settings.gross
        if not unit or (held and weight and abs(weight * notional - held * unit) < self.settings.band * notional):
            return held if weight else 0
        return int(weight * notional / unit + 1e-9)

    def execute(self, quotes: Mapping[str, Quote], mark: Callable[[str], float]) -> Iterator[list[Order]]:
        """Batches of orders for the symbols in `quotes`. Book each batch's fills before asking for the next."""
        positions, wanted = self.ledger.positions, self.wanted
        equity = self.ledger.cash + sum(
            held * self.ledger.multiplier(symbol) * (quotes[symbol].price if symbol in quotes else mark(symbol))
            for symbol, held in positions.items()
        )
        priced = {symbol: self.weights.pop(symbol) for symbol in sorted(self.weights) if symbol in quotes}
        wanted.update(
            {symbol: self.target(symbol, weight, equity, quotes[symbol]) for symbol, weight in priced.items()}
        )
        if self.futures and equity > 0:
            self._check_tracking(priced, quotes, equity)

        changes = {symbol: self._change(symbol, quotes[symbol]) for symbol in wanted if symbol in quotes}
        yield [
            Order(symbol, change, quotes[symbol].quoted)
            for symbol, change in changes.items()
            if change < 0 and self._pays_its_fee(symbol, -change, quotes[symbol])
        ]
        buys = {symbol: change for symbol, change in changes.items() if change > 0}
        yield from self._buy(buys, quotes, equity * max(self.leverage - 1 - 1e-9, 0.0))

        # A buy that ran short of cash tries again only while a sale that could fund it is still waiting.
        selling = any(wanted.get(symbol, 0) < positions.get(symbol, 0) for symbol in self.waiting)
        for symbol, change in changes.items():
            left = wanted[symbol] - positions.get(symbol, 0)
            if not left or not (abs(change) == self._capacity(quotes[symbol]) or (left > 0 and selling)):
                del wanted[symbol]

    def _change(self, symbol: str, quote: Quote) -> int:
        change = self.wanted[symbol] - self.ledger.positions.get(symbol, 0)
        return change if abs(change) <= (capacity := self._capacity(quote)) else int(math.copysign(capacity, change))

    def _capacity(self, quote: Quote) -> float:
        share = self.settings.max_volume_share
        if share is None or quote.volume == math.inf:
            return math.inf
        return int(share * quote.volume * (1.0 if self.futures else quote.quoted / quote.price))

    def _pays_its_fee(self, symbol: str, quantity: int, quote: Quote) -> bool:
        """A minimum fee can exceed a tiny sale's proceeds, which would overdraw an account that has no cash."""
        return self.futures or not self.costs.minimum or quantity * quote.price >= self.fee(symbol, quantity, quote)

    def _buy(self, buys: dict[str, int], quotes: Mapping[str, Quote], credit: float) -> Iterator[list[Order]]:
        if not buys:
            return
        if not self.futures:
            buys = self._affordable(buys, quotes, credit)
        if self.foreign_venue and not self.futures:
            # The largest order goes last, sized from what the others really cost there.
            last = max(buys, key=lambda symbol: buys[symbol] * quotes[symbol].price)
            yield _orders({symbol: quantity for symbol, quantity in buys.items() if symbol != last}, quotes)
            buys = self._affordable({last: buys[last]}, quotes, credit)
        yield _orders(buys, quotes)

    def _affordable(self, buys: dict[str, int], quotes: Mapping[str, Quote], credit: float) -> dict[str, int]:
        """`buys`, shrunk in proportion until they and their fees fit."""
        cash = min(self.ledger.cash + credit, self.venue_cash() - 0.01 * len(buys))  # a venue rounds to cents
        while True:
            cost = sum(
                quantity * (quotes[symbol].price * (1 + self.fee_surprise) + quotes[symbol].slippage)
                + self.fee(symbol, quantity, quotes[symbol])
                for symbol, quantity in buys.items()
                if quantity
            )
            if cost <= cash or not cost:
                return buys
            buys = {symbol: int(quantity * max(cash, 0.0) / cost) for symbol, quantity in buys.items()}

    def _check_tracking(self, weights: dict[str, float], quotes: Mapping[str, Quote], equity: float) -> None:
        notional = equity * self.settings.gross
        units = {symbol: self.unit_value(symbol, *quotes[symbol][:2]) for symbol, weight in weights.items() if weight}
        lost = sum(weights[symbol] * notional % unit for symbol, unit in units.items() if unit) / notional
        if lost > MOST_LOST_TO_ROUNDING:
            raise AccountTooSmall(
                f"with equity of {equity:,.0f}, rounding to whole contracts leaves {lost:.0%} of the notional "
                f"uninvested (the limit is {MOST_LOST_TO_ROUNDING:.0%}); this basket needs "
                f"{capital_needed(sum(units.values()), self.settings):,.0f}"
            )


def _orders(quantities: dict[str, int], quotes: Mapping[str, Quote]) -> list[Order]:
    return [Order(symbol, quantity, quotes[symbol].quoted) for symbol, quantity in quantities.items() if quantity]


def capital_needed(one_of_each: float, settings: Settings) -> float:
    """Equity at which rounding a basket down stays within the limit, to two figures."""
    needed = one_of_each / MOST_LOST_TO_ROUNDING / settings.gross
    step = 10.0 ** (math.floor(math.log10(needed)) - 1)
    return math.ceil(needed / step) * step
