"""The user's predictions and other tables, which in a live node grow by the day."""

from collections.abc import Collection
from pathlib import PurePath

from conformal_nt.data.inputs import Inputs, read_tables, use_tables
from conformal_nt.errors import InputError
from conformal_nt.settings.run import Settings

DATED = ("predictions", "features", "regime", "universe", "risk_free")


def read_inputs(settings: Settings, symbols: Collection[str]) -> Inputs:
    """Every table that `settings` names, checked against the strategy's symbols."""
    inputs = Inputs(settings)
    use_tables(inputs, read_tables(inputs))
    for role in ("predictions", "features", "universe"):
        table = getattr(inputs.tables, role)
        if table is not None and set(symbols).isdisjoint(table["symbol"].unique()):
            raise InputError(f"no symbol of the {role}, such as {table['symbol'][0]}, is among instrument_ids")
    if inputs.groups is not None and (missing := sorted(set(symbols) - inputs.groups.keys())):
        raise InputError(f"--groups: {len(missing)} of instrument_ids have no group: {', '.join(missing[:5])}")
    if settings.instruments is not None and inputs.terms.keys().isdisjoint(symbols):
        raise InputError("--instruments: it gives terms for none of instrument_ids")
    return inputs


def has_files(settings: Settings) -> bool:
    return any(isinstance(table, str | PurePath) for table in settings.tables.values())


def read_again(inputs: Inputs, symbols: Collection[str]) -> Inputs:
    """The tables as they are now. They may have more rows, but the columns that the models learnt from must stay."""
    fresh = read_inputs(inputs.settings, symbols)
    before, after = inputs.tables, fresh.tables
    if before.has_quantiles != after.has_quantiles:
        raise InputError("the predictions must have q_lower and q_upper, or not, as they did at the start")
    if before.features is not None and after.features is not None and before.features.columns != after.features.columns:
        raise InputError(f"the features must keep their columns: {', '.join(before.features.columns)}")
    after.group_names = before.group_names
    return fresh


def awaits_forecasts(inputs: Inputs, day: int) -> bool:
    """Whether a file of predictions or features has yet to reach `day`."""
    settings, last = inputs.settings, inputs.tables.last_forecast_day
    source = settings.features if settings.predictions is None else settings.predictions
    return isinstance(source, str | PurePath) and last is not None and last < day
