"""Numbers from text, as spreadsheets and locales spell them."""

import polars as pl

from conformal_nt.data.parsing.table import Table
from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

_DASHES = ["-", "--", "\u2013", "\u2014"]
MISSING = ["", ".", *_DASHES, "na", "n/a", "n.a.", "#n/a", "#n/a n/a", "<na>", "nan", "null", "none"]
_POWERS = {"%": "e-2", "k": "e3", "m": "e6", "b": "e9"}
# 1,234 could be either. These spellings could not: a mark that is not before three digits, or the other mark twice.
_PROOF = r"{0}(?:\d\d?|\d{{4,}})(?:e|$)|(?:^[-+]?0?|\d{{4}}){0}\d|[ '{1}]\d{{3}}{0}|{1}\d{{2,3}}{1}"
_NUMBER = r"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[ '{1}]\d{{2,3}})*[ '{1}]\d{{3}})(?:{0}\d*)?(?:e[-+]?\d+)?$"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}


def holds_numbers(values: pl.Series) -> bool:
    """Whether a column is meant as numbers, though a few of its cells may be wrong."""
    if values.dtype != pl.String:
        return values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)
    sample = values.drop_nulls().head(200)
    if not sample.cast(pl.Float64, strict=False).has_nulls():
        return True
    numeric = _tidy(sample).drop_nulls().str.contains(r"^[-+]?[\d.,' ]*\d[\d.,]*(?:e[-+]?\d+)?$")
    return 2 * numeric.sum() >= len(numeric)


def with_numbers(table: Table, columns: list[str], options: ReadOptions) -> Table:
    """Make `columns` finite Float64, null where a value is missing. One decimal mark holds for the whole table."""
    for column in columns:
        dtype = table.frame.schema[column]
        if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Null)):
            raise InputError(f"{table.name}: {column} must hold numbers, and its type is {dtype}")
    frame = table.frame.cast({pl.Decimal: pl.String})  # by way of text, a decimal lands on its nearest float
    texts = [column for column in columns if table.frame.schema[column] == pl.String]
    numbers = {column: frame[column].cast(pl.Float64, strict=False) for column in columns}
    odd = [column for column in texts if numbers[column].null_count() > frame[column].null_count()]
    if odd or options.decimal == "comma":
        tidy = {column: _tidy(frame[column]) if column in odd else frame[column] for column in texts}
        mark = options.decimal or _decimal_mark(table, tidy)
        for column in texts if mark == "comma" else odd:
            text = tidy[column] if column in odd else _tidy(frame[column])
            plain = text.str.replace_all(f"[ '{_MARKS[mark][1]}]", "").str.replace(",", ".", literal=True)
            numbers[column] = plain.cast(pl.Float64, strict=False)
            wrong = ~text.str.contains(_NUMBER.format(*_MARKS[mark])) | (numbers[column].is_null() & text.is_not_null())
            table.refuse(wrong, column, f"{column} must be a finite number, written with a decimal {mark}")
    for column, values in numbers.items():
        if not values.is_finite().all():
            table.refuse(values.is_infinite(), column, f"{column} must be a finite number")
            numbers[column] = values.fill_nan(None)
    return table.holding(frame.with_columns(numbers.values()))


def _tidy(values: pl.Series) -> pl.Series:
    """Without currency signs; with a plain minus, and an exponent for 5% or 8.8M; null where nothing is given."""
    text = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"(?:us)?\p{Sc}", "")
    text = text.str.strip_chars(" \t\"'").str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    text = text.replace(MISSING, None)
    text = text.str.replace(r"^\(\s*(.*?)\s*\)$", "-$1").str.replace(r"^(.*\d)-$", "-$1").str.replace("^- ", "-")
    for suffix, power in _POWERS.items():
        text = text.str.replace(f" ?{suffix}$", power)
    return values.to_frame().select(text).to_series()


def _decimal_mark(table: Table, tidy: dict[str, pl.Series]) -> str:
    def proof(mark: str) -> tuple[str, int] | None:
        for column, text in tidy.items():
            if len(rows := text.str.contains(_PROOF.format(*_MARKS[mark])).arg_true()):
                return column, rows[0]
        return None

    comma, point = proof("comma"), proof("point")
    if comma and point:
        first, second = (f"{table.frame[column][row]!r} in {table.place(row)}" for column, row in (comma, point))
        raise InputError(f"{table.name}: numbers must share one decimal mark, but there is {first} and {second}")
    if not comma and not point:
        for column, text in tidy.items():
            rule = f"the comma in {column} could mark decimals or thousands"
            table.refuse(
                text.str.contains(r"\d,\d"),
                column,
                rule,
                f"Settle it with {option('decimal', 'comma')} or {option('decimal', 'point')}.",
            )
    return "comma" if comma else "point"
