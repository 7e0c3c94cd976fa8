"""An account's files, read afresh: what in them is new or corrected, and fit to be taken in."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from conformal_nt.data.bars import STAMPED_LATE, read_bars_after
from conformal_nt.data.continuing import OVERLAP, as_seen, continued_panel, corrected, late_exits
from conformal_nt.data.inputs import Inputs, read_tables, use_tables
from conformal_nt.data.intake import KEYS, check_recent_months, in_first_form, later_rows, rows_between
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.rates import changes_of
from conformal_nt.data.survey import answer_and_survey
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.market.jumps import Jump
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.paper.account import Account
from conformal_nt.paper.facts import NEVER, Wait
from conformal_nt.paper.readiness import Readiness, closing_time, state_of
from conformal_nt.pipeline.bounding import JournalBounds

DATES_SEEN = DELISTED_AFTER + OVERLAP
CHECKED_AGAINST_THE_CLOCK = 3  # the newest dates; any before them closed long ago


@dataclass
class Arrivals:
    """Sessions to play to `books`, which stand just before them."""

    books: JournalBounds
    tables: UserTables
    bars: pl.DataFrame
    panel: Panel
    unclear: list[Jump]
    """The jumps that stop the run if the book holds their symbols."""


@dataclass
class Feed:
    account: Account
    bars: Loaded
    dated: Mapping[str, Loaded]
    read_at: float
    policy: str | None
    """The user's answer for the jumps that are now in doubt."""

    @classmethod
    def read(cls, account: Account, policy: str | None = None, *, warming_up: bool = False) -> Self | None:
        """None, with the reason noted in the account, while a file is being written."""
        now, files = time.time(), account.files()
        # Warm-up stops short of the sessions that trade, so it need not wait for a file's last line.
        if not warming_up and (path := files.unfinished(now)):
            _wait(account, f"{path} has no final line break and changed in the last minute, so it may be half written")
            return None
        seen, inputs = _seen_bars(account), Inputs(account.settings, answers=account.inputs.answers)
        bars = read_bars_after(
            seen,
            account.facts.bars,
            account.settings,
            futures=account.futures,
            were_late=STAMPED_LATE in account.facts.notes,
            unpriced=account.facts.unpriced,
        )
        inputs.take("bars", bars)
        dated = read_tables(inputs, account.facts.rates)
        if account.files() != files:
            _wait(account, "a file changed while it was being read")
            return None
        dated = _as_at_init(account, inputs, dated)
        use_tables(inputs, dated)
        account.inputs = inputs
        account.note(unpriced=bars.unpriced)
        if "risk_free" in dated:
            account.note(rates=changes_of(dated["risk_free"].frame))
        return cls(account, bars, dated, now, policy)

    def correction(self) -> Arrivals | None:
        """The account's newest session again, if bars or rows have arrived for it since, or a bar has changed."""
        account, recent = self.account, _seen_bars(self.account)
        if recent.is_empty() or not self._has_closed(account.last_day):
            return None
        session, changed = corrected(self.bars.frame, recent, account.futures)
        # Rows that it has seen stand: a forecast that was made again later may know what followed.
        rows_seen = account.facts.newest_rows
        tables = account.inputs.tables.with_rows(date_of(account.last_day), rows_seen)
        late = any(
            rows.height > len(rows_seen.get(role, ()))
            for role, rows in tables.rows_on(date_of(account.last_day)).items()
        )
        if not (changed or late or account.facts.has_late_answer) or not (
            state := account.store.state(before_newest=True)
        ):
            return None
        earlier = recent.filter(pl.col("timestamp") < date_of(account.last_day))
        return self._checked(account.books(tables, state), tables, session, earlier)

    def arrivals(self) -> Arrivals | None:
        """The new sessions that need not wait. What does, and why, is noted in the account."""
        account, recent = self.account, _seen_bars(self.account)
        new = as_seen(self.bars.frame, recent, account.futures)
        if new.is_empty():
            _wait(account, None)
            return None
        books = account.books()
        first_waiting = self._first_waiting(recent, new, books.trader.pipeline.schedule.sparse)
        new = new.filter(pl.col("timestamp").to_physical() < first_waiting)
        return None if new.is_empty() else self._checked(books, account.inputs.tables, new, recent)

    def _checked(self, books: JournalBounds, tables: UserTables, new: pl.DataFrame, earlier: pl.DataFrame) -> Arrivals:
        account, pipeline = self.account, books.trader.pipeline
        panel = continued_panel(new, earlier, account.futures, self.bars.name)
        if not earlier.is_empty():  # `paper init` has checked the history
            later_rows(account.inputs, rows_between(self.dated, panel.days[0], panel.days[-1]), panel, pipeline)
            check_recent_months(account.inputs, self.dated, self.bars, panel)
            for late in late_exits(self.bars.frame, earlier):
                pipeline.market.state_exit(*late)
        policy = self.policy or account.settings.jump_policy
        unclear = answer_and_survey(pipeline.market, panel, account.inputs.answers, policy, account.facts.history_ends)
        account.remember(pipeline.market.judge.answers)
        return Arrivals(books, tables, new, panel, unclear)

    def _has_closed(self, day: int) -> bool:
        """Whether the bars were written after that day's close."""
        facts = self.account.facts
        written = min(self.read_at, state_of(facts.bars).written)
        is_long_ago = day <= written / 86_400 - CHECKED_AGAINST_THE_CLOCK
        return is_long_ago or closing_time(self.account.settings, facts.trades_weekends)(day) <= written

    def _first_waiting(self, recent: pl.DataFrame, new: pl.DataFrame, sparse: bool) -> int:
        account, bars, settings = self.account, self.bars.frame, self.account.settings
        days: list[int] = new["timestamp"].unique().sort().to_physical().to_list()
        unclosed = (day for day in days[-2 * CHECKED_AGAINST_THE_CLOCK :] if not self._has_closed(day))
        closed_through = next(unclosed, days[-1] + 1) - 1

        # A deadline runs from when its dates were first seen, and releases only those.
        from_now, wait = Wait(through=min(days[-1], closed_through), since=self.read_at), account.facts.waiting
        if not wait or wait.through <= account.last_day:
            wait = from_now
        released = wait.through if self.read_at - wait.since >= 3600 * settings.deadline_hours else NEVER
        if recent.is_empty() and len(days) > DELISTED_AFTER:  # the history that it starts from is taken as it is
            released = max(released, days[-DELISTED_AFTER - 1])

        if recent.height:
            recent = recent.filter(
                pl.col("timestamp") >= recent["timestamp"].unique(maintain_order=True).tail(DATES_SEEN)[0]
            )
            bars = bars.filter(~pl.col("is_lead"))
        overlap = set(bars.filter(pl.col("timestamp").is_in(recent["timestamp"].implode()))["symbol"].unique())
        vanished = set(recent["symbol"]) - overlap - set(new["symbol"].unique()) if overlap else set()
        known = pl.concat([part.select("timestamp", "symbol") for part in (recent, new)])
        readiness = Readiness(known, vanished, account.inputs.tables, settings.quorum, sparse)
        waiting = readiness.first_waiting(account.last_day, released, closed_through)
        if waiting is None:
            _wait(account, None)
            return days[-1] + 1
        day, reason = waiting
        _wait(account, reason, from_now if day > wait.through else wait)
        return day


def _seen_bars(account: Account) -> pl.DataFrame:
    return account.store.seen_bars(DATES_SEEN, account.facts.last_bar_days)


def _as_at_init(account: Account, inputs: Inputs, dated: dict[str, Loaded]) -> dict[str, Loaded]:
    """Files may grow, but not change what the account's past was built on."""
    settings, facts = account.settings, account.facts
    stored, given = facts.multipliers or {}, inputs.multipliers or {}
    for symbol in stored.keys() & given.keys():
        if stored[symbol] != given[symbol]:
            raise InputError(
                f"{settings.contracts}: {symbol} had a multiplier of {stored[symbol]}, not {given[symbol]}"
            )
    inputs.multipliers = stored | given or None
    if settings.risk_free_unit != inputs.settings.risk_free_unit:
        account.note(settings=inputs.settings.to_json())
    if "features" in dated and not facts.features:
        account.note(features=dated["features"].frame.drop(KEYS).columns)
    return in_first_form(dated, facts.has_quantiles, account.facts.features)


def _wait(account: Account, reason: str | None, wait: Wait | None = None) -> None:
    wait = wait or account.facts.waiting or Wait()
    account.note(waiting=Wait(reason, wait.through, wait.since) if reason else None)
