"""The account file: SQLite, with one transaction per session."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from conformal_nt.atomic import locked, replacing
from conformal_nt.data.continuing import BAR_SCHEMA, PRICES
from conformal_nt.errors import InputError, RunError
from conformal_nt.execution.connection import Connection
from conformal_nt.execution.record import BROKER_SCHEMA, Record
from conformal_nt.paper.facts import Facts
from conformal_nt.pipeline.journal import Journal
from conformal_nt.state import pack, unpack
from conformal_nt.state.formats import ACCOUNT_FORMAT
from conformal_nt.state.migrations.accounts import is_outdated, upgrade_account

APPLICATION_ID = 0x436F6E66
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {ACCOUNT_FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE state (last_day INTEGER PRIMARY KEY, npz BLOB NOT NULL);
CREATE TABLE journal (last_day INTEGER PRIMARY KEY, npz BLOB NOT NULL);
CREATE TABLE bars (
    day INTEGER NOT NULL, symbol TEXT NOT NULL, contract TEXT, {", ".join(f"{name} REAL" for name in PRICES)},
    PRIMARY KEY (day, symbol)
) WITHOUT ROWID;
"""


class Store:
    """`facts` are small JSON values. Only the newest session is ever replaced, so the state before it is kept too."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def facts(self) -> Facts:
        rows = self.connection.execute("SELECT name, json FROM facts")
        return msgspec.convert({name: json.loads(text) for name, text in rows}, Facts)

    def state(self, *, before_newest: bool = False) -> Any:
        """That of the `trader` and its `loss_bound`; None if there is none."""
        query = "SELECT npz FROM state ORDER BY last_day DESC LIMIT 1 OFFSET ?"
        row = self.connection.execute(query, (int(before_newest),)).fetchone()
        return row and unpack(row[0])

    def journal(self, since: int | None = None) -> Journal:
        journal = Journal()
        query = "SELECT npz FROM journal WHERE last_day >= coalesce(?, last_day) ORDER BY last_day"
        for (packed,) in self.connection.execute(query, (since,)):
            stretch = Journal()
            stretch.set_state(unpack(packed))
            journal.extend(stretch)
        return journal

    def seen_bars(self, dates: int, last_bar_days: Mapping[str, list[int]]) -> pl.DataFrame:
        """The bars of the last `dates`, and before them the last ones of the symbols that have stopped."""
        query = "SELECT min(day) FROM (SELECT DISTINCT day FROM bars ORDER BY day DESC LIMIT ?)"
        (first,) = self.connection.execute(query, (dates,)).fetchone()
        earlier = sorted((day, symbol) for symbol, days in last_bar_days.items() for day in days if day < first)
        rows = [
            self.connection.execute("SELECT * FROM bars WHERE day = ? AND symbol = ?", key).fetchone()
            for key in earlier
        ]
        rows += self.connection.execute("SELECT * FROM bars WHERE day >= ? ORDER BY day, symbol", (first,))
        return pl.DataFrame(rows, BAR_SCHEMA, orient="row").cast({"timestamp": pl.Date})

    def note(self, **facts: Any) -> None:
        with self.connection:
            self._write_facts(facts)

    def commit(self, day: int, state: Any, journal: Journal, bars: pl.DataFrame, facts: dict[str, Any]) -> None:
        """Everything up to and including `day`, or nothing. If `day` is the newest session, this replaces it."""
        rows = bars.select(BAR_SCHEMA.names()).cast(BAR_SCHEMA).iter_rows()
        with self.connection:
            self.connection.executemany(f"REPLACE INTO bars VALUES ({', '.join('?' * len(BAR_SCHEMA))})", rows)
            self.connection.execute("REPLACE INTO journal VALUES (?, ?)", (day, pack(journal.get_state())))
            before = "SELECT max(last_day) FROM state WHERE last_day < ?"
            self.connection.execute(f"DELETE FROM state WHERE last_day < ({before})", (day,))
            self.connection.execute("REPLACE INTO state VALUES (?, ?)", (day, pack(state)))
            self._write_facts(facts)

    def _write_facts(self, facts: dict[str, Any]) -> None:
        rows = [(name, json.dumps(msgspec.to_builtins(value))) for name, value in facts.items()]
        self.connection.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)


def read_record(store: Store) -> Record | None:
    """None for an account that has no broker."""
    connection = store.facts().broker
    return Record(store.connection, connection) if connection else None


def start_record(store: Store, connection: Connection) -> None:
    """An earlier record is kept."""
    store.connection.executescript(BROKER_SCHEMA)
    store.note(broker=connection)


def require_account(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such account; create it with `paper init`")


@contextmanager
def opened(path: Path, *, snapshot: bool = False) -> Iterator[Store]:
    """With `snapshot`, all reads see one session even while `paper run` is writing, and the file is never changed.

    Without it, hold the account's lock: an account of an earlier format is migrated, in one transaction.
    """
    require_account(path)
    with _connected(path) as connection:
        if snapshot:
            connection.execute("BEGIN")
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise InputError(f"{path} is not a conformal-nt paper account")
        if not is_outdated(connection, path):
            yield Store(connection)
            return
        with closing(sqlite3.connect(":memory:")) if snapshot else nullcontext(connection) as migrated:
            if snapshot:
                connection.backup(migrated)
            upgrade_account(migrated)
            yield Store(migrated)


def upgrade(path: Path) -> None:
    """Migrate an account of an earlier format, for a writer that does not otherwise hold the lock of `paper run`."""
    with _connected(path) as connection:
        if is_outdated(connection, path):
            with run_lock(path, f"{path} must be migrated: stop the `paper run` that is using it"):
                upgrade_account(connection)


def run_lock(path: Path, refusal: str) -> AbstractContextManager[None]:
    return locked(Path(f"{path.resolve()}-lock"), InputError(refusal))


@contextmanager
def created(path: Path) -> Iterator[Store]:
    """A new account, which appears at `path` only once the block has succeeded."""
    refusal = InputError(f"{path} already exists, and `paper init` never overwrites a file")
    if path.exists():
        raise refusal
    with replacing(path) as scratch:
        with _connected(scratch) as connection:
            connection.executescript(SCHEMA)
            yield Store(connection)
        try:
            path.touch(exist_ok=False)  # claims the name, unless a file has appeared meanwhile
        except FileExistsError:
            raise refusal from None


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise RunError(f"{path}: {error}; every session committed before this is safe") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is not a conformal-nt paper account, or is damaged: {error}") from error
