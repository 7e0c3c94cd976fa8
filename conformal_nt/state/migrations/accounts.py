"""Migrations of a paper account's file. Each step takes one format to the next."""

import json
import sqlite3
from collections import defaultdict
from statistics import median

import numpy as np

from conformal_nt.state.archive import pack, unpack
from conformal_nt.state.formats import ACCOUNT_FORMAT, require_readable
from conformal_nt.state.migrations.format_1 import (
    RECENT_SESSIONS,
    entry_from,
    fill_from,
    labels_from,
    settings_from,
    trader_from,
)
from conformal_nt.state.migrations.format_2 import Tree, without_its_bound


def is_outdated(connection: sqlite3.Connection, name: object) -> bool:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    require_readable(name, version, ACCOUNT_FORMAT)
    return bool(version < ACCOUNT_FORMAT)


def upgrade_account(connection: sqlite3.Connection) -> None:
    """Bring the account to the present format, wholly or not at all."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        for step in STEPS[version - 1 :]:
            step(connection)
        connection.execute(f"PRAGMA user_version = {ACCOUNT_FORMAT}")


def hold_real_units(connection: sqlite3.Connection) -> None:
    """Format 1 held whole units at adjusted prices. Its past stays so, and on its last day they become real units."""
    facts = {name: json.loads(text) for name, text in connection.execute("SELECT name, json FROM facts")}
    settings, multipliers = facts["settings"], facts.get("multipliers")
    sizer = settings["sizers"][0].rpartition(":")[2]
    connection.execute("UPDATE facts SET json = ? WHERE name = 'settings'", (json.dumps(settings_from(settings)),))
    states = connection.execute("SELECT npz FROM state").fetchall()
    connection.execute("DROP TABLE state")
    connection.execute("CREATE TABLE state (last_day INTEGER PRIMARY KEY, npz BLOB NOT NULL)")
    for column in ("split", "dividend", "delisting_return"):
        connection.execute(f"ALTER TABLE bars ADD COLUMN {column} REAL")
    for (packed,) in states:
        trader = trader_from(unpack(packed), settings, sizer, multipliers, at_quoted_prices=True)
        _recall_recent_bars(connection, trader, sizer)
        connection.execute("INSERT INTO state VALUES (?, ?)", (facts["last_day"], pack(trader)))
        by_name = np.argsort(trader["pipeline"]["market"]["listings"]["symbols"]).astype(np.int32)
        past = _Past(connection, trader, sizer, multipliers)
        for (day,) in connection.execute("SELECT last_day FROM journal ORDER BY last_day").fetchall():
            old = unpack(connection.execute("SELECT npz FROM journal WHERE last_day = ?", (day,)).fetchone()[0])
            fills = [fill_from(fill) for fill in old["fills"]]
            journal = {
                "entries": [entry_from(entry, settings, by_name) for entry in old["entries"]],
                "labels": [labels_from(labels, by_name) for labels in old["labels"]],
                "fills": fills,
                **{name: [] for name in ("actions", "marks", "jumps", "repairs", "read_repairs")},
                **{name: [] for name in ("borrowing", "alarms", "bounds")},
            }
            for mark in old["marks"]:
                past.add_close(mark, fills, journal)
            connection.execute("UPDATE journal SET npz = ? WHERE last_day = ?", (pack(journal), day))


class _Past:
    """Format 1 kept no positions by day, so they are added up from its fills."""

    def __init__(self, connection: sqlite3.Connection, trader: Tree, sizer: str, multipliers: Tree | None) -> None:
        self.connection, self.trader, self.multipliers = connection, trader, multipliers or {}
        self.real_units = trader["books"][sizer]["ledger"]["positions"]
        symbols = trader["pipeline"]["market"]["listings"]["symbols"]
        self.slot = {symbol: slot for slot, symbol in enumerate(symbols)}
        self.held: dict[str, float] = defaultdict(float)
        self.closes: dict[str, tuple[float, float]] = {}  # as quoted, and adjusted

    def add_close(self, mark: list[float], fills: list[Tree], journal: Tree) -> None:
        day, sizer, cash, equity, interest = mark
        query = "SELECT symbol, close, earning * adjustment FROM bars WHERE day = ?"
        self.closes |= {symbol: (close, adjusted) for symbol, close, adjusted in self.connection.execute(query, (day,))}
        for fill in fills:
            if fill["day"] == day:
                self.held[fill["symbol"]] += fill["quantity"]
        held, is_last = {symbol: units for symbol, units in self.held.items() if units}, day == self.trader["day"]
        if is_last:
            real = {symbol: float(units) for symbol, units in self.real_units.items()}
            split = {"__record__": "action", "day": day, "sizer": sizer, "kind": "split", "cash": 0.0}
            journal["actions"] += [
                split | {"symbol": symbol, "quantity": real[symbol] - units}
                for symbol, units in held.items()
                if real[symbol] != units
            ]
            held = real
        quantities = np.array(list(held.values()))
        exposures = quantities * [self.multipliers.get(symbol, 1.0) for symbol in held]
        holdings = {
            "__record__": "holdings",
            "slots": np.array([self.slot[symbol] for symbol in held], np.int64),
            "quantities": quantities,
            "exposures": exposures,
        }
        closes = np.array([self.closes[symbol][0 if is_last or self.multipliers else 1] for symbol in held])
        journal["marks"].append(
            {"__record__": "mark", "day": day, "sizer": sizer, "cash": cash, "equity": equity, "interest": interest}
            | {"rounded_off": 0.0, "holdings": holdings, "values": exposures * np.abs(closes)}
        )


def _recall_recent_bars(connection: sqlite3.Connection, trader: Tree, sizer: str) -> None:
    """The cap on volume and the repair of bad bars rest on what is usual, which the stored bars give."""
    market, history = trader["pipeline"]["market"], trader["pipeline"]["history"]
    slot = {symbol: slot for slot, symbol in enumerate(market["listings"]["symbols"])}
    days = connection.execute("SELECT DISTINCT day FROM bars ORDER BY day DESC LIMIT ?", (RECENT_SESSIONS,)).fetchall()
    volumes = defaultdict(list)
    for age, day in enumerate(days, 1):
        if age <= history["daily"].shape[1]:
            market["moves"]["values"][-age] = np.abs(history["daily"][: len(slot), -age])
        query = "SELECT symbol, volume, high / low - 1 FROM bars WHERE day = ?"
        for symbol, volume, day_range in connection.execute(query, day):
            if symbol in slot:
                market["ranges"]["values"][-age, slot[symbol]] = day_range or np.nan
                market["volumes"]["values"][-age, slot[symbol]] = volume or np.nan
            if volume:
                volumes[symbol].append(volume)
    trader["books"][sizer]["plan"]["usual_volume"] = {symbol: median(seen) for symbol, seen in volumes.items()}


def set_the_bound_apart(connection: sqlite3.Connection) -> None:
    """Format 2 kept the loss bound in the trader, no stated returns, and no note of each symbol's last bars."""
    for column in ("return", "delisting_delay"):
        connection.execute(f"ALTER TABLE bars ADD COLUMN {column} REAL")
    for day, packed in connection.execute("SELECT last_day, npz FROM state").fetchall():
        connection.execute("REPLACE INTO state VALUES (?, ?)", (day, pack(without_its_bound(unpack(packed)))))
    days: dict[str, list[int]] = defaultdict(list)
    for day, symbol in connection.execute("SELECT day, symbol FROM bars ORDER BY day"):
        days[symbol] = [*days[symbol][-1:], day]
    connection.execute("REPLACE INTO facts VALUES ('last_bar_days', ?)", (json.dumps(days),))
    connection.execute("""UPDATE facts SET json = replace(json, '"splits"]', '"split"]') WHERE name = 'answers'""")


STEPS = [hold_real_units, set_the_bound_apart]
