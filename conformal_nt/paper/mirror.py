"""`broker connect`, `broker sync` and `broker adopt`."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from conformal_nt.atomic import locked
from conformal_nt.errors import InputError, option
from conformal_nt.execution.connection import ConnectFunction, Connection
from conformal_nt.execution.decision import Decision
from conformal_nt.paper.account import Account
from conformal_nt.paper.newest_decision import DAYS_READ, newest_decision
from conformal_nt.paper.store import opened, read_record, require_account, start_record, upgrade

if TYPE_CHECKING:
    from conformal_nt.execution.sync import Sync, Visit


def broker_connect(account: str | Path, function: str, *, capital: float, report_lag: float = 300.0) -> None:
    """Tell a paper account how to reach a broker, and how much money is to follow it there. Nothing is contacted.

    Connecting again changes these, and keeps the record of orders and positions.

    Args:
        function: As `module:name`. It is given a `LiveNodeBuilder`, and adds a data client and an execution client. It
            may return a dict of the account's symbols and the broker's instrument ids. Only its name is stored.
        capital: What a weight of 1 stands for today, in the instruments' currency. It then moves with the account's
            equity.
        report_lag: The most seconds by which the broker's reports trail its fills. An order that is neither answered
            nor reported is waited for this long, and then taken as never received.
    """
    _require_positive(capital, "capital")
    _require_positive(report_lag, "report_lag")
    if not isinstance(function, str):
        raise InputError("a paper account cannot store an object: name the connect function as module:function")
    path, folder = Path(account), str(Path.cwd())
    with _exclusive(path):
        ConnectFunction(function, folder)  # a wrong name must fail now
        decision = _decision(path)
        if not decision.equity:
            raise InputError(f"{path} is ruined, and has no weights to follow")
        upgrade(path)
        with opened(path) as store:
            start_record(store, Connection(function, folder, capital, decision.equity, decision.session, report_lag))


def broker_sync(account: str | Path, *, send: bool = False, wait_seconds: float = 30.0) -> "Sync":
    """Book the broker's fills, and work out the orders that reach the account's newest weights.

    It is safe to repeat, and to kill. It raises `InputError`, having sent nothing, if the decision is stale, if the
    broker's positions differ from the account's record, or if an order is far larger than any target.

    Args:
        send: Whether to send the orders, reductions first. Otherwise they are only returned.
        wait_seconds: How long to wait for the reductions to fill, and then for the increases. The next sync books any
            that are late.
    """
    _require_positive(wait_seconds, "wait_seconds")
    if not isinstance(send, bool):
        raise InputError(f"send must be True or False; the value is {send!r}")
    return _visit(Path(account), lambda visit: visit.sync(send=send, wait_seconds=wait_seconds))


def broker_adopt(account: str | Path) -> dict[str, float]:
    """Take the broker's positions in the account's symbols as the record, and return those that differed.

    It sends nothing. From then on a sync trades these positions as its own.
    """
    return _visit(Path(account), lambda visit: visit.adopt())


def _visit[T](path: Path, job: Callable[["Visit"], T]) -> T:
    from conformal_nt.engine.own_loop import in_own_loop
    from conformal_nt.execution.sync import visiting

    with _exclusive(path):
        decision = _decision(path, must_be_connected=True)
        with opened(path) as store:
            record = read_record(store)

            def at_the_broker() -> T:
                assert record
                with visiting(decision, record) as visit:
                    return job(visit)

            return in_own_loop(at_the_broker)


def _decision(path: Path, *, must_be_connected: bool = False) -> Decision:
    with opened(path, snapshot=True) as store:
        current = Account(store)
        if must_be_connected and not current.facts.broker:
            raise InputError(f"{path} has no broker; give it one with `broker connect`")
        return newest_decision(current, current.books().trader, store.journal(current.last_day - DAYS_READ))


def _exclusive(path: Path) -> AbstractContextManager[None]:
    """Not the lock of `paper run`, which holds its own for as long as it follows a feed."""
    require_account(path)
    refusal = InputError(f"{path}: another `broker` command is using this account")
    return locked(Path(f"{path.resolve()}-broker-lock"), refusal)


def _require_positive(value: float, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{option(name)} must be a positive number; the value is {value!r}")
