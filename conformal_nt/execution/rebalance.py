"""From weights and positions to the orders of one sync."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from conformal_nt.errors import InputError
from conformal_nt.execution.broker_terms import Listing
from conformal_nt.execution.decision import Decision
from conformal_nt.execution.reconciling import plain
from conformal_nt.execution.record import Record, Target
from conformal_nt.market.quotes import Quote
from conformal_nt.trading.instruments import Instruments
from conformal_nt.trading.rehearsal import rehearsed_positions
from conformal_nt.trading.sizes import FLAT, increase, most_gross, reduction, venue_orders

FAR_LARGER = 3
FURTHEST_QUOTE = 1.5  # times the last close, or that many times less
NEGLIGIBLE = 0.01  # of equity
TOO_SMALL = "under the broker's smallest order"
UNFUNDED = "waiting for reductions that have not filled"

type Positions = Mapping[str, Decimal]


class Change(NamedTuple):
    listing: Listing
    quantity: Decimal
    price: float

    @property
    def value(self) -> float:
        return abs(float(self.quantity)) * self.price * self.listing.terms.multiplier


class Rebalance:
    """`blocked` says why an instrument cannot be traded now. `obstacles` adds why others got less than they need."""

    def __init__(
        self,
        decision: Decision,
        record: Record,
        listings: Mapping[str, Listing],
        quotes: Mapping[str, float],
        blocked: Mapping[str, str],
    ) -> None:
        self.decision, self.record, self.listings = decision, record, listings
        self.equity = record.connection.equity(decision.equity)
        self.blocked = dict(blocked)
        self.prices: dict[str, float] = {}
        weights: dict[str, float] = {}
        for name, listing in listings.items():
            close = decision.closes.get(listing.symbol, 0.0)
            quote = self.prices[name] = quotes.get(name, close)
            if listing.is_current and listing.symbol in decision.weights:
                weights[name] = decision.weights[listing.symbol]
            if name in weights and _are_far_apart(quote, close):
                self.blocked[name] = (
                    f"the broker's price of {quote:.6g} is far from the last close of {close:.6g}: it may be another "
                    "instrument, another unit or a split"
                )
                self.prices[name] = close
        held = {name: quantity for name, quantity in record.positions().items() if name in listings}
        reached = self._reached(weights, held)
        self.targets = {
            name: self._target(listing, weights.get(name, 0.0), reached.get(name, FLAT), held.get(name, FLAT))
            for name, listing in listings.items()
        }
        self.obstacles = dict(self.blocked)

    def reductions(self, held: Positions) -> list[Change]:
        """A flip stops at zero here."""
        wanted = self._excess(held)
        return [part for name in wanted if name not in self.blocked for part in self._orders(name, wanted[name], held)]

    def increases(self, held: Positions) -> list[Change]:
        """As far as the reductions that have filled make room for them."""
        wanted, paid = {}, self.record.paid_in_units()
        for name, target in self.targets.items():
            change = increase(held.get(name, FLAT) + paid[target.decision, name], target.quantity)
            if change and name not in self.blocked:
                wanted[name] = change
        needed = self._value(wanted)
        leverage = sum(map(abs, self.decision.weights.values()))
        spare = self.equity * (most_gross(self.decision.rules.gross, leverage, sale_waits=True) - leverage)
        # The other side of a flip that is stuck is not being bought, which leaves its room to the rest.
        stuck = {name: one.quantity for name, one in self.targets.items() if one.quantity * held.get(name, FLAT) < 0}
        shortfall = self._value(self._excess(held)) - spare - self._value(stuck)
        if needed and shortfall > NEGLIGIBLE * self.equity:
            share = 1 - shortfall / needed if needed - shortfall > NEGLIGIBLE * self.equity else 0.0
            self.obstacles |= dict.fromkeys(wanted, UNFUNDED)
            wanted = {name: quantity * Decimal(share) for name, quantity in wanted.items()}
        return [part for name, quantity in wanted.items() for part in self._orders(name, quantity, held)]

    def rehearsed(self, held: Positions) -> list[Change]:
        """Both rounds, if every order were to fill."""
        reductions, after = self.reductions(held), dict(held)
        for change in reductions:
            after[change.listing.id] += change.quantity
        return reductions + self.increases(after)

    def refuse_outsized(self, held: Positions) -> None:
        """A position that was once a target can always be closed, whatever its price has done since."""
        past = {one.instrument: one for _, one in sorted(self.record.targets.items()) if one.quantity}
        targets = [*self.targets.values(), *(past[name] for name in held.keys() & past.keys() & self.listings.keys())]
        sizes = [abs(float(one.quantity)) * max(one.notional, self._notional(one.instrument)) for one in targets]
        largest = max([*sizes, *(abs(weight) * self.equity for weight in self.decision.weights.values())], default=0)
        for name, quantity in self._excess(held).items():
            if (value := self._value({name: quantity})) > FAR_LARGER * (largest or self.equity):
                raise InputError(
                    f"nothing was sent: an order for {plain(quantity)} of {name}, worth {value:,.0f}, is far larger "
                    f"than any target (the largest is {largest:,.0f}). Check the capital, or reduce the position at "
                    "the broker and run `broker adopt`"
                )

    def _reached(self, weights: dict[str, float], held: Positions) -> dict[str, Decimal]:
        """The simulator's positions for these weights. One that the broker finds too small still shows as missed."""
        terms = {
            name: replace(listing.terms, min_quantity=FLAT, min_notional=0.0) for name, listing in self.listings.items()
        }
        instruments = Instruments(self.decision.instruments.usual, terms)
        quotes = {name: Quote(price, price) for name, price in self.prices.items()}
        return rehearsed_positions(weights, held, self.equity, quotes, instruments, self.decision.rules)

    def _target(self, listing: Listing, weight: float, quantity: Decimal, held: Decimal) -> Target:
        assert self.decision.day is not None
        day, capital, notional = self.decision.day, self.record.connection.capital, self._notional(listing.id)
        sized = self.record.targets.get((day, listing.id))
        # A quantity that is still being worked must not outlive a split.
        is_outdated = sized and sized.quantity != held and _are_far_apart(sized.notional, notional)
        if sized and (sized.weight, sized.capital) == (weight, capital) and not is_outdated:
            return sized
        return Target(day, listing.id, listing.symbol, weight, capital, quantity if weight else FLAT, notional)

    def _excess(self, held: Positions) -> dict[str, Decimal]:
        excess = {name: reduction(held.get(name, FLAT), target.quantity) for name, target in self.targets.items()}
        return {name: change for name, change in excess.items() if change}

    def _orders(self, name: str, wanted: Decimal, held: Positions) -> list[Change]:
        listing = self.listings[name]
        parts = venue_orders(listing.terms, wanted, held.get(name, FLAT), self._notional(name), listing.step)
        if wanted and not parts:
            self.obstacles.setdefault(name, TOO_SMALL)
        return [Change(listing, part, self.prices[name]) for part in parts]

    def _notional(self, name: str) -> float:
        return self.prices[name] * self.listings[name].terms.multiplier

    def _value(self, quantities: Positions) -> float:
        return sum(abs(float(quantity)) * self._notional(name) for name, quantity in quantities.items())


def _are_far_apart(price: float, other: float) -> bool:
    return max(price, other) > FURTHEST_QUOTE * min(price, other)
