"""`paper init`, `paper run` and `paper report`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl
from filelock import FileLock, Timeout

from conformal_nt.data.inputs import describe_sources, load_inputs, require_contracts
from conformal_nt.days import date_of, day_of
from conformal_nt.errors import InputError
from conformal_nt.paper.account import Account
from conformal_nt.paper.readiness import closing_time
from conformal_nt.paper.store import created, opened, require_account
from conformal_nt.pipeline.bars import Bars
from conformal_nt.settings.paper import PaperSettings

if TYPE_CHECKING:
    from conformal_nt.report.run import Run

STALE_DAYS = 5
RECHECK_SECONDS = 60


class Update(NamedTuple):
    """What one look at the files did."""

    sessions: int
    fills: int
    last_session: str | None
    messages: list[str]


def paper_init(account: str | Path, bars: str | Path, *, sizer: str, **options: Any) -> Update:
    """Create an account, warm it up on the bars before `start`, and take in those from `start` on."""
    from conformal_nt.simulator.backtest import run_backtest

    path, settings = Path(account), PaperSettings.from_options(options | {"sizers": (sizer,), "all_starts": False})
    settings = settings.replace(**_stored_paths(settings))
    with created(path) as store:
        source = _absolute("BARS", bars)
        inputs = load_inputs(source, settings)
        assert inputs.panel
        require_contracts(inputs)
        days = inputs.panel.days
        weekends = sum(date_of(day).weekday() > 4 for day in days) > len(days) / 5
        closing_time(settings, weekends)
        settings = settings.replace(start=settings.start or date_of(days[-1]))
        assert settings.start
        store.note(
            settings=settings.to_json(), bars=source, folder=str(Path.cwd()), trades_weekends=weekends,
            has_quantiles=inputs.tables.has_quantiles, inputs=describe_sources(source, settings),
        )  # fmt: skip
        new, start = Account(store), day_of(settings.start)
        new.load_trader()  # a bad sizer or model must fail now
        arrivals = new.read_arrivals(warming_up=True)
        if arrivals and (history := list(takewhile(lambda session: session.day < start, arrivals.panel))):
            run_backtest(new.trader, arrivals.panel, history)
            new.commit(history[-1].day, arrivals.bars.filter(pl.col("timestamp") < settings.start))
        is_warm = new.trader.pipeline.schedule.calibrated
    update = paper_run(path)
    if not is_warm:
        update.messages.append(
            f"The history before {settings.start} is too short: nothing trades until an interval is bounded."
        )
    return update


def paper_run(
    account: str | Path,
    *,
    bars: str | Path | None = None,
    follow: bool = False,
    poll_seconds: float = 5.0,
    on_update: Callable[[Update], None] = lambda update: None,
) -> Update:
    """Take in every complete session that is new. With `follow`, keep watching and never return.

    `bars` tells the account that its file has moved.
    """
    require_account(Path(account))
    with _exclusive(Path(account)), opened(Path(account)) as store:
        if bars is not None:
            store.note(bars=_absolute("--bars", bars))
        last = None
        while True:
            current = Account(store)
            files, looked = current.files(), time.monotonic()
            try:
                update = _take_in(current)
            except InputError as error:
                if not follow:
                    raise
                update = Update(0, 0, None, [f"Not read, and will be tried again: {error}"])
            if update.sessions or update.messages != last:
                on_update(update)
            if not follow:
                return update
            last = update.messages
            while current.files() == files and not (last and time.monotonic() - looked > RECHECK_SECONDS):
                time.sleep(poll_seconds)


def paper_report(account: str | Path, *, out: str | Path | None = None) -> "Run":
    """The account so far, as the run folder that `compare` writes."""
    from conformal_nt.analysis.results import Results
    from conformal_nt.report.run import make_run

    with opened(Path(account), snapshot=True) as store:
        current = Account(store)
        trader, journal = current.load_for_reading(), store.journal()
    results = Results(current.inputs, trader.pipeline, journal)
    results.notes.append("The input hashes are those of the files at `paper init`.")
    results.add_books(trader.books)
    return make_run("paper", *results.finish(current.facts["inputs"])).saved(out)


def _take_in(account: Account) -> Update:
    sessions = fills = 0
    if arrivals := account.read_arrivals():
        from conformal_nt.simulator.sandbox import run_sandbox

        trader, rows = account.trader, arrivals.panel.rows

        def commit(bars: Bars) -> None:
            nonlocal fills
            fills += len(trader.journal.fills)
            account.commit(bars.day, arrivals.bars[rows[bars.day]])

        run_sandbox(trader, arrivals.panel, commit)
        sessions = len(rows)
    last = str(date_of(account.last_day)) if "last_day" in account.facts else None
    return Update(sessions, fills, last, feed_messages(account))


def feed_messages(account: Account) -> list[str]:
    messages = [f"Waiting: {waiting['reason']}."] if (waiting := account.facts.get("waiting")) else []
    if "last_day" in account.facts and (age := data_age(account)) > STALE_DAYS:
        messages.append(
            f"The feed is stale: its last session is {age} days old. Positions and orders stand as they were."
        )
    return messages


def data_age(account: Account) -> int:
    return int(time.time() // 86_400) - account.last_day


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, however that happens."""
    try:
        lock = FileLock(f"{path.resolve()}.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{path}: another `paper run` is using this account") from None
    with lock:
        yield


def _stored_paths(settings: PaperSettings) -> dict[str, str]:
    if not all(isinstance(plugin, str) for plugin in settings.plugins):
        raise InputError("a paper account cannot store an object: name each sizer, model or calibrator as module:name")
    return {role: _absolute(role, table) for role, table in settings.tables.items()}


def _absolute(role: str, source: Any) -> str:
    if not isinstance(source, str | Path):
        raise InputError(f"a paper account reads `{role}` afresh at each run, so it must be a file, not a frame")
    return str(Path(source).expanduser().absolute())
