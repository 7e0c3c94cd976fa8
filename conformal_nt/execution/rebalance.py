"""From weights and positions to the orders of one sync."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from conformal_nt.errors import InputError
from conformal_nt.execution.broker_terms import Listing
from conformal_nt.execution.decision import Decision
from conformal_nt.execution.reconciling import plain
from conformal_nt.execution.record import Record, Target
from conformal_nt.trading.ledger import FLAT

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
        return abs(float(self.quantity)) * self.price * self.listing.multiplier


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
        self.targets: dict[str, Target] = {}
        held = record.positions()
        for name, listing in listings.items():
            close = decision.closes.get(listing.symbol, 0.0)
            quote = self.prices[name] = quotes.get(name, close)
            weight = decision.weights.get(listing.symbol, 0.0) if listing.is_current else 0.0
            if weight and _are_far_apart(quote, close):
                self.blocked[name] = (
                    f"the broker's price of {quote:.6g} is far from the last close of {close:.6g}: it may be another "
                    "instrument, another unit or a split"
                )
                self.prices[name] = close
            self.targets[name] = self._target(listing, weight, held.get(name, FLAT))
        self.obstacles = dict(self.blocked)

    def reductions(self, held: Positions) -> list[Change]:
        """A flip stops at zero here."""
        wanted = self._excess(held)
        return [part for name in wanted if name not in self.blocked for part in self._orders(name, wanted[name], held)]

    def increases(self, held: Positions) -> list[Change]:
        """As far as the reductions that have filled make room for them."""
        wanted, paid = {}, self.record.paid_in_units()
        for name, target in self.targets.items():
            position = held.get(name, FLAT) + paid[target.decision, name]
            if name not in self.blocked and abs(target.quantity) > abs(position) and target.quantity * position >= 0:
                wanted[name] = target.quantity - position
        needed = self._value(wanted)
        spare = max(self.equity * (1 - sum(map(abs, self.decision.weights.values()))), 0.0)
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

    def _target(self, listing: Listing, weight: float, held: Decimal) -> Target:
        assert self.decision.day is not None
        day, capital, notional = self.decision.day, self.record.connection.capital, self._notional(listing.id)
        sized = self.record.targets.get((day, listing.id))
        # A quantity that is still being worked must not outlive a split.
        is_outdated = sized and sized.quantity != held and _are_far_apart(sized.notional, notional)
        if sized and (sized.weight, sized.capital) == (weight, capital) and not is_outdated:
            return sized
        quantity = self.decision.quantity(listing.symbol, self.equity, notional, listing.step, held) if weight else FLAT
        return Target(day, listing.id, listing.symbol, weight, capital, quantity, notional)

    def _excess(self, held: Positions) -> dict[str, Decimal]:
        excess = {}
        for name, target in self.targets.items():
            position = held.get(name, FLAT)
            if target.quantity * position < 0:
                excess[name] = -position
            elif abs(target.quantity) < abs(position):
                excess[name] = target.quantity - position
        return excess

    def _orders(self, name: str, wanted: Decimal, held: Positions) -> list[Change]:
        """In whole steps, and in parts if the broker limits an order's size."""
        listing, notional = self.listings[name], self._notional(name)
        left, parts = abs(wanted) // listing.step * listing.step, []
        closes = wanted == -held.get(name, FLAT)
        while left:
            part = min(left, listing.largest_order(notional) or left)
            if not closes and (part < listing.min_quantity or float(part) * notional < listing.min_notional):
                self.obstacles.setdefault(name, TOO_SMALL)
                break
            parts.append(Change(listing, part.copy_sign(wanted), self.prices[name]))
            left -= part
        if 0 < abs(wanted) < listing.step:
            self.obstacles.setdefault(name, TOO_SMALL)
        return parts

    def _notional(self, name: str) -> float:
        return self.prices[name] * self.listings[name].multiplier

    def _value(self, quantities: Positions) -> float:
        return sum(abs(float(quantity)) * self._notional(name) for name, quantity in quantities.items())


def _are_far_apart(price: float, other: float) -> bool:
    return max(price, other) > FURTHEST_QUOTE * min(price, other)
