"""The user's predictions and other tables, which in a live node grow by the day."""

from collections.abc import Collection
from pathlib import PurePath

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import dates
from conformal_nt.data.inputs import Inputs, read_benchmark, read_tables, use_tables
from conformal_nt.data.intake import (
    KEYS,
    check_against_outcomes,
    in_first_form,
    require_all,
    require_some_symbols,
    rows_between,
    sessions_to_judge_by,
)
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded, name_of
from conformal_nt.data.survey import read_answers
from conformal_nt.data.user_tables import UserTables
from conformal_nt.market.bars import Bars
from conformal_nt.settings.run import Settings

DATED = ("predictions", "features", "regime", "universe", "risk_free")


def read_inputs(settings: Settings, symbols: Collection[str], first: UserTables | None = None) -> Inputs:
    """Every table that `settings` names, checked against the strategy's symbols, and against its `first` reading."""
    inputs = Inputs(settings, answers=read_answers(settings, symbols, "instrument_ids"))
    dated = read_tables(inputs)
    if first:
        features = None if first.features is None else first.features.drop(KEYS).columns
        dated = in_first_form(dated, first.has_quantiles, features)
    require_some_symbols(inputs, dated, symbols, "instrument_ids")
    require_all(sorted(symbols), "instrument_ids", inputs.groups, "groups", "group")
    use_tables(inputs, dated)
    read_benchmark(inputs)
    if first:
        inputs.tables.group_names = first.group_names
    return inputs


class RunningChecks:
    """The checks of predictions and features that need returns, made as the sessions bring those."""

    def __init__(self) -> None:
        self.sessions: list[Bars] = []  # since the last check

    def take(self, bars: Bars, inputs: Inputs) -> None:
        self.sessions.append(bars)
        settings, tables = inputs.settings, inputs.tables
        if len(self.sessions) < sessions_to_judge_by(settings.horizon):
            return
        panel, self.sessions = _panel_of(self.sessions), []
        for role, rows in (("predictions", tables.predictions), ("features", tables.features)):
            if rows is not None:
                dated = {role: Loaded(rows, name_of(settings.tables[role]))}
                check_against_outcomes(rows_between(dated, panel.days[0], panel.days[-1]), panel, settings)


def _panel_of(sessions: list[Bars]) -> Panel:
    columns = {
        "timestamp": dates(np.repeat([bars.day for bars in sessions], [len(bars.symbols) for bars in sessions])),
        "symbol": [symbol for bars in sessions for symbol in bars.symbols],
        "close": np.concatenate([bars.close for bars in sessions if bars.close is not None]),
    }
    if sessions[0].backadj_close is not None:
        columns["backadj_close"] = np.concatenate([bars.earning for bars in sessions])
    return Panel(pl.DataFrame(columns).filter(pl.col("close") != 0).sort(KEYS), "the strategy's bars")


def has_files(settings: Settings) -> bool:
    return any(isinstance(table, str | PurePath) for table in settings.tables.values())


def awaits_forecasts(inputs: Inputs, day: int) -> bool:
    """Whether a file of predictions or features has yet to reach `day`."""
    settings, last = inputs.settings, inputs.tables.last_forecast_day
    source = settings.features if settings.predictions is None else settings.predictions
    return isinstance(source, str | PurePath) and last is not None and last < day
