"""An account's trader, and how new bars move it forward."""

import time
from dataclasses import dataclass
from typing import Any

import polars as pl

from conformal_nt.assembly import make_trader
from conformal_nt.data.bars import read_bars
from conformal_nt.data.inputs import Inputs, load_rate, load_tables, require_all
from conformal_nt.data.panel import Panel
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.paper.readiness import Files, Readiness, closing_time, state_of
from conformal_nt.paper.restating import OVERLAP, as_seen, on_account_scale
from conformal_nt.paper.store import Store
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.listings import DELISTED_AFTER
from conformal_nt.pipeline.trader import Trader
from conformal_nt.plugins import look_in
from conformal_nt.settings.paper import PaperSettings

NEVER = -(10**9)
CHECKED_AGAINST_THE_CLOCK = 3  # the newest dates; any before them closed long ago


@dataclass
class Arrivals:
    """The complete sessions that are new."""

    bars: pl.DataFrame
    panel: Panel


class Account:
    def __init__(self, store: Store) -> None:
        self.store, self.facts = store, store.facts()
        self.settings = PaperSettings.from_options(self.facts["settings"])
        self.futures = self.settings.contracts is not None
        self.inputs = Inputs(self.settings)
        self.inputs.tables.has_quantiles = self.facts["has_quantiles"]
        self.inputs.repairs, self.inputs.notes = dict(self.facts.get("repairs", {})), list(self.facts.get("notes", []))
        look_in(self.facts["folder"])  # that of `paper init`; cron starts elsewhere
        self._restated: set[str] = set()
        self.trader: Trader

    @property
    def last_day(self) -> int:
        return int(self.facts.get("last_day", NEVER))

    def files(self) -> Files:
        return state_of(self.facts["bars"], *self.settings.tables.values())

    def load_trader(self) -> Trader:
        self.inputs.multipliers, self.inputs.terms = self.facts.get("multipliers"), self.facts.get("terms", {})
        self.trader = make_trader(self.inputs)
        if state := self.store.state():
            self.trader.set_state(state)
        return self.trader

    def load_for_reading(self) -> Trader:
        """The trader without the feed's files, which may have moved on or gone."""
        load_rate(self.inputs)
        return self.load_trader()

    def read_arrivals(self, *, warming_up: bool = False) -> Arrivals | None:
        """Read every file afresh, load the trader, and record what is waiting and why."""
        now, files = time.time(), self.files()
        # Warm-up stops short of the sessions that trade, so it need not wait for a file's last line.
        if not warming_up and (path := files.unfinished(now)):
            self._set_waiting(
                f"{path} has no final line break and changed in the last minute, so it may be half written"
            )
            return None
        loaded = read_bars(self.facts["bars"], self.settings, futures=self.futures)
        inputs = self.inputs = Inputs(self.settings)
        bars = inputs.take("bars", loaded)
        load_tables(inputs)
        if self.files() != files:
            self._set_waiting("a file changed while it was being read")
            return None
        self._check_unchanged()
        self.load_trader()

        recent = self.store.recent_bars(DELISTED_AFTER + OVERLAP)
        new = as_seen(bars, recent, self.futures)
        new = new.filter(pl.col("timestamp").to_physical() < self._first_waiting(bars, recent, new, now))
        if new.is_empty():
            return None
        panel = Panel(on_account_scale(new, recent, self.futures), loaded.name)
        if inputs.multipliers:
            require_all(panel, inputs.multipliers, "--contracts", "multiplier")
        return Arrivals(new, panel)

    def commit(self, day: int, bars: pl.DataFrame) -> None:
        """Store everything since the last commit; `bars` are the rows that it took in."""
        trader = self.trader
        restated = bars.filter(
            (pl.col("adjustment") - pl.col("before")).abs() > 1e-6 * pl.col("before").abs().clip(1e-3)
        )
        for symbol in set(restated["symbol"]) - self._restated:
            trader.pipeline.counts["histories_restated"] += 1
            self._restated.add(symbol)
        facts = {
            "multipliers": self.facts.get("multipliers"),
            "terms": self.inputs.terms,
            "repairs": self.inputs.repairs,
            "notes": self.inputs.notes,
        }
        self.store.commit(day, trader.get_state(), trader.journal, bars, facts)
        self.facts["last_day"], trader.journal = day, Journal()

    def _check_unchanged(self) -> None:
        """Files may grow, but not change what the account's past was built on."""
        if self.inputs.tables.has_quantiles != self.facts["has_quantiles"]:
            raise InputError(
                f"{self.settings.predictions}: q_lower and q_upper must be there, or not, as at `paper init`"
            )
        stored, given = self.facts.get("multipliers") or {}, self.inputs.multipliers or {}
        for symbol in stored.keys() & given.keys():
            if stored[symbol] != given[symbol]:
                raise InputError(
                    f"{self.settings.contracts}: {symbol} had a multiplier of {stored[symbol]}, not {given[symbol]}"
                )
        self.facts["multipliers"] = stored | given or None
        self.facts["terms"] = self.inputs.terms

    def _first_waiting(self, bars: pl.DataFrame, recent: pl.DataFrame, new: pl.DataFrame, now: float) -> int:
        if new.is_empty():
            self._set_waiting(None)
            return NEVER
        written = min(now, state_of(self.facts["bars"]).written)
        closes_at = closing_time(self.settings, self.facts["trades_weekends"])
        days = new["timestamp"].unique().sort().to_physical().to_list()
        unclosed = (
            day for day in days if day > written / 86_400 - CHECKED_AGAINST_THE_CLOCK and closes_at(day) > written
        )
        closed_through = next(unclosed, days[-1] + 1) - 1

        # A deadline runs from when its dates were first seen, and releases only those.
        wait: dict[str, Any] = self.facts.get("waiting") or {}
        if wait.get("through", NEVER) <= self.last_day:
            wait = {"through": min(days[-1], closed_through), "since": now}
        expired = now - wait["since"] >= 3600 * self.settings.deadline_hours

        overlap = set(bars.filter(pl.col("timestamp").is_in(recent["timestamp"].implode()))["symbol"].unique())
        vanished = set(recent["symbol"]) - overlap - set(new["symbol"].unique()) if overlap else set()
        known = pl.concat([part.select("timestamp", "symbol") for part in (recent, new)])
        readiness = Readiness(
            known, vanished, self.inputs.tables, self.settings.quorum, self.trader.pipeline.schedule.sparse
        )
        # The history that an account starts from is taken as it is.
        settled = days[-DELISTED_AFTER - 1] if recent.is_empty() and len(days) > DELISTED_AFTER else self.last_day
        waiting = readiness.first_waiting(max(settled, wait["through"] if expired else NEVER), closed_through)
        if waiting is None:
            self._set_waiting(None)
            return int(days[-1]) + 1
        day, reason = waiting
        if day > wait["through"]:
            wait = {"through": min(days[-1], closed_through), "since": now}
        self._set_waiting(f"{date_of(day)} is not complete: {reason}", wait)
        return day

    def _set_waiting(self, reason: str | None, wait: dict[str, Any] | None = None) -> None:
        waiting = reason and (wait or self.facts.get("waiting") or {}) | {"reason": reason}
        if waiting != self.facts.get("waiting"):
            self.facts["waiting"] = waiting
            self.store.note(waiting=waiting)
