"""Forecasts made elsewhere, in canonical form."""

from dataclasses import replace

import polars as pl

from conformal_nt.data.parsing.columns import is_known, is_named_by_user, match_columns, spelling
from conformal_nt.data.parsing.keyed import one_row_each, read_rows, with_symbol, without_missing
from conformal_nt.data.parsing.runlog import best_predictions, registry_of
from conformal_nt.data.parsing.source import Loaded, Source, name_of
from conformal_nt.data.parsing.table import Table
from conformal_nt.data.parsing.wide import stacked
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions

_VALUES = ("prediction", "actual", "fold", "q_lower", "q_upper")


def read_predictions(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read a table of predictions, or the best validation set of a run log, sorted by date and symbol."""
    notes = []
    if registry := registry_of(source):
        source, choice = best_predictions(registry, options)
        notes.append(choice)
    elif options.label or options.family:
        raise InputError(
            f"{name_of(source)}: {option('label')} and {option('family')} choose from a run log, a folder with a "
            "registry.db"
        )
    log = Loaded(pl.DataFrame(), name_of(source), notes=notes)

    def pick(table: Table, date: str) -> Table:
        return _long(source, table, date, _VALUES, options, log)

    table = without_missing(read_rows(source, options, log, pick), "prediction", log)
    table = one_row_each(table, options, log, strict=True)
    known = [name for name in _VALUES if name in table.names and table.frame[name].count()]
    if ("q_lower" in known) != ("q_upper" in known):
        raise InputError(f"{log.name}: quantile forecasts need both q_lower and q_upper, and only one has values")
    frame = table.frame.select("timestamp", "symbol", *known)
    if "fold" in known:
        folds = frame["fold"].cast(pl.Int64, strict=False)
        table.refuse((folds != frame["fold"]).fill_null(True), "fold", "a fold must be a whole number")
        frame = frame.with_columns(folds)
    return replace(log, frame=frame)


def read_labels(source: Source, options: ReadOptions = DEFAULT_READING) -> Loaded:
    """Read `timestamp`, `symbol` and `actual`, which may be null."""
    log = Loaded.of(source)

    def pick(table: Table, date: str) -> Table:
        return _long(source, table, date, ("actual",), options, log)

    table = one_row_each(read_rows(source, options, log, pick), options, log, strict=True)
    return replace(log, frame=table.frame.select("timestamp", "symbol", "actual"))


def _long(source: Source, table: Table, date: str, fields: tuple[str, ...], options: ReadOptions, log: Loaded) -> Table:
    """A row for each date and symbol, from a long table, a wide one, or a pandas Series that is indexed by both."""
    columns = match_columns(table.name, table.names, fields, options)
    date = _date_of_the_forecast(table, date, options, log)
    if getattr(source, "ndim", 2) == 1 and len(table.names) > 2 and not is_known(table.names[-1]):
        columns = {fields[0]: table.names[-1]}
    if fields[0] not in columns:
        return stacked(table, date, fields, options, log)
    return with_symbol(table, date, columns, options, log)


def _date_of_the_forecast(table: Table, date: str, options: ReadOptions, log: Loaded) -> str:
    """In Nixtla's cross-validation, `ds` is the date of the outcome, and the forecast was made on `cutoff`."""
    cutoff = next((name for name in table.names if spelling(name) == "cutoff"), None)
    if cutoff is None or spelling(date) != "ds" or is_named_by_user(date, options):
        return date
    keys = [cutoff, *match_columns(table.name, table.names, ["symbol"], options).values()]
    rule = "a forecast is of one return over the horizon, and this cutoff has several steps"
    table.refuse(
        pl.col(date) != pl.col(date).first().over(keys), date, rule, "Keep one row for each cutoff and symbol."
    )
    log.note(f"Each forecast is dated by `{cutoff.strip()}`, when it was made, and not by `{date.strip()}`.")
    return cutoff
