"""A paper account: its facts, its trader, and how a session is committed."""

import time
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl

from conformal_nt.assembly import make_trader
from conformal_nt.data.inputs import Inputs, read_benchmark, read_risk_free
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of, day_of
from conformal_nt.market.jumps import Answers
from conformal_nt.market.session import Repair
from conformal_nt.paper.facts import NEVER
from conformal_nt.paper.readiness import Files, state_of
from conformal_nt.paper.store import Store
from conformal_nt.pipeline.bounding import JournalBounds
from conformal_nt.pipeline.journal import Journal
from conformal_nt.plugins import look_in
from conformal_nt.settings.paper import PaperSettings

STALE_DAYS = 5


class Account:
    """`inputs` starts with what the account remembers of its files. Reading the feed replaces it."""

    def __init__(self, store: Store) -> None:
        self.store, self.facts = store, store.facts()
        self.settings = PaperSettings.from_options(self.facts.settings)
        self.futures = self.settings.contracts is not None
        self.inputs = Inputs(
            self.settings,
            multipliers=self.facts.multipliers,
            terms=self.facts.terms,
            answers={(day, symbol): answer for day, symbol, answer in self.facts.answers},
            repairs=dict(self.facts.repairs),
            notes=list(self.facts.notes),
        )
        self.inputs.tables.has_quantiles = self.facts.has_quantiles
        look_in(self.facts.folder)  # cron starts elsewhere
        self._restated: set[str] = set()

    @property
    def last_day(self) -> int:
        return self.facts.last_day

    @property
    def data_age(self) -> int | None:
        """In days."""
        return int(time.time() // 86_400) - self.last_day if self.last_day > NEVER else None

    @property
    def is_stale(self) -> bool:
        return (self.data_age or 0) > STALE_DAYS

    def messages(self) -> list[str]:
        messages = [f"Waiting: {self.facts.waiting.reason}."] if self.facts.waiting else []
        if self.is_stale:
            messages.append(
                f"The feed is stale: its last session is {self.data_age} days old. "
                "Positions and orders stand as they were."
            )
        return messages

    def files(self) -> Files:
        return state_of(self.facts.bars, *self.settings.tables.values())

    def books(self, tables: UserTables | None = None, state: Any = None) -> JournalBounds:
        """The trader with its loss bound: as of the newest session, or as in `state`."""
        tables = tables or self.inputs.tables
        tables.group_names = list(self.facts.group_names)
        trader = make_trader(replace(self.inputs, tables=tables))
        if state := state or self.store.state():
            trader.set_state(state["trader"])
        return JournalBounds(trader, self.settings.risk_levels, state and state["loss_bound"])

    def books_for_a_report(self) -> JournalBounds:
        """With the risk-free rates and the benchmark, but not the feed's other files, which may have gone."""
        read_risk_free(self.inputs, self.facts.rates)
        read_benchmark(self.inputs)
        return self.books()

    def note(self, **facts: Any) -> None:
        if changed := {name: value for name, value in facts.items() if value != getattr(self.facts, name)}:
            self.facts = msgspec.structs.replace(self.facts, **changed)
            self.store.note(**changed)

    def remember(self, answers: Answers) -> None:
        """Keep these answers about jumps. They replace any earlier ones about the same."""
        self.inputs.answers = {**self.inputs.answers, **answers}
        self.note(answers=[(*jump, answer) for jump, answer in self.inputs.answers.items()])

    def commit(self, books: JournalBounds, tables: UserTables, bars: pl.DataFrame) -> None:
        """Store everything since the last commit; `bars` are the rows that the trader took in."""
        books.catch_up()
        trader, first, last = books.trader, bars["timestamp"][0], bars["timestamp"][-1]
        change = (pl.col("adjustment") - pl.col("before")).abs()
        restated = set(bars.filter(change > 1e-6 * pl.col("before").abs().clip(1e-3))["symbol"]) - self._restated
        if restated:
            trader.pipeline.counts["histories_restated"] += len(restated)
            self._restated |= restated
        for repaired in self.inputs.repaired_bars:
            rows = repaired.filter(pl.col("timestamp").is_between(first, last)).fill_null(float("nan"))
            trader.journal.read_repairs += [Repair(day_of(date), *rest) for date, *rest in rows.iter_rows()]
        facts: dict[str, Any] = {
            "multipliers": self.inputs.multipliers,
            "terms": self.inputs.terms,
            "repairs": self.inputs.repairs,
            "notes": self.inputs.notes,
            "group_names": tables.group_names,
            "newest_rows": {role: rows.drop("timestamp").to_dicts() for role, rows in tables.rows_on(last).items()},
            "last_day": day_of(last),
            "has_late_answer": False,
            "last_bar_days": self._last_bar_days(bars),
        }
        state = {"trader": trader.get_state(), "loss_bound": books.bound.get_state()}
        self.store.commit(day_of(last), state, trader.journal, bars, facts)
        self.facts, trader.journal = msgspec.structs.replace(self.facts, **facts), Journal()

    def _last_bar_days(self, bars: pl.DataFrame) -> dict[str, list[int]]:
        days = self.facts.last_bar_days
        newest = bars.group_by("symbol", maintain_order=True).agg(pl.col("timestamp").to_physical().tail(2))
        return days | {symbol: sorted({*days.get(symbol, ()), *new})[-2:] for symbol, new in newest.rows()}

    @property
    def last_session(self) -> str | None:
        return str(date_of(self.last_day)) if self.last_day > NEVER else None
