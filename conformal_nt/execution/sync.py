"""One visit to the broker: book its fills, check its positions, and then send the difference or adopt them."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

import polars as pl
from msgspec.structs import replace

from conformal_nt.analysis.notes import named
from conformal_nt.errors import InputError
from conformal_nt.execution.broker_terms import listings_of
from conformal_nt.execution.connection import ConnectFunction
from conformal_nt.execution.decision import Decision
from conformal_nt.execution.node import Broker, connected
from conformal_nt.execution.rebalance import TOO_SMALL, Change, Rebalance
from conformal_nt.execution.reconciling import book_answer, book_report, differences
from conformal_nt.execution.record import Intent, Record, Target
from conformal_nt.trading.instruments import in_steps
from conformal_nt.trading.sizes import FLAT, MOST_ROUNDED_OFF

QUOTE_SECONDS = 5.0
MOST_NAMED = 10
NOT_LISTED = "the broker lists no instrument for it"
ORDERS = pl.Schema(
    dict.fromkeys(("symbol", "instrument", "side"), pl.String)
    | dict.fromkeys(("quantity", "price", "value", "filled"), pl.Float64)
    | dict.fromkeys(("state", "reason"), pl.String)
)


@dataclass(frozen=True)
class Sync:
    """What a sync sent, or without `send` what it would send."""

    orders: pl.DataFrame
    """In the order of sending. The `state` is `planned`, `filled`, `refused`, `cancelled`, `open` or `unknown`."""
    messages: list[str]
    is_complete: bool
    """Whether the broker holds the targets, as nearly as its smallest orders allow, and no order is outstanding."""


class Visit:
    def __init__(self, decision: Decision, record: Record, broker: Broker) -> None:
        self.decision, self.record, self.broker = decision, record, broker
        self.unresolved = {order.instrument: order for order in record.orders.values() if order.is_unresolved}
        at_broker = {name for name, quantity in broker.positions.items() if quantity}
        involved = at_broker | record.positions().keys() | self.unresolved.keys()
        self.listings = listings_of(decision, broker.instruments, broker.named, involved, record.instruments)
        self.others = sorted(at_broker - self.listings.keys())
        steps = {name: broker.instruments[name].size_increment.as_decimal() for name in self.listings}
        self.differences = differences(record, broker.positions, steps, broker.asked)

    def adopt(self) -> dict[str, float]:
        if unsure := [one for one in self.differences if one.may_be_lag or one.instrument in self.unresolved]:
            raise InputError(
                f"nothing was adopted: {_listed(unsure)}, which may only be because an order is open or the broker's "
                f"reports lag. Try again {self.record.connection.report_lag:g} seconds after the last order has ended"
            )
        self.record.note_instruments(listing.listed for listing in self.listings.values())
        changes = {one.instrument: one.at_broker - one.recorded for one in self.differences}
        self.record.adopt(self.decision.session if self.decision.day is None else self.decision.day, changes)
        return {one.instrument: float(one.at_broker) for one in self.differences}

    def sync(self, *, send: bool, wait_seconds: float) -> Sync:
        self._require_a_sound_start()
        quotes = self.broker.quotes(self.listings, min(wait_seconds, QUOTE_SECONDS))
        rebalance = Rebalance(self.decision, self.record, self.listings, quotes, self._blocked())
        rebalance.refuse_outsized(self.record.positions())
        if send:
            rows = self._trade(rebalance, wait_seconds)
        else:
            rows = [_row(change, FLAT, "planned", "") for change in rebalance.rehearsed(self.record.positions())]
        orders = pl.DataFrame(rows, ORDERS, orient="row")
        is_held_up = bool(set(rebalance.obstacles.values()) - {TOO_SMALL} or self._unlisted())
        is_complete = not is_held_up and all(state == "filled" for state in orders["state"])
        return Sync(orders, self._messages(rebalance, quotes, orders), is_complete)

    def _require_a_sound_start(self) -> None:
        if self.decision.stale:
            raise InputError(f"nothing was sent: {self.decision.stale}")
        if unexplained := [one for one in self.differences if not one.may_be_lag]:
            raise InputError(
                f"nothing was sent: the broker's positions differ from the account's record: {_listed(unexplained)}. "
                "If the broker is right, as after a split or a trade by hand, run `broker adopt`"
            )
        if self.decision.weights and len(self._unlisted()) == len(self.decision.weights):
            raise InputError(
                f"nothing was sent: the broker lists none of {_listed(self._unlisted())}. Let the connect function "
                f"return a dict of symbols and instrument ids, such as {next(iter(self.broker.instruments))}"
            )

    def _unlisted(self) -> list[str]:
        return sorted(self.decision.weights.keys() - {one.symbol for one in self.listings.values() if one.is_current})

    def _blocked(self) -> dict[str, str]:
        blocked = dict.fromkeys(self.broker.busy & self.listings.keys(), "an order is open at the broker")
        blocked |= {
            one.instrument: "the broker's position has not caught up with its fills" for one in self.differences
        }
        for name, order in self.unresolved.items():
            is_unknown = order.state == "unknown"
            blocked[name] = "the outcome of an order is unknown" if is_unknown else "an order is open at the broker"
        return blocked

    def _trade(self, rebalance: Rebalance, wait_seconds: float) -> list[tuple[object, ...]]:
        self.record.note_instruments(listing.listed for listing in self.listings.values())
        self._note_targets(rebalance)
        sent: dict[str, Change] = {}
        for reduces, orders_for in ((True, rebalance.reductions), (False, rebalance.increases)):
            for change in orders_for(self.record.positions()):
                sent[self._send(change, reduces=reduces)] = change
            self.broker.wait(lambda: self._book(list(sent)), wait_seconds)
            for name, change in sent.items():
                if self.record.orders[name].state != "filled":
                    rebalance.blocked[change.listing.id] = "a reduction has not filled"
        self._note_targets(rebalance)
        rows = []
        for name, change in sent.items():
            order = self.record.orders[name]
            state = (self.broker.answer(order) or order).state
            rows.append(_row(change, self.record.filled(order), state, order.reason))
        return rows

    def _send(self, change: Change, *, reduces: bool) -> str:
        assert self.decision.day is not None
        now = time.time()
        name = f"C{secrets.token_hex(8)}"  # short and plain enough for every venue
        intent = Intent(
            name, self.decision.day, self.decision.session, change.listing.id, change.quantity, change.price, now, now
        )
        self.record.note_order(intent)
        self.broker.send(intent, reduces=reduces)
        return name

    def _book(self, sent: list[str]) -> bool:
        """Whether the broker has finished with them all."""
        is_over = True
        for order in [self.record.orders[name] for name in sent if not self.record.orders[name].is_final]:
            if answer := self.broker.answer(order):
                book_answer(self.record, order, answer)
            is_over &= answer is not None and answer.state not in ("unknown", "open")
        return is_over

    def _note_targets(self, rebalance: Rebalance) -> None:
        """A symbol that the broker does not list is noted under its own name, so that it shows as missed."""
        decision, capital = self.decision, self.record.connection.capital
        assert decision.day is not None
        targets = [replace(one, obstacle=rebalance.obstacles.get(name, "")) for name, one in rebalance.targets.items()]
        for symbol in self._unlisted():
            weight, terms = decision.weights[symbol], decision.instruments[symbol]
            if notional := decision.closes[symbol] * terms.multiplier:
                wanted = weight * rebalance.equity
                quantity = in_steps(wanted / notional, terms.step(notional, abs(wanted)))
                targets.append(
                    Target(decision.day, "?" + symbol, symbol, weight, capital, quantity, notional, NOT_LISTED)
                )
        self.record.note_targets(targets)

    def _messages(self, rebalance: Rebalance, quotes: dict[str, float], orders: pl.DataFrame) -> list[str]:
        messages = [f"{name}: {obstacle}." for name, obstacle in sorted(rebalance.obstacles.items())]
        messages += [f"{symbol}: {NOT_LISTED}." for symbol in self._unlisted()]
        if unquoted := sorted(set(orders["instrument"]) - quotes.keys()):
            messages.append(f"The broker gave no quote for {_listed(unquoted)}, so the last close stood in.")
        targets = rebalance.targets.values()
        rounded_off = sum(abs(one.weight * rebalance.equity - float(one.quantity) * one.notional) for one in targets)
        if len(orders) and rounded_off > MOST_ROUNDED_OFF * rebalance.equity > 0:
            messages.append(
                f"The target quantities miss the weights by {rounded_off / rebalance.equity:.1%} of equity."
            )
        if self.others:
            messages.append(f"The account does not know {_listed(self.others)}, which is left alone.")
        return messages


@contextmanager
def visiting(decision: Decision, record: Record) -> Iterator[Visit]:
    """By the time that the block starts, every fill that the broker reports of an earlier order is booked."""
    function = ConnectFunction(record.connection.function, record.connection.folder)
    if unsure := [order for order in record.orders.values() if not order.is_final]:
        with connected(function, [], orders_since=min(order.sent for order in unsure)) as broker:
            for order in unsure:
                book_report(record, order, broker.answer(order), broker.asked)
    with connected(function, list(record.positions())) as broker:
        yield Visit(decision, record, broker)


def _row(change: Change, filled: Decimal, state: str, reason: str) -> tuple[object, ...]:
    listing, side = change.listing, "buy" if change.quantity > 0 else "sell"
    size = float(abs(change.quantity))
    return listing.symbol, listing.id, side, size, change.price, change.value, float(abs(filled)), state, reason


def _listed(things: Sequence[object]) -> str:
    return named(things, MOST_NAMED)
