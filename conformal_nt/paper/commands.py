"""`paper init`, `paper run` and `paper report`."""

import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import polars as pl

from conformal_nt.assembly import make_market
from conformal_nt.data.inputs import describe_sources, require_contracts
from conformal_nt.data.intake import load_inputs
from conformal_nt.data.survey import BENCHMARK, JumpsInDoubt, read_answers, require_settled, survey
from conformal_nt.days import date_of, day_of
from conformal_nt.errors import InputError, option
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import in_doubt
from conformal_nt.paper.account import Account
from conformal_nt.paper.feed import Arrivals, Feed
from conformal_nt.paper.readiness import closing_time
from conformal_nt.paper.store import Store, created, opened, read_record, require_account, run_lock
from conformal_nt.settings.keywords import PaperKeywords, PaperRunKeywords
from conformal_nt.settings.paper import CHANGEABLE, NOT_ON_PAPER, PaperSettings

if TYPE_CHECKING:
    from conformal_nt.report.run import Run

RECHECK_SECONDS = 60


class Update(NamedTuple):
    """What one look at the files did."""

    sessions: int
    """How many new ones were taken in."""
    fills: int
    last_session: str | None
    messages: list[str]
    feed: Literal["current", "waiting", "stale"] = "current"
    """Waiting if a session is held back, and stale if nothing is new and the last session is over five days old."""


def paper_init(account: str | Path, bars: str | Path, *, sizer: str, **options: Unpack[PaperKeywords]) -> Update:
    """Create an account, warm it up on the bars before `start`, and take in those from `start` on."""
    PaperSettings.from_options(options).refuse(NOT_ON_PAPER, "paper init")
    path, settings = Path(account), PaperSettings.from_options({**options, "sizers": (sizer,), "all_starts": False})
    settings = settings.replace(**_stored_paths(settings))
    with created(path) as store:
        understood = _note_the_terms(store, _absolute("bars", bars), settings)
        new = Account(store)
        _warm_up(new)
        is_warm = new.books().trader.pipeline.schedule.calibrated
    try:
        update = paper_run(path)
    except JumpsInDoubt:  # so that the same command can be given again, with the answers
        path.unlink()
        raise
    update.messages[:0] = understood
    if not is_warm:
        update.messages.append(
            f"The history before {new.settings.start} is too short: nothing trades until an interval is bounded."
        )
    return update


def paper_run(
    account: str | Path,
    *,
    bars: str | Path | None = None,
    follow: bool = False,
    poll_seconds: float = 5.0,
    on_update: Callable[[Update], None] = lambda update: None,
    **reading: Unpack[PaperRunKeywords],
) -> Update:
    """Correct the newest session if need be, and take in those that are new. With `follow`, keep watching for ever.

    `bars` tells the account that its file has moved, and `reading` how its files are to be read from now on, as in
    `date_order="dmy"`. A table of `jumps` is remembered, while "real" or "splits" answers only for those now in doubt.
    """
    path, jumps = Path(account), reading.pop("jumps", None)
    require_account(path)
    with run_lock(path, f"{path}: another `paper run` is using this account"), opened(path) as store:
        _change(store, bars, dict(reading))
        policy, notes = _answer(Account(store), jumps)
        last = None
        while True:
            current = Account(store)
            files, looked = current.files(), time.monotonic()
            try:
                update = _take_in(current, policy, notes)
            except InputError as error:
                if not follow:
                    raise
                update = Update(0, 0, None, [f"Not read, and will be tried again: {error.on_command_line}"], "waiting")
            if update.sessions or update.messages != last:
                on_update(update)
            if not follow:
                return update
            last, policy, notes = update.messages, None, []
            while current.files() == files and not (last and time.monotonic() - looked > RECHECK_SECONDS):
                time.sleep(poll_seconds)


def paper_report(account: str | Path, *, out: str | Path | None = None) -> "Run":
    """The account so far, as the run folder that `compare` writes."""
    from conformal_nt.analysis.results import Results
    from conformal_nt.paper.status import status_of
    from conformal_nt.report.run import make_run

    with opened(Path(account), snapshot=True) as store:
        current = Account(store)
        books, journal, record = current.books_for_a_report(), store.journal(), read_record(store)
    trader = books.trader
    results = Results(current.inputs, trader.pipeline, journal, trader.instruments)
    results.notes.append("The input hashes are those of the files at `paper init`.")
    results.add_books(may_be_empty=True)
    summary, tables = results.finish(current.facts.inputs)
    status = status_of(current, books, journal, record)
    return make_run("paper", summary | {"account": status.to_json()}, tables).saved(out)


def _note_the_terms(store: Store, bars: str, settings: PaperSettings) -> list[str]:
    """Check the history as a backtest would, and fix what must not change from then on. Gives the readers' notes."""
    inputs = load_inputs(bars, settings, "paper")
    panel = inputs.panel
    assert panel
    require_contracts(inputs)
    require_settled(in_doubt(survey(make_market(inputs), panel).jumps), bars, panel.futures)
    weekends = sum(date_of(day).weekday() > 4 for day in panel.days) > len(panel.days) / 5
    closing_time(settings, weekends)
    kept = inputs.settings.replace(start=settings.start or date_of(panel.days[-1]), jumps=settings.jump_policy)
    store.note(
        settings=kept.to_json(),
        bars=bars,
        folder=str(Path.cwd()),
        trades_weekends=weekends,
        has_quantiles=inputs.tables.has_quantiles,
        inputs=describe_sources(bars, settings),
        history_ends=panel.days[-1],
        answers=[(*jump, answer) for jump, answer in inputs.answers.items()],
    )
    return inputs.notes


def _warm_up(account: Account) -> None:
    from conformal_nt.engine.backtest import run_backtest

    account.books()  # a bad sizer or model must fail now
    feed = Feed.read(account, warming_up=True)
    if feed and (arrivals := feed.arrivals()):
        assert account.settings.start
        # The newest session is left to `paper run`, which keeps it provisional.
        end = min(day_of(account.settings.start), account.facts.history_ends)
        if history := list(takewhile(lambda bars: bars.day < end, arrivals.panel)):
            run_backtest(arrivals.books.trader, arrivals.panel, history)
            account.commit(arrivals.books, arrivals.tables, arrivals.bars.filter(pl.col("timestamp") < date_of(end)))


def _answer(account: Account, jumps: Any) -> tuple[str | None, list[str]]:
    """Remember a table of answers. Gives the answer for all, if `jumps` is that, and what the user must be told."""
    options, known = account.settings.replace(jumps=jumps), account.inputs.answers
    given = read_answers(options, account.facts.last_bar_days, account.facts.bars)
    new = {jump: answer for jump, answer in given.items() if known.get(jump) != answer}
    if any(day == account.last_day for day, _ in new):
        account.note(has_late_answer=True)
    account.remember(new)
    if too_late := sum(day < account.last_day and symbol != BENCHMARK for day, symbol in new):
        return None, [f"{too_late} answer(s) are about sessions that are final, whose books stand."]
    return options.jump_policy, []


def _take_in(account: Account, policy: str | None, notes: list[str]) -> Update:
    sessions, fills, messages = 0, 0, list(notes)
    if feed := Feed.read(account, policy):
        if correction := feed.correction():
            _play(account, correction)
            messages.append(f"{account.last_session} was taken in again, with its late or corrected rows.")
        if arrivals := feed.arrivals():
            sessions, fills = len(arrivals.panel.days), _play(account, arrivals)
    update = Update(sessions, fills, account.last_session, messages + account.messages())
    if account.facts.waiting:
        return update._replace(feed="waiting")
    return update._replace(feed="stale") if account.is_stale and not sessions else update


def _play(account: Account, arrivals: Arrivals) -> int:
    """Commit each session in turn, and count the fills."""
    from conformal_nt.engine.sandbox import run_sandbox

    fills, trader, unclear = [], arrivals.books.trader, {(jump.day, jump.symbol) for jump in arrivals.unclear}

    def commit(bars: Bars) -> None:
        doubts = [jump for jump in in_doubt(trader.journal.jumps) if (jump.day, jump.symbol) in unclear]
        require_settled(doubts, arrivals.panel.name, account.futures)
        fills.append(len(trader.journal.fills))
        account.commit(arrivals.books, arrivals.tables, arrivals.bars[arrivals.panel.rows[bars.day]])

    run_sandbox(trader, arrivals.panel, commit)
    return sum(fills)


def _change(store: Store, bars: str | Path | None, reading: dict[str, Any]) -> None:
    if bars is not None:
        store.note(bars=_absolute("bars", bars))
    if reading:
        PaperSettings.check_names(reading)
        stored = store.facts().settings
        changed = PaperSettings.from_options(stored | reading).to_json()
        for name in reading:
            is_open = name in CHANGEABLE and not (name == "risk_free_unit" and stored[name])
            if not is_open and changed[name] != stored.get(name):
                raise InputError(f"{option(name)} was fixed at `paper init`, and the account's past rests on it")
        store.note(settings=changed)


def _stored_paths(settings: PaperSettings) -> dict[str, str]:
    if not all(isinstance(plugin, str) for plugin in settings.plugins):
        raise InputError("a paper account cannot store an object: name each sizer, model or calibrator as module:name")
    return {role: _absolute(role, table) for role, table in settings.tables.items() if role != "jumps"}


def _absolute(role: str, source: Any) -> str:
    if not isinstance(source, str | Path):
        raise InputError(f"a paper account reads {option(role)} afresh at each run, so it must be a file, not a frame")
    return str(Path(source).expanduser().absolute())
