"""What bars, predictions, features and series share: one row for each date and symbol, in order."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from conformal_nt.data.parsing.columns import candidates, is_index, match_columns, missing_column, spelling
from conformal_nt.data.parsing.dates import CLOCK, clock_of, looks_like_date, with_dates
from conformal_nt.data.parsing.limits import check_limit
from conformal_nt.data.parsing.numerals import holds_numbers, with_numbers
from conformal_nt.data.parsing.opening import open_tables
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.parsing.symbols import as_text, refuse_respellings, symbol_of, with_labels
from conformal_nt.data.parsing.table import FILE, LINE, Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

type Pick = Callable[[Table, str], Table]
"""Gives a table, which that column dates, its canonical names."""

_NOT_VALUES = ("timestamp", "symbol", LINE, FILE, CLOCK)
_SAMPLE_ROWS = 50_000


def read_rows(source: Source, options: ReadOptions, log: Loaded, pick: Pick, text: tuple[str, ...] = ()) -> Table:
    return parsed_rows(open_tables(source, options, log), options, log, pick, text)


def parsed_rows(
    tables: list[Table], options: ReadOptions, log: Loaded, pick: Pick, text: tuple[str, ...] = ()
) -> Table:
    """Every file's rows, with dates, and with numbers in all columns but `text`."""
    # Files with one header are parsed together: it is quicker, and a short file learns its date order from the rest.
    alike: dict[tuple[object, ...], list[Table]] = {}
    for table in tables:
        date = _date_column(table, options)
        picked = pick(table, date)
        if len(tables) > 1:
            picked = picked.holding(picked.frame.with_columns(pl.lit(table.name, pl.Categorical).alias(FILE)))
        kind = (_marks_the_end(table.frame[date]), table.separator, *table.names, *picked.frame.schema.items())
        alike.setdefault(kind, []).append(picked)
    frames = []
    for (closing, *_), group in alike.items():
        table = group[0].holding(pl.concat([member.frame for member in group]))
        if "symbol" in table.names:
            table = with_labels(table, "symbol")
        table = with_dates(table, options, log, closing=bool(closing))
        values = value_columns(table)
        table = with_numbers(table, [column for column in values if column not in text], options)
        frames.append(table.frame.with_columns(as_text(table, column) for column in values if column in text))
    table = replace(tables[0], frame=pl.concat(frames, how="diagonal"), name=log.name)
    if len(frames) > 1 and "symbol" in table.names:
        check_limit(log.name, "symbols", table.frame["symbol"].n_unique())
    return table


def _date_column(table: Table, options: ReadOptions) -> str:
    """The column named as a date that holds dates; else any that does; else the one so named, which may hold epochs."""
    named = candidates(table.names, "timestamp", options)

    def holds_dates(name: str) -> bool:
        values = table.frame[name]
        return values.dtype in (pl.Date, pl.Datetime) or any(
            looks_like_date(value) and (name in named or name == table.names[0] or not str(value)[:8].isdigit())
            for value in values.head(3)
        )

    # A name in capitals, such as DAY, can be a ticker; any other is trusted before a column that is not so named.
    trusted = [name for name in named if not name.isupper()]
    found = next(filter(holds_dates, named if trusted else [*named, *table.names]), named[0] if named else None)
    if found is None:
        raise missing_column(table.name, "timestamp", table.names)
    for name in table.names:
        if spelling(name).rstrip("0123456789") == spelling(found):
            refuse_other_dates(table, found, name)
    return found


def refuse_other_dates(table: Table, date: str, other: str) -> None:
    rule = f"tables stand side by side, and a second column of dates, {other.strip()!r}, differs from the first"
    differs = pl.col(other).cast(pl.String).ne_missing(pl.col(date).cast(pl.String)) & pl.col(other).is_not_null()
    table.refuse(differs, other, rule, "Save each in a file of its own, or align them on one column of dates.")


def _marks_the_end(stamps: pl.Series) -> bool:
    """CoinGecko's `snapped_at` does, and so does a closing time that is more than a date."""
    timed = len(str(stamps[0])) > len("2024-01-31") or str(stamps[0]).isdigit()
    return spelling(stamps.name) == "snappedat" or (spelling(stamps.name) in ("closetime", "timeclose") and timed)


def renamed(table: Table, date: str, columns: dict[str, str], options: ReadOptions) -> Table:
    """Only the date, the time of day and `columns`, under their canonical names."""
    frame = table.frame
    picked = [frame[name].alias(column) for column, name in {"timestamp": date, LINE: LINE, **columns}.items()]
    time = next(iter(candidates(table.names, "time", options)), date)
    if time != date and frame.schema[time] in (pl.String, pl.Time, pl.Int64):
        picked.append(frame[time].to_frame().select(clock_of(pl.first()).alias(CLOCK)).to_series())
    return table.holding(pl.DataFrame(picked))


def with_symbol(table: Table, date: str, columns: dict[str, str], options: ReadOptions, log: Loaded) -> Table:
    """As `renamed`, and the symbol too: from its column or else from the file's name."""
    others = [name for name in table.names if name != date and name not in columns.values()]
    symbol = match_columns(table.name, others, ["symbol"], options)
    # A pandas index may have levels without names.
    unnamed = [name for name in others if name.startswith("Unnamed: ") and table.frame.schema[name] == pl.String]
    if not symbol and table.path is None:
        if not unnamed:
            raise missing_column(table.name, "symbol", table.names)
        symbol = {"symbol": unnamed[0]}
    if not options.duplicates and not options.intraday:
        _refuse_several_series(table, [date, *symbol.values()], list(columns.values()), options)
    picked = renamed(table, date, symbol | columns, options)
    if symbol or table.path is None:
        return picked
    log.note("Where a file has no symbol column, its name is the symbol.")
    return picked.holding(picked.frame.with_columns(symbol=pl.lit(symbol_of(table.path))))


def _refuse_several_series(table: Table, keys: list[str], values: list[str], options: ReadOptions) -> None:
    """Rows that share their keys are not duplicates if a column that is not read tells them apart."""
    read = [*keys, *values, *candidates(table.names, "time", options)]
    unread = [name for name in table.names if name not in read and not is_index(name)]
    rows = table.frame.head(_SAMPLE_ROWS if unread else 0).unique([*keys, *values], maintain_order=True)
    rows = rows.filter(rows.select(keys).is_duplicated())
    if rows.is_empty():
        return
    for name in unread:
        labels = not holds_numbers(rows[name]) or 2 * rows[name].n_unique() <= len(rows)
        if labels and not looks_like_date(rows[name][0]) and rows.select(*keys, name).is_unique().all():
            shown = (str(label).strip() for label in rows[name].unique(maintain_order=True).head(5))
            raise InputError(
                f"{table.name}: holds several series for one date, told apart by {name!r}: "
                f"{', '.join(shown)}. Keep the rows of one, or, "
                f"if these are symbols, pass {option('columns', f'symbol={name}')}."
            )


def value_columns(table: Table) -> list[str]:
    return [name for name in table.frame.columns if name not in _NOT_VALUES]


def without_missing(table: Table, column: str, log: Loaded) -> Table:
    missing = table.frame.filter(pl.col(column).is_null())
    if len(missing) == len(table.frame):
        raise InputError(f"{log.name}: no row has a {column}")
    log.record(f"rows_without_{column}_dropped", missing)
    return table.holding(table.frame.drop_nulls(column)) if len(missing) else table


def one_row_each(
    table: Table, options: ReadOptions, log: Loaded, daily: dict[str, pl.Expr] | None = None, *, strict: bool = False
) -> Table:
    """Sort by date and symbol, and settle repeated keys. `daily` combines intraday rows; `strict` allows no repeat."""
    keys: list[str] = [key for key in ("timestamp", "symbol") if key in table.names]
    date = pl.col("timestamp")
    rising = date > date.shift()
    if "symbol" in keys:
        rising |= (date == date.shift()) & (pl.col("symbol") > pl.col("symbol").shift())
    if not table.frame.select(rising.all()).item():
        table = table.holding(table.frame.sort(keys, maintain_order=True))
        if not table.frame.select(rising.all()).item():
            if strict:
                _refuse_repeats(table, keys, "duplicate keys are not allowed", "Keep one row for each date and symbol.")
            table = _without_repeats(table, keys, options, log, daily or {})
    if "symbol" in keys:
        refuse_respellings(table)
    return table


def _without_repeats(
    table: Table, keys: list[str], options: ReadOptions, log: Loaded, daily: dict[str, pl.Expr]
) -> Table:
    values = value_columns(table)
    moment = [*keys, CLOCK] if CLOCK in table.frame.columns else keys
    frame = table.frame
    repeats = {"repeated": [*moment, *values]} | ({"conflicting": moment} if options.duplicates else {})
    for kind, alike in repeats.items():
        row = pl.struct(alike)
        kept = frame.select(row.is_last_distinct() if options.duplicates == "last" else row.is_first_distinct())
        log.record(f"{kind}_rows_dropped", frame.filter(~kept.to_series()), "close" if "close" in values else None)
        frame = frame.filter(kept.to_series())
    advice = (
        f"Keep one with {option('duplicates', 'first')} or {option('duplicates', 'last')}, or name a symbol column "
        f"with {option('columns')}."
    )
    _refuse_repeats(table.holding(frame), moment, "duplicate rows have different values", advice)
    if moment != keys:
        if not options.intraday:
            advice = f"Use daily data, or combine each day's rows with {option('intraday', True)}."
            _refuse_repeats(table.holding(frame), keys, "the rows are intraday, at several times on one date", advice)
        others = [name for name in frame.columns if name not in keys]
        combined = (daily.get(name, pl.col(name).drop_nulls().last()) for name in others)
        rows, frame = len(frame), frame.sort(moment).group_by(keys, maintain_order=True).agg(combined)
        log.count("intraday_rows_combined", rows - len(frame))
    return table.holding(frame)


def _refuse_repeats(table: Table, keys: list[str], rule: str, advice: str) -> None:
    groups = (
        table.frame.select(keys).with_row_index().group_by(keys).agg("index").filter(pl.col("index").list.len() > 1)
    )
    if len(groups):
        rows = groups.sort(keys)["index"][0][:2]
        pair = table.frame[rows]
        name = next((name for name in value_columns(table) if pair[name].n_unique() > 1), value_columns(table)[0])
        first, second = (f"{table.place(row)} has {name} {table.frame[name][row]}" for row in rows)
        more = f" ({len(groups) - 1:,} more like it)" if len(groups) > 1 else ""
        raise InputError(f"{table.name}: {rule}: {first}, and {second}{more}. {advice}")
