"""The account's own record of the broker's book: targets, orders, fills and adoptions. Each write is a transaction."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal

import msgspec
from msgspec import Struct

from conformal_nt.execution.connection import Connection

# Quantities are text, so that they stay exact. The tables exist once the account has been connected.
BROKER_SCHEMA = """
CREATE TABLE IF NOT EXISTS broker_instruments (
    id TEXT PRIMARY KEY, symbol TEXT NOT NULL, multiplier REAL NOT NULL, currency TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS broker_targets (
    decision INTEGER, instrument TEXT, symbol TEXT NOT NULL, weight REAL NOT NULL, capital REAL NOT NULL,
    quantity TEXT NOT NULL, notional REAL NOT NULL, obstacle TEXT NOT NULL, PRIMARY KEY (decision, instrument)
);
CREATE TABLE IF NOT EXISTS broker_orders (
    id TEXT PRIMARY KEY, decision INTEGER NOT NULL, session INTEGER NOT NULL, instrument TEXT NOT NULL,
    quantity TEXT NOT NULL, price REAL NOT NULL, sent REAL NOT NULL, heard REAL NOT NULL, state TEXT NOT NULL,
    reason TEXT NOT NULL, is_final INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS broker_fills (
    order_id TEXT, trade_id TEXT, quantity TEXT NOT NULL, price REAL NOT NULL, fee REAL NOT NULL,
    fee_currency TEXT NOT NULL, fee_units TEXT NOT NULL, PRIMARY KEY (order_id, trade_id)
);
CREATE TABLE IF NOT EXISTS broker_adoptions (
    decision INTEGER NOT NULL, instrument TEXT NOT NULL, quantity TEXT NOT NULL, time REAL NOT NULL
);
"""

type State = Literal["unknown", "open", "filled", "refused", "cancelled", "lost"]


class Listed(Struct, frozen=True, array_like=True):
    id: str
    symbol: str
    multiplier: float
    currency: str


class Target(Struct, frozen=True, array_like=True):
    """A weight as a quantity. It is sized once for each decision, so that a later sync does not chase the price."""

    decision: int
    instrument: str
    symbol: str
    weight: float
    capital: float
    quantity: Decimal
    notional: float
    """Of one unit, when it was sized."""
    obstacle: str = ""
    """Why the last sync sent less than the difference."""


class Intent(Struct, frozen=True, array_like=True):
    """An order, which is committed before it is sent. Its id is never sent again."""

    id: str
    decision: int
    session: int
    instrument: str
    quantity: Decimal
    price: float
    sent: float
    heard: float
    """When the broker last had news of it, or still had it open."""
    state: State = "unknown"
    reason: str = ""
    is_final: bool = False
    """Whether the broker's reports can add nothing more."""

    @property
    def is_unresolved(self) -> bool:
        return self.state in ("unknown", "open")


class Execution(Struct, frozen=True, array_like=True):
    order_id: str
    trade_id: str
    quantity: Decimal
    price: float
    fee: float
    fee_currency: str
    fee_units: Decimal
    """A fee in the coin that is traded comes out of the position."""

    @property
    def change(self) -> Decimal:
        return self.quantity - self.fee_units


class Adoption(Struct, frozen=True, array_like=True):
    decision: int
    instrument: str
    quantity: Decimal
    """The change to the record."""
    time: float


class Record:
    """Read whole when it is made, so it can be looked at after the account is closed."""

    def __init__(self, database: sqlite3.Connection, connection: Connection) -> None:
        self.database, self.connection = database, connection
        self.instruments = {one.id: one for one in self._read("instruments", Listed)}
        self.targets = {(one.decision, one.instrument): one for one in self._read("targets", Target)}
        self.orders = {one.id: one for one in sorted(self._read("orders", Intent), key=lambda one: one.sent)}
        self.adoptions = self._read("adoptions", Adoption)
        self.fills: dict[str, list[Execution]] = defaultdict(list)
        for fill in self._read("fills", Execution):
            self.fills[fill.order_id].append(fill)

    def filled(self, order: Intent) -> Decimal:
        return sum((fill.quantity for fill in self.fills[order.id]), Decimal(0))

    def paid_in_units(self) -> dict[tuple[int, str], Decimal]:
        """By decision and instrument, the fees that came out of a position. They are not bought back."""
        paid: dict[tuple[int, str], Decimal] = defaultdict(Decimal)
        for order in self.orders.values():
            for fill in self.fills[order.id]:
                paid[order.decision, order.instrument] += fill.fee_units
        return paid

    def changes(self) -> Iterable[tuple[int, str, Decimal]]:
        """Every change to a position, as its decision, instrument and quantity."""
        for order in self.orders.values():
            for fill in self.fills[order.id]:
                yield order.decision, order.instrument, fill.change
        for adoption in self.adoptions:
            yield adoption.decision, adoption.instrument, adoption.quantity

    def positions(self) -> dict[str, Decimal]:
        held: dict[str, Decimal] = defaultdict(Decimal)
        for _, instrument, quantity in self.changes():
            held[instrument] += quantity
        return {instrument: quantity for instrument, quantity in held.items() if quantity}

    def note_instruments(self, instruments: Iterable[Listed]) -> None:
        changed = [one for one in instruments if one != self.instruments.get(one.id)]
        with self.database:
            self._write("instruments", changed)
        self.instruments |= {one.id: one for one in changed}

    def note_targets(self, targets: list[Target]) -> None:
        with self.database:
            self._write("targets", targets)
        self.targets |= {(one.decision, one.instrument): one for one in targets}

    def note_order(self, order: Intent, fills: list[Execution] | None = None) -> None:
        """`fills` are all of the order's, and take the place of those that were booked."""
        with self.database:
            self._write("orders", [order])
            if fills is not None:
                self.database.execute("DELETE FROM broker_fills WHERE order_id = ?", (order.id,))
                self._write("fills", fills)
        self.orders[order.id] = order
        if fills is not None:
            self.fills[order.id] = fills

    def adopt(self, decision: int, changes: Mapping[str, Decimal]) -> None:
        """The adopted positions include any fill still to be reported, and their targets may be from before a split."""
        adoptions = [Adoption(decision, instrument, quantity, time.time()) for instrument, quantity in changes.items()]
        closed = [
            msgspec.structs.replace(order, is_final=True)
            for order in self.orders.values()
            if order.instrument in changes and not order.is_final
        ]
        resized = [(decision, instrument) for instrument in changes]
        with self.database:
            self._write("adoptions", adoptions)
            self._write("orders", closed)
            self.database.executemany("DELETE FROM broker_targets WHERE decision = ? AND instrument = ?", resized)
        self.adoptions += adoptions
        self.orders |= {order.id: order for order in closed}
        self.targets = {key: target for key, target in self.targets.items() if key not in resized}

    def _read[Row: Struct](self, table: str, kind: type[Row]) -> list[Row]:
        rows = self.database.execute(f"SELECT * FROM broker_{table} ORDER BY rowid")
        return [msgspec.convert(row, kind, strict=False) for row in rows]

    def _write(self, table: str, rows: Iterable[Any]) -> None:
        for row in map(msgspec.to_builtins, rows):
            self.database.execute(f"REPLACE INTO broker_{table} VALUES ({', '.join('?' * len(row))})", row)
