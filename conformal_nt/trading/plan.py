"""Target weights to orders."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from conformal_nt.errors import InputError
from conformal_nt.market.quotes import Quote
from conformal_nt.state import Stateful
from conformal_nt.trading.costs import Costs
from conformal_nt.trading.instruments import WHOLE, in_steps
from conformal_nt.trading.ledger import Ledger
from conformal_nt.trading.orders import Order, Reason
from conformal_nt.trading.sizes import FLAT, increase, is_large_enough, most_gross, reduction, wanted_quantity

MOST_LOST_TO_CONTRACTS = 0.2
ALL_BUT_LOST = 0.01  # of the first equity: for a book that is down to this, more cash is not the answer

type Quotes = Mapping[str, Quote]
type LastQuote = Callable[[str], Quote]


@dataclass(frozen=True, slots=True)
class TradingRules:
    """How a book turns its weights into orders.

    Args:
        gross: The sum of the weights' sizes when the book is fully invested.
        band: A position stays as it is when its weight is this share of `gross` from its target, or closer.
        max_volume_share: The most of a symbol's usual volume that one session's orders take.
        maintenance_margin: A book whose equity is under this share of its gross value is closed.
        venue_cash: Given for a venue that is not our own simulation. It may have less cash than the ledger, and other
            fees.
        most_lost_to_contracts: The share of the notional that rounding to whole contracts may leave uninvested.
    """

    costs: Costs
    gross: float = 1.0
    band: float = 0.0
    max_volume_share: float | None = None
    maintenance_margin: float = 0.0
    venue_cash: Callable[[], float] | None = None
    most_lost_to_contracts: float = MOST_LOST_TO_CONTRACTS


class AccountTooSmall(InputError):
    """Whole contracts cannot follow the weights."""


class Plan(Stateful):
    """The decision that a book has yet to carry out.

    A weight becomes a quantity at the first price after the decision. It is then worked until it is reached, or the
    cash runs out, or a later decision replaces it. Each time that there are prices, a round of work is four calls,
    with the fills booked between them: `reductions`, `increases`, `last_increase` and `end_round`.
    """

    saved = (
        *("weights", "wanted", "steps", "leverage", "basket_size", "usual_volume", "volatility", "reason"),
        *("unfunded", "rounded_off", "traded", "unfinished", "held_back", "credit", "fee_surprise"),
    )

    def __init__(self, sizer: str, ledger: Ledger, rules: TradingRules) -> None:
        self.sizer, self.ledger, self.rules, self.instruments = sizer, ledger, rules, ledger.instruments
        self.first_equity = ledger.cash
        self.weights: dict[str, float] = {}  # targets that have had no price yet
        self.wanted: dict[str, Decimal] = {}
        self.steps: dict[str, Decimal] = {}
        self.leverage = 1.0
        self.basket_size = 1
        self.usual_volume: dict[str, float] = {}
        self.volatility: dict[str, float] = {}
        self.reason = Reason.REBALANCE
        self.unfunded: set[str] = set()  # these wait for the proceeds of a sale
        self.rounded_off = 0.0  # the share of equity by which the user's own steps missed the targets
        # Of the present round:
        self.traded: dict[str, Decimal] = {}
        self.unfinished: set[str] = set()  # what the market, and not the cash, held back
        self.held_back: dict[str, Decimal] = {}
        self.credit = 0.0
        self.fee_surprise = 0.0  # by how much the venue's last fee exceeded ours, as a share of value

    @property
    def waiting(self) -> set[str]:
        return self.weights.keys() | self.wanted.keys()

    @property
    def sale_waits(self) -> bool:
        """A position whose target has had no price yet counts as one to be sold."""
        positions = self.ledger.positions
        return not self.weights.keys().isdisjoint(positions) or any(
            reduction(held, wanted)
            for symbol, held in positions.items()
            if (wanted := self.wanted.get(symbol, held)) != held
        )

    def replace(
        self, weights: dict[str, float], liquidity: Mapping[str, tuple[float, float]], reason: Reason = Reason.REBALANCE
    ) -> None:
        """Work towards `weights`, whatever was waiting. Any other position is to be closed.

        `liquidity` has the usual volume and the daily volatility of the symbols whose volume is known.
        """
        self.weights = dict.fromkeys(self.ledger.positions, 0.0) | weights
        self.wanted, self.steps, self.unfunded = {}, {}, set()
        self.leverage, self.basket_size = sum(map(abs, weights.values())), max(len(weights), 1)
        involved = [symbol for symbol in self.weights if symbol in liquidity]
        self.usual_volume = {symbol: liquidity[symbol][0] for symbol in involved}
        self.volatility = {symbol: liquidity[symbol][1] for symbol in involved}
        self.reason = reason

    def forget(self, symbol: str) -> None:
        self.weights.pop(symbol, None)
        self.wanted.pop(symbol, None)

    def drop(self) -> None:
        """Forget every target."""
        self.weights, self.wanted = {}, {}

    def keep_at(self, symbol: str, quantity: Decimal) -> None:
        """Work back to `quantity`, unless the symbol already has a target."""
        if symbol not in self.waiting:
            self.wanted[symbol] = quantity

    def try_again(self, order: Order) -> None:
        """`order` did not fill, so it is worked at its symbol's next price."""
        self.unfunded.discard(order.symbol)
        self.held_back.pop(order.symbol, None)
        if order.reason == Reason.DELISTING:
            self.weights[order.symbol] = 0.0

    def take_rounded_off(self) -> float:
        rounded_off, self.rounded_off = self.rounded_off, 0.0
        return rounded_off

    def step(self, symbol: str, quote: Quote, equity: float) -> Decimal:
        instrument = self.instruments[symbol]
        return instrument.step(instrument.notional(quote), equity * (self.leverage or 1.0) / self.basket_size)

    def follow_split(self, symbol: str, ratio: float, step: Decimal) -> None:
        if symbol in self.wanted:
            self.wanted[symbol], self.steps[symbol] = in_steps(float(self.wanted[symbol]) * ratio, step), step
        if symbol in self.usual_volume:
            self.usual_volume[symbol] *= ratio

    def order(self, symbol: str, quantity: Decimal, quote: Quote, reason: Reason | None = None) -> Order:
        """`reason` is given for an order that the market forces, which has no impact of its own."""
        units = abs(float(quantity))
        fee = self._fee(symbol, units, quote, 0.0 if reason else self.pressure(symbol, units))
        return Order(self.sizer, symbol, quantity, quote, fee, reason or self.reason)

    def pressure(self, symbol: str, units: float) -> float:
        """Daily volatility times the root of an order's share of the usual volume; 0 if those are unknown."""
        return (
            self.volatility[symbol] * math.sqrt(units / self.usual_volume[symbol]) if symbol in self.volatility else 0.0
        )

    def reductions(self, quotes: Quotes, last_quote: LastQuote) -> list[Order]:
        """Start a round: turn weights into quantities, and bring positions down towards them."""
        values = self._values(quotes, last_quote)
        equity = self.ledger.cash + sum(values.values())
        self._price_targets(quotes, equity)

        # Long only and without leverage, the limit on increases is the cash. A short sale's proceeds are not for
        # spending, and it uses as much again.
        short = sum(value for symbol, value in values.items() if value < 0 and not self._settles_daily(symbol))
        limit = most_gross(self.rules.gross, self.leverage - 1e-9, sale_waits=False)
        self.credit = equity * (limit - 1) + 2 * short

        orders = []
        for symbol, wanted in self.wanted.items():
            change = reduction(self.ledger.held(symbol), wanted) if symbol in quotes else FLAT
            if change and (change := self._allowed(symbol, change, quotes[symbol])):
                orders.append(self.order(symbol, change, quotes[symbol]))
        return [order for order in orders if self._is_worth_sending(order)]

    def increases(self, quotes: Quotes, last_quote: LastQuote) -> list[Order]:
        """Open and add to positions, as far as the cash and the gross allow."""
        changes = {}
        for symbol, wanted in self.wanted.items():
            change = increase(self.ledger.held(symbol), wanted) if symbol in quotes else FLAT
            if change and symbol not in self.unfunded:
                changes[symbol] = self._allowed(symbol, change, quotes[symbol])
        if changes and (self.instruments.usual.settles_daily or self.sale_waits):  # where the cash is no limit
            changes = self._within_gross(changes, quotes, last_quote)
        orders = self._affordable(changes, quotes)
        if self.rules.venue_cash and orders:
            # The largest order goes last, sized from what the others really cost at this venue.
            largest = max(orders, key=lambda order: abs(float(order.quantity) * order.quote.price))
            orders.remove(largest)
            self.held_back = {largest.symbol: largest.quantity}
        return orders

    def last_increase(self, quotes: Quotes) -> list[Order]:
        changes, self.held_back = self.held_back, {}
        return self._affordable(changes, quotes)

    def end_round(self, quotes: Quotes) -> None:
        """Keep only what a later round can do more about."""
        held, sale_waits = self.ledger.held, bool(self.unfunded) and self.sale_waits
        for symbol in self.wanted.keys() & quotes.keys():
            goes_on = sale_waits if symbol in self.unfunded else symbol in self.unfinished
            if not goes_on or self.wanted[symbol] == held(symbol):
                del self.wanted[symbol]
        self.traded, self.unfinished = {}, set()

    def note_fill(self, order: Order, quantity: Decimal, price: float, fee: float) -> None:
        """Call this before the ledger books the fill."""
        symbol, held = order.symbol, self.ledger.held(order.symbol)
        if order.reason == self.reason:
            self.traded[symbol] = self.traded.get(symbol, FLAT) + abs(quantity)
        if held * quantity < 0 and order.reason != Reason.ROLL:
            self.unfunded.clear()
        if self._settles_daily(symbol):
            return
        value = float(quantity) * price * self.instruments[symbol].multiplier
        if held < 0 or held + quantity < 0:
            self.credit += 2 * value
        if self.rules.venue_cash and value:
            surprise = fee - self._fee(symbol, abs(float(quantity)), Quote(price, price)) - 0.01
            self.fee_surprise = max(surprise, 0.0) / abs(value)

    def _values(self, quotes: Quotes, last_quote: LastQuote) -> dict[str, float]:
        """Of each position, at the newest price that it has."""
        return {
            symbol: float(held) * self.instruments[symbol].multiplier * (quotes.get(symbol) or last_quote(symbol)).price
            for symbol, held in self.ledger.positions.items()
        }

    def _exposure(self, quantities: Mapping[str, Decimal], quotes: Quotes, last_quote: LastQuote) -> float:
        """The sum of their sizes, in money."""
        return sum(
            abs(float(units)) * self.instruments[symbol].notional(quotes.get(symbol) or last_quote(symbol))
            for symbol, units in quantities.items()
        )

    def _price_targets(self, quotes: Quotes, equity: float) -> None:
        equity = max(equity, 0.0)
        invested = equity * self.rules.gross
        lost_to_contracts = one_of_each = 0.0
        for symbol in sorted(self.weights.keys() & quotes.keys()):
            quote, weight, instrument = quotes[symbol], self.weights[symbol], self.instruments[symbol]
            notional, held = instrument.notional(quote), self.ledger.held(symbol)
            target, step = weight * equity, self.step(symbol, quote, equity)
            wanted = wanted_quantity(target, held, notional, step, self.rules.band * invested)
            if quote.locked * (wanted - held) > 0:
                continue  # this price is not to be had, so it sizes nothing
            self.wanted[symbol], self.steps[symbol] = wanted, step
            del self.weights[symbol]
            if target and notional and (instrument.size_step or instrument.min_notional):
                nearest = in_steps(target / notional, step)
                is_possible = is_large_enough(instrument, nearest, FLAT, notional)
                missed = abs(target - float(nearest) * notional) if is_possible else abs(target)
                self.rounded_off += missed / equity
                if instrument.settles_daily:
                    lost_to_contracts += missed
                    one_of_each += notional * float(step)
        is_all_but_lost = equity < ALL_BUT_LOST * self.first_equity
        if lost_to_contracts > self.rules.most_lost_to_contracts * invested and not is_all_but_lost:
            raise AccountTooSmall(
                f"with equity of {equity:,.0f}, rounding to whole contracts leaves "
                f"{lost_to_contracts / invested:.0%} of the notional uninvested (the limit is "
                f"{MOST_LOST_TO_CONTRACTS:.0%}); this basket needs {capital_needed(one_of_each, self.rules.gross):,.0f}"
            )

    def _allowed(self, symbol: str, change: Decimal, quote: Quote) -> Decimal:
        """As much of `change` as the market takes in this round."""
        capacity, share = quote.volume, self.rules.max_volume_share
        if quote.locked * change > 0:
            capacity = 0.0
        elif share is not None:
            capacity = min(capacity, share * self.usual_volume.get(symbol, math.inf))
        if capacity == math.inf:
            return change
        room = max(in_steps(capacity, self.steps.get(symbol, WHOLE)) - self.traded.get(symbol, FLAT), FLAT)
        if abs(change) <= room:
            return change
        self.unfinished.add(symbol)
        return room.copy_sign(change)

    def _within_gross(self, changes: dict[str, Decimal], quotes: Quotes, last_quote: LastQuote) -> dict[str, Decimal]:
        """`changes`, shrunk in proportion to the room that the positions and the new fees leave."""
        fees = sum(self.order(symbol, change, quotes[symbol]).fee for symbol, change in changes.items() if change)
        equity, sale_waits = self.ledger.cash + sum(self._values(quotes, last_quote).values()) - fees, self.sale_waits
        futures = self.instruments.usual.settles_daily
        limit = equity * most_gross(self.rules.gross, self.leverage, sale_waits=sale_waits, futures=futures)
        room = max(limit - self._exposure(self.ledger.positions, quotes, last_quote), 0.0)
        needed = self._exposure(changes, quotes, last_quote)
        if needed <= room:
            return changes
        return {symbol: self._shrunk(symbol, change, room / needed) for symbol, change in changes.items()}

    def _shrunk(self, symbol: str, change: Decimal, share: float) -> Decimal:
        self.unfunded.add(symbol)
        return in_steps(float(change) * share, self.steps.get(symbol, WHOLE), slack=0.0)

    def _affordable(self, changes: dict[str, Decimal], quotes: Quotes) -> list[Order]:
        """Orders for `changes`, shrunk in proportion until they and their fees fit."""
        cash = self.ledger.cash + self.credit
        if self.rules.venue_cash:
            cash = min(cash, self.rules.venue_cash() - 0.01 * len(changes))  # a venue rounds each fill to the cent
        while True:
            orders = [self.order(symbol, change, quotes[symbol]) for symbol, change in changes.items() if change]
            paid = [order for order in orders if not self._settles_daily(order.symbol)]
            cost = sum(map(self._outlay, paid))
            if cost <= cash or not cost:
                return [order for order in orders if self._is_worth_sending(order)]
            share = min(max(cash, 0.0) / cost, 1 - 1e-12)
            for order in paid:
                changes[order.symbol] = self._shrunk(order.symbol, order.quantity, share)

    def _outlay(self, order: Order) -> float:
        price = order.quote.price * (1 + self.fee_surprise) + order.quote.slippage
        return abs(float(order.quantity)) * price * self.instruments[order.symbol].multiplier + order.fee

    def _is_worth_sending(self, order: Order) -> bool:
        instrument, held = self.instruments[order.symbol], self.ledger.held(order.symbol)
        if not (instrument.min_notional or instrument.min_quantity or self.rules.costs.minimum):
            return True
        notional, flips = instrument.notional(order.quote), self.wanted.get(order.symbol, FLAT) * held < 0
        value = abs(float(order.quantity)) * notional
        if order.quantity < 0 and not instrument.settles_daily and value < order.fee and not flips:
            return False  # a minimum fee above a tiny sale's proceeds would overdraw an account that has no cash
        return is_large_enough(instrument, order.quantity, held, notional)

    def _fee(self, symbol: str, units: float, quote: Quote, pressure: float = 0.0) -> float:
        return self.rules.costs.fee(units, units * self.instruments[symbol].notional(quote), pressure)

    def _settles_daily(self, symbol: str) -> bool:
        return self.instruments[symbol].settles_daily


def capital_needed(one_of_each: float, gross: float) -> float:
    """The equity at which rounding a basket of contracts down stays within the limit, to two figures."""
    needed = one_of_each / MOST_LOST_TO_CONTRACTS / gross
    step = 10.0 ** (math.floor(math.log10(needed)) - 1)
    return math.ceil(needed / step) * step
