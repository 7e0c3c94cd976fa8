"""An account's files, read afresh: what in them is new or corrected, and fit to be taken in."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from conformal_nt.data.bars import read_bars
from conformal_nt.data.inputs import Inputs, read_tables, use_tables
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.restating import OVERLAP, as_seen, corrected, on_account_scale
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of
from conformal_nt.market.jumps import Policy
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.paper.account import NEVER, Account
from conformal_nt.paper.checks import as_at_init, check_new_rows, settle_jumps
from conformal_nt.paper.readiness import Readiness, closing_time, state_of
from conformal_nt.pipeline.trader import Trader

CHECKED_AGAINST_THE_CLOCK = 3  # the newest dates; any before them closed long ago


@dataclass
class Arrivals:
    """Sessions to play to `trader`, which stands just before them."""

    trader: Trader
    tables: UserTables
    bars: pl.DataFrame
    panel: Panel


@dataclass
class Feed:
    account: Account
    bars: Loaded
    dated: Mapping[str, Loaded]
    read_at: float
    jumps: Policy
    """The user's answer for the jumps that are now in doubt."""

    @classmethod
    def read(cls, account: Account, jumps: Policy = None, *, warming_up: bool = False) -> Self | None:
        """None, with the reason noted in the account, while a file is being written."""
        now, files = time.time(), account.files()
        # Warm-up stops short of the sessions that trade, so it need not wait for a file's last line.
        if not warming_up and (path := files.unfinished(now)):
            _wait(account, f"{path} has no final line break and changed in the last minute, so it may be half written")
            return None
        bars, inputs = (
            read_bars(account.facts["bars"], account.settings, futures=account.futures),
            Inputs(account.settings),
        )
        inputs.take("bars", bars)
        dated = read_tables(inputs)
        if account.files() != files:
            _wait(account, "a file changed while it was being read")
            return None
        dated = as_at_init(account, inputs, dated)
        use_tables(inputs, dated)
        account.inputs = inputs
        return cls(account, bars, dated, now, jumps)

    def correction(self) -> Arrivals | None:
        """The account's newest session again, if bars or rows have arrived for it since, or a bar has changed."""
        account, recent = self.account, self._recent()
        if recent.is_empty() or not self._has_closed(account.last_day):
            return None
        session, changed = corrected(self.bars.frame, recent, account.futures)
        # Rows that it has seen stand: a forecast that was made again later may know what followed.
        seen = account.facts.get("newest_rows", {})
        tables = account.inputs.tables.with_rows(date_of(account.last_day), seen)
        late = any(
            rows.height > len(seen.get(role, ())) for role, rows in tables.rows_on(date_of(account.last_day)).items()
        )
        if not (changed or late) or not (state := account.store.state(before_newest=True)):
            return None
        earlier = recent.filter(pl.col("timestamp") < date_of(account.last_day))
        return self._checked(account.trader(tables, state), tables, session, earlier)

    def arrivals(self) -> Arrivals | None:
        """The new sessions that need not wait. What does, and why, is noted in the account."""
        account, recent = self.account, self._recent()
        new = as_seen(self.bars.frame, recent, account.futures)
        if new.is_empty():
            _wait(account, None)
            return None
        trader = account.trader()
        first_waiting = self._first_waiting(recent, new, trader.pipeline.schedule.sparse)
        new = new.filter(pl.col("timestamp").to_physical() < first_waiting)
        return None if new.is_empty() else self._checked(trader, account.inputs.tables, new, recent)

    def _recent(self) -> pl.DataFrame:
        return self.account.store.recent_bars(DELISTED_AFTER + OVERLAP)

    def _checked(self, trader: Trader, tables: UserTables, new: pl.DataFrame, earlier: pl.DataFrame) -> Arrivals:
        panel = Panel(on_account_scale(new, earlier, self.account.futures), self.bars.name)
        if not earlier.is_empty():  # `paper init` has checked the history
            through = self.bars.frame.filter(pl.col("timestamp") <= new["timestamp"][-1])
            check_new_rows(self.account, trader, panel, replace(self.bars, frame=through), self.dated)
        settle_jumps(self.account, trader, panel, self.jumps)
        return Arrivals(trader, tables, new, panel)

    def _has_closed(self, day: int) -> bool:
        """Whether the bars were written after that day's close."""
        facts = self.account.facts
        written = min(self.read_at, state_of(facts["bars"]).written)
        is_long_ago = day <= written / 86_400 - CHECKED_AGAINST_THE_CLOCK
        return is_long_ago or closing_time(self.account.settings, facts["trades_weekends"])(day) <= written

    def _first_waiting(self, recent: pl.DataFrame, new: pl.DataFrame, sparse: bool) -> int:
        account, bars, settings = self.account, self.bars.frame, self.account.settings
        days: list[int] = new["timestamp"].unique().sort().to_physical().to_list()
        unclosed = (day for day in days[-2 * CHECKED_AGAINST_THE_CLOCK :] if not self._has_closed(day))
        closed_through = next(unclosed, days[-1] + 1) - 1

        # A deadline runs from when its dates were first seen, and releases only those.
        from_now = {"through": min(days[-1], closed_through), "since": self.read_at}
        wait: dict[str, Any] = account.facts.get("waiting") or {}
        if wait.get("through", NEVER) <= account.last_day:
            wait = from_now
        released = wait["through"] if self.read_at - wait["since"] >= 3600 * settings.deadline_hours else NEVER
        if recent.is_empty() and len(days) > DELISTED_AFTER:  # the history that it starts from is taken as it is
            released = max(released, days[-DELISTED_AFTER - 1])

        overlap = set(bars.filter(pl.col("timestamp").is_in(recent["timestamp"].implode()))["symbol"].unique())
        vanished = set(recent["symbol"]) - overlap - set(new["symbol"].unique()) if overlap else set()
        known = pl.concat([part.select("timestamp", "symbol") for part in (recent, new)])
        readiness = Readiness(known, vanished, account.inputs.tables, settings.quorum, sparse)
        waiting = readiness.first_waiting(account.last_day, released, closed_through)
        if waiting is None:
            _wait(account, None)
            return days[-1] + 1
        day, reason = waiting
        _wait(account, reason, from_now if day > wait["through"] else wait)
        return day


def _wait(account: Account, reason: str | None, wait: dict[str, Any] | None = None) -> None:
    account.note(waiting=reason and (wait or account.facts.get("waiting") or {}) | {"reason": reason})
