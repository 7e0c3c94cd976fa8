"""The check that the venue holds what the ledger says."""

import re
from collections.abc import Container
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from conformal_nt.errors import RunError
from conformal_nt.market.jumps import SPLIT_RATIOS, UNDONE_WITHIN
from conformal_nt.market.quotes import Quote
from conformal_nt.state import Stateful
from conformal_nt.strategies.config import Unexplained
from conformal_nt.strategies.venue_orders import Orders, fills_of
from conformal_nt.trading.orders import Posting, Reason
from conformal_nt.trading.sizes import FLAT

if TYPE_CHECKING:
    from conformal_nt.strategies.strategy import ConformalStrategy

EXTERNAL = "EXTERNAL"  # the engine's owner for what it finds at a broker, unless a strategy claims it
PRICE_ROOM = 1.5  # by how much a position may exceed its target at the last close, and still be that target


class Found(NamedTuple):
    """The account's units of one instrument, by whom the engine has them under."""

    own: Decimal
    external: Decimal
    of_other_strategies: Decimal
    average_price: float


class Reconciler(Stateful):
    """Compares the ledger with the engine's positions at the start, and after that watches for splits.

    The engine knows nothing of splits. While one has changed the ledger's units and not the engine's, or the other
    way round, the symbol is not traded.
    """

    saved = ("outside", "of_other_strategies")

    def __init__(self, strategy: "ConformalStrategy", policy: Unexplained) -> None:
        self.strategy, self.trader, self.listed, self.policy = strategy, strategy.trader, strategy.listed, policy
        (self.book,) = self.trader.books.values()
        self.outside: dict[str, Decimal] = {}  # units that are no strategy's, such as the user's own
        self.of_other_strategies: dict[str, Decimal] = {}
        self._split_at_venue: dict[str, Decimal] = {}  # units that the venue has added
        self._apart_since: dict[str, int] = {}

    def get_state(self) -> dict[str, Any]:
        self.of_other_strategies = {symbol: self._found(symbol).of_other_strategies for symbol in self.listed}
        return super().get_state()

    def reconcile(self, orders: Orders, decided_at: int) -> None:
        """Book what happened at the venue since the state was saved, or stop if that cannot be told."""
        sent = set(orders.open)
        for name in sorted(orders.awaited):
            self.trader.leave_unfilled(*orders.open[name])
        orders.open, orders.awaited = {}, set()
        problems = []
        for symbol, instrument in self.listed.items():
            ours = [one for one in self.strategy.cache.orders(instrument_id=instrument.id) if self._is_ours(one, sent)]
            fills = [fill for one in ours for fill in fills_of(one) if not orders.is_booked(fill, decided_at)]
            found, moved = self._found(symbol), sum(map(orders.units_moved, fills), FLAT)
            held, is_known = self.book.ledger.held(symbol), symbol in self.trader.market.listings.slot
            if not self.strategy.is_loaded and found.external:
                self.outside[symbol] = found.external + found.own - (moved or found.own)
            if fills and is_known and self._agrees(symbol, found, held + moved):
                for fill in sorted(fills, key=lambda fill: fill.ts_event):
                    orders.book_unasked(fill, Reason.RECONCILED)
                self.strategy.report("reconciled", "it filled after the state was saved", symbol, moved)
            elif not self._agrees(symbol, found, held) and not self._explain(symbol, found, is_known):
                problems.append(f"{symbol} {self._our_units(symbol, found):f} against {held:f}")
            ours_at_venue = self.book.ledger.held(symbol) + self._split_at_venue.get(symbol, FLAT)
            self.outside[symbol] = found.own + found.external - ours_at_venue
            for one in ours:
                if not one.is_closed and is_known:
                    orders.inherit(one)
                elif not one.is_closed:
                    problems.append(f"{symbol} has the open order {one.client_order_id}")
        if problems:
            raise RunError(
                f"the venue's positions differ from the strategy's own: {', '.join(problems)}. Nothing was sent. Check "
                "that this is the right account and the newest saved state. unexplained_positions='adopt' makes a "
                "loaded strategy take the venue's positions as its own, and 'leave' leaves a surplus to its owner"
            )

    def is_apart(self, symbol: str) -> bool:
        return abs(self._unseen_units(symbol)) >= self._tolerance(symbol)

    def check_splits(self) -> None:
        """At a close. A bad price looks like a split too, until it is undone."""
        ledger, session = self.book.ledger, self.trader.market.listings.session
        for symbol in sorted({*ledger.posted_units, *self._split_at_venue}):
            unseen = self._unseen_units(symbol)
            if not self.is_apart(symbol):
                self._apart_since.pop(symbol, None)
                if unseen:
                    self._pay_in_lieu(symbol, unseen)
            elif symbol not in self._apart_since:
                self._apart_since[symbol] = session
                detail = "the bars and the engine's position disagree on a split, so it is not traded until they agree"
                self.strategy.report("split", detail, symbol, unseen)
            elif session - self._apart_since[symbol] > UNDONE_WITHIN:
                self._require_restartable(symbol)

    def _require_restartable(self, symbol: str) -> None:
        """A live broker has made the split itself, and the engine will learn of it at the next start."""
        if symbol in self._split_at_venue and not self.book.ledger.posted_units.get(symbol):
            raise RunError(
                f"the venue's position in {symbol} looked like a split at the start, and the bars show none: "
                "if it is right, start again with unexplained_positions='adopt'"
            )
        if not self.strategy.stamps.is_live:
            raise RunError(
                f"the bars of {symbol} show a split while it is held, and a backtest's venue cannot follow one: send "
                "adjusted bars, or give the option jumps='real' if the move is real"
            )

    def _explain(self, symbol: str, found: Found, is_known: bool) -> bool:
        units, held = self._our_units(symbol, found), self.book.ledger.held(symbol)
        if is_known and units == self.book.plan.wanted.get(symbol):
            self._book_estimate(symbol, found, "its order filled after the state was saved")
        elif held and self.policy != "adopt" and self._looks_split(symbol, held, units):
            self._split_at_venue[symbol] = units - held
        elif is_known and self._is_on_the_way(symbol, held, units):
            self._book_estimate(symbol, found, "its order filled after the state was saved")
        elif is_known and self.policy == "adopt":
            self._book_estimate(symbol, found, "the venue's position was adopted")
        elif self.policy == "leave" and units * held >= 0 and abs(units) > abs(held):
            self.strategy.report("reconciled", "these units are left to their owner", symbol, units - held)
        else:
            return False
        return True

    def _looks_split(self, symbol: str, held: Decimal, units: Decimal) -> bool:
        step = float(self._tolerance(symbol))
        return units * held > 0 and any(abs(float(held) * ratio - float(units)) < step for ratio in SPLIT_RATIOS)

    def _is_on_the_way(self, symbol: str, held: Decimal, units: Decimal) -> bool:
        """Whether the decision that was waiting would take the position from `held` to `units`."""
        plan = self.book.plan
        if symbol in plan.wanted:
            return min(held, plan.wanted[symbol]) <= units <= max(held, plan.wanted[symbol])
        notional = self.book.instruments[symbol].notional(self.trader.market.last_quote(symbol))
        if symbol not in plan.weights or not notional:
            return False
        target = plan.weights[symbol] * self.book.ledger.equity / notional
        ends = (float(held), target / PRICE_ROOM, target * PRICE_ROOM)
        return min(ends) <= float(units) <= max(ends)

    def _book_estimate(self, symbol: str, found: Found, cause: str) -> None:
        """The venue gave a position and no fills. Its average price is exact for a position that is all new."""
        held, quote = self.book.ledger.held(symbol), self.trader.market.last_quote(symbol)
        if not held and found.average_price and not self.outside.get(symbol):
            quote = Quote(found.average_price, found.average_price)
        order = self.book.plan.order(symbol, self._our_units(symbol, found) - held, quote, Reason.RECONCILED)
        assert self.trader.day is not None
        self.trader.fill(order, order.quantity, quote.price, order.fee, self.trader.day + 1)
        self.strategy.report("reconciled", f"{cause}, and is booked at {quote.price:g}", symbol, order.quantity)

    def _pay_in_lieu(self, symbol: str, fraction: Decimal) -> None:
        """A broker pays cash for the part of a unit that a split leaves."""
        worth = float(fraction) * self.book.instruments[symbol].notional(self.trader.market.last_quote(symbol))
        ledger = self.book.ledger
        ledger.post(Posting(symbol, "split", -fraction, worth), of_a_short=ledger.held(symbol) < 0)

    def _unseen_units(self, symbol: str) -> Decimal:
        return self.book.ledger.posted_units.get(symbol, FLAT) - self._split_at_venue.get(symbol, FLAT)

    def _our_units(self, symbol: str, found: Found) -> Decimal:
        if not (units := found.own + found.external):
            return FLAT
        if not found.of_other_strategies:  # after a restart, theirs are EXTERNAL too unless they claim them
            units -= self.of_other_strategies.get(symbol, FLAT)
        return units - self.outside.get(symbol, FLAT)

    def _agrees(self, symbol: str, found: Found, expected: Decimal) -> bool:
        """Others may have sold all that they had, which leaves this strategy's units as they were."""
        views = (self._our_units(symbol, found), found.own + found.external)
        return any(abs(units - expected) < self._tolerance(symbol) for units in views)

    def _tolerance(self, symbol: str) -> Decimal:
        """The engine rounds a position to its size increment, and fees in the coin leave less than that."""
        increment: Decimal = self.listed[symbol].size_increment.as_decimal()
        return increment * (2 if self.listed[symbol].type_name == "CurrencyPair" else 1)

    def _found(self, symbol: str) -> Found:
        own = external = others = FLAT
        average_price = 0.0
        for position in self.strategy.cache.positions_open(instrument_id=self.listed[symbol].id):
            units = position.quantity.as_decimal() * (-1 if position.is_short else 1)
            if position.strategy_id == self.strategy.strategy_id:
                own, average_price = own + units, position.avg_px_open
            elif position.strategy_id.value == EXTERNAL:
                external, average_price = external + units, position.avg_px_open
            else:
                others += units
        return Found(own, external, others, average_price)

    def _is_ours(self, engine_order: Any, sent: Container[str]) -> bool:
        """An order that nobody has claimed still has the trader's and the strategy's tags in its id."""
        strategy, name = self.strategy, engine_order.client_order_id.value
        if engine_order.strategy_id == strategy.strategy_id or name in sent:
            return True
        tags = "".join(str(one).rpartition("-")[2] for one in (strategy.trader_id, strategy.strategy_id))
        is_tagged = re.fullmatch(rf"O\d{{14}}{re.escape(tags)}\d+", name.replace("-", ""))
        return engine_order.strategy_id.value == EXTERNAL and is_tagged is not None
