"""A paper account: its facts, its trader, and how a session is committed."""

import time
from dataclasses import replace
from typing import Any

import polars as pl

from conformal_nt.assembly import make_trader
from conformal_nt.data.inputs import Inputs, read_benchmark, read_risk_free
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of, day_of
from conformal_nt.market.session import Repair
from conformal_nt.paper.readiness import Files, state_of
from conformal_nt.paper.store import Store
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.trader import Trader
from conformal_nt.plugins import look_in
from conformal_nt.settings.paper import PaperSettings

NEVER = -(10**9)
STALE_DAYS = 5


class Account:
    """`inputs` starts with what the account remembers of its files. Reading the feed replaces it."""

    def __init__(self, store: Store) -> None:
        self.store, self.facts = store, store.facts()
        self.settings = PaperSettings.from_options(self.facts["settings"])
        self.futures = self.settings.contracts is not None
        self.inputs = Inputs(
            self.settings,
            multipliers=self.facts.get("multipliers"),
            terms=self.facts.get("terms", {}),
            repairs=dict(self.facts.get("repairs", {})),
            notes=list(self.facts.get("notes", [])),
        )
        self.inputs.tables.has_quantiles = self.facts["has_quantiles"]
        look_in(self.facts["folder"])  # that of `paper init`; cron starts elsewhere
        self._restated: set[str] = set()

    @property
    def last_day(self) -> int:
        return int(self.facts.get("last_day", NEVER))

    @property
    def data_age(self) -> int | None:
        """In days."""
        return int(time.time() // 86_400) - self.last_day if "last_day" in self.facts else None

    @property
    def is_stale(self) -> bool:
        return (self.data_age or 0) > STALE_DAYS

    def messages(self) -> list[str]:
        messages = [f"Waiting: {waiting['reason']}."] if (waiting := self.facts.get("waiting")) else []
        if self.is_stale:
            messages.append(
                f"The feed is stale: its last session is {self.data_age} days old. "
                "Positions and orders stand as they were."
            )
        return messages

    def files(self) -> Files:
        return state_of(self.facts["bars"], *self.settings.tables.values())

    def trader(self, tables: UserTables | None = None, state: Any = None) -> Trader:
        """As of the newest session, or as in `state`."""
        tables = tables or self.inputs.tables
        tables.group_names = self.facts.get("group_names", [])
        trader = make_trader(replace(self.inputs, tables=tables))
        if state := state or self.store.state():
            trader.set_state(state)
        return trader

    def trader_for_a_report(self) -> Trader:
        """With the risk-free rates and the benchmark, but not the feed's other files, which may have gone."""
        read_risk_free(self.inputs)
        read_benchmark(self.inputs)
        return self.trader()

    def note(self, **facts: Any) -> None:
        if changed := {name: value for name, value in facts.items() if value != self.facts.get(name)}:
            self.facts |= changed
            self.store.note(**changed)

    def commit(self, trader: Trader, tables: UserTables, bars: pl.DataFrame) -> None:
        """Store everything since the last commit; `bars` are the rows that the trader took in."""
        first, last = bars["timestamp"][0], bars["timestamp"][-1]
        change = (pl.col("adjustment") - pl.col("before")).abs()
        restated = set(bars.filter(change > 1e-6 * pl.col("before").abs().clip(1e-3))["symbol"]) - self._restated
        if restated:
            trader.pipeline.counts["histories_restated"] += len(restated)
            self._restated |= restated
        for repaired in self.inputs.repaired_bars:
            rows = repaired.filter(pl.col("timestamp").is_between(first, last)).fill_null(float("nan"))
            trader.journal.read_repairs += [Repair(day_of(date), *rest) for date, *rest in rows.iter_rows()]
        facts = {
            "multipliers": self.inputs.multipliers,
            "terms": self.inputs.terms,
            "repairs": self.inputs.repairs,
            "notes": self.inputs.notes,
            "group_names": tables.group_names,
            "newest_rows": {role: rows.drop("timestamp").to_dicts() for role, rows in tables.rows_on(last).items()},
            "last_day": day_of(last),
        }
        self.store.commit(day_of(last), trader.get_state(), trader.journal, bars, facts)
        self.facts |= facts
        trader.journal = Journal()

    @property
    def last_session(self) -> str | None:
        return str(date_of(self.last_day)) if "last_day" in self.facts else None
