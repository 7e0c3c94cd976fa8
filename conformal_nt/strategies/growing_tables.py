"""The user's predictions and other tables, which in a live node grow by the day."""

from collections.abc import Collection
from pathlib import PurePath

import polars as pl

from conformal_nt.data.guards import check_scale
from conformal_nt.data.inputs import Inputs, read_tables, use_tables
from conformal_nt.data.intake import KEYS, in_first_form, require_all, require_some_symbols, typical_label
from conformal_nt.data.parsing.source import Loaded, name_of
from conformal_nt.data.user_tables import UserTables
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.settings.run import Settings

DATED = ("predictions", "features", "regime", "universe", "risk_free")


def read_inputs(settings: Settings, symbols: Collection[str], first: UserTables | None = None) -> Inputs:
    """Every table that `settings` names, checked against the strategy's symbols, and against its `first` reading."""
    inputs = Inputs(settings)
    dated = read_tables(inputs)
    if first:
        features = None if first.features is None else first.features.drop(KEYS).columns
        dated = in_first_form(dated, first.has_quantiles, features)
    require_some_symbols(inputs, dated, symbols, "instrument_ids")
    require_all(sorted(symbols), "instrument_ids", inputs.groups, "groups", "group")
    use_tables(inputs, dated)
    if first:
        inputs.tables.group_names = first.group_names
    return inputs


def checked_through(inputs: Inputs, pipeline: Pipeline, before: int) -> int:
    """Check the size of the predictions after the day `before`, once there are returns to judge by. Gives the last."""
    predictions, last = inputs.tables.predictions, inputs.tables.last_forecast_day
    if predictions is None or last is None or last <= before or not (outcome := typical_label(pipeline)):
        return before
    fresh = predictions.filter(pl.col("timestamp").to_physical() > before)
    check_scale(Loaded(fresh, name_of(inputs.settings.predictions)), outcome, inputs.settings)
    return last


def has_files(settings: Settings) -> bool:
    return any(isinstance(table, str | PurePath) for table in settings.tables.values())


def awaits_forecasts(inputs: Inputs, day: int) -> bool:
    """Whether a file of predictions or features has yet to reach `day`."""
    settings, last = inputs.settings, inputs.tables.last_forecast_day
    source = settings.features if settings.predictions is None else settings.predictions
    return isinstance(source, str | PurePath) and last is not None and last < day
