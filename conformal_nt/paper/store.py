"""The account file: SQLite, with one transaction per session."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from conformal_nt.atomic import locked, replacing
from conformal_nt.data.restating import BAR_SCHEMA, PRICES
from conformal_nt.errors import InputError, RunError
from conformal_nt.execution.connection import Connection
from conformal_nt.execution.record import BROKER_SCHEMA, Record
from conformal_nt.pipeline.journal import Journal
from conformal_nt.state import pack, unpack
from conformal_nt.state.migrations.accounts import ACCOUNT_FORMAT, upgrade_account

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

    def facts(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self.connection.execute("SELECT name, json FROM facts")}

    def state(self, *, before_newest: bool = False) -> Any:
        """None if there is none."""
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

    def recent_bars(self, dates: int) -> pl.DataFrame:
        first = "SELECT min(day) FROM (SELECT DISTINCT day FROM bars ORDER BY day DESC LIMIT ?)"
        rows = self.connection.execute(f"SELECT * FROM bars WHERE day >= ({first}) ORDER BY day, symbol", (dates,))
        return pl.DataFrame(rows.fetchall(), BAR_SCHEMA, orient="row").cast({"timestamp": pl.Date})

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
            self._write_facts(facts | {"last_day": day})

    def _write_facts(self, facts: dict[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        self.connection.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)


def read_record(store: Store) -> Record | None:
    """None for an account that has no broker."""
    stored = store.facts().get("broker")
    return Record(store.connection, msgspec.convert(stored, Connection)) if stored else None


def start_record(store: Store, connection: Connection) -> None:
    """An earlier record is kept."""
    store.connection.executescript(BROKER_SCHEMA)
    store.note(broker=msgspec.to_builtins(connection))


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
        owner, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if owner != APPLICATION_ID:
            raise InputError(f"{path} is not a conformal-nt paper account")
        if version > ACCOUNT_FORMAT:
            raise InputError(f"{path} has format {version}, newer than {ACCOUNT_FORMAT}: upgrade conformal-nt")
        if version < ACCOUNT_FORMAT and snapshot:
            with closing(sqlite3.connect(":memory:")) as copy:
                connection.backup(copy)
                upgrade_account(copy)
                yield Store(copy)
        else:
            upgrade_account(connection)
            yield Store(connection)


def upgrade(path: Path) -> None:
    """Migrate an account of an earlier format, for a writer that does not otherwise hold the lock of `paper run`."""
    with _connected(path) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version < ACCOUNT_FORMAT:
        refusal = InputError(f"{path} must be migrated from format {version}: stop the `paper run` that is using it")
        with locked(Path(f"{path.resolve()}-lock"), refusal), _connected(path) as connection:
            upgrade_account(connection)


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
