"""Bars whose returns are stated, as a total return or by the previous close."""

import polars as pl

from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.table import Table
from conformal_nt.errors import InputError, option

RETURNS = ("return", "previous_close")
_CODED = "^(return|delisting_return)$"
_MISSING_CODES = [-44.0, -55.0, -66.0, -77.0, -88.0, -99.0]  # CRSP's, which also has letters
_ROUNDING, _CENT = 5e-4, 0.01
_ENOUGH_FOR_ONE_SYMBOL = 20
_CLOSE, _RETURN = pl.col("close"), pl.col("return")
_MISREADINGS = {
    "holds one plus the return": _RETURN - 1,
    "is in per cent": _RETURN / 100,
    "holds log returns": _RETURN.exp() - 1,
    "holds the next bar's return, which is not known on its date": _RETURN.shift().over("symbol"),
}


def without_letter_codes(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.selectors.matches(_CODED) & pl.selectors.string()
    return frame.with_columns(text.str.replace(r"^\s*\.?[A-Z]\s*$", "").replace("", None))


def with_returns_on_bars(table: Table) -> Table:
    """From a row with no close, move a return to the symbol's next bar, and a delisting return to its last."""
    frame = table.frame.with_columns(pl.col(_CODED).replace(_MISSING_CODES, None))
    if "delisting_return" in table.names:
        rule = "a delisting return is a fraction, and at least -1"
        table.holding(frame).refuse(pl.col("delisting_return") < -1, "delisting_return", rule)
    if not frame["close"].has_nulls() or not {"return", "delisting_return"} & {*table.names}:
        return table.holding(frame)
    bar = pl.when(_CLOSE.is_not_null()).then("timestamp")
    frame = frame.sort("timestamp", maintain_order=True).with_columns(
        last_bar=bar.forward_fill().over("symbol"), next_bar=bar.backward_fill().over("symbol")
    )
    if "return" in table.names:
        skipped = pl.when(_CLOSE.is_null()).then(1 + _RETURN).product().over("symbol", "next_bar").replace(1, None)
        spanning = pl.when(skipped.is_null()).then(_RETURN).otherwise((1 + _RETURN) * skipped - 1)
        frame = frame.with_columns(spanning.alias("return"))
    if "delisting_return" in table.names:
        stated = pl.col("delisting_return")
        delay = (pl.col("timestamp") - pl.col("last_bar")).dt.total_days().cast(pl.Float64).replace(0, None)
        frame = frame.with_columns(
            stated.drop_nulls().last().over("symbol", "last_bar"),
            delisting_delay=delay.filter(stated.is_not_null()).last().over("symbol", "last_bar"),
        )
    return table.holding(frame.drop("last_bar", "next_bar"))


def with_returns(table: Table, log: Loaded, *, signed: bool) -> Table:
    """Give sorted bars a `return`, null where none is stated, and an `adj_close` that compounds it forward."""
    given = [name for name in RETURNS if name in table.names and table.frame[name].count()]
    without = table.holding(table.frame.drop(RETURNS, strict=False))
    if not given or signed:
        return without
    previous = pl.col("previous_close")
    readings = {"return": _RETURN, "previous_close": pl.when(previous > 0).then(_CLOSE / previous - 1)}
    adjusted = pl.col("adj_close") if "adj_close" in table.names else pl.lit(None, pl.Float64)
    frame = table.frame.with_columns(pl.coalesce(readings[name] for name in given).alias("return"), adj_close=adjusted)
    frame = frame.with_columns(
        change=(_CLOSE / _CLOSE.shift() - 1).over("symbol"),
        adjusted_change=(pl.col("adj_close") / pl.col("adj_close").shift() - 1).over("symbol"),
        derived=pl.col("adj_close").is_null().all().over("symbol"),
    )
    change, adjusted_change, derived = pl.col("change"), pl.col("adjusted_change"), pl.col("derived")
    advice = (
        f"Give each bar's total return as a fraction, or leave the column out with {option('columns', 'ignore=NAME')}."
    )
    if fault := _fault(frame):
        if frame["derived"].any():
            raise InputError(f"{table.name}: judged by the closes, the {given[0]} column {fault}. {advice}")
        log.note(f"The {given[0]} column {fault}, so the adjusted close defines returns.")
        return without
    table = table.holding(frame)
    table.refuse(_RETURN <= -1, "return", "a bar that has a close has a return above -1", advice)
    # Beside an adjusted close, a return may repeat it or be the price's change. Anything else contradicts it.
    agrees = (_RETURN - adjusted_change).abs() < 2 * _ROUNDING + _CENT / pl.col("adj_close")
    rule = f"the {given[0]} column and the adjusted close give different returns"
    advice = f"Leave one of them out with {option('columns', 'ignore=NAME')}."
    table.refuse(~agrees & ((_RETURN - change).abs() > 2 * _ROUNDING + _CENT / _CLOSE), given[0], rule, advice)

    log.record(
        "missing_returns_from_closes", frame.filter(derived, _RETURN.is_null(), change.is_not_null()), None, change
    )
    factor = ((1 + _RETURN) / (1 + change)).fill_null(1).cum_prod().over("symbol")
    frame = frame.with_columns(
        pl.when(derived).then(_RETURN).otherwise(pl.coalesce(adjusted_change, _RETURN)).alias("return"),
        adj_close=pl.when(derived).then(_CLOSE * factor).otherwise("adj_close"),
    )
    return table.holding(frame.drop("change", "adjusted_change", "derived", "previous_close", strict=False))


def _fault(frame: pl.DataFrame) -> str | None:
    """What `return` is, if not a fraction that follows the close. Each bar that moved votes; an action is outvoted."""
    change = pl.col("change").replace(0, None)
    error = (_RETURN - change).abs()

    def outvoted(against: pl.Expr, favour: pl.Expr, margin: int) -> bool:
        votes = frame.select("symbol", votes=against.cast(pl.Int64) - favour.cast(pl.Int64))
        by_symbol = votes.group_by("symbol").sum()["votes"]
        return by_symbol.sum() >= margin or (by_symbol >= _ENOUGH_FOR_ONE_SYMBOL).any()

    for fault, reading in _MISREADINGS.items():
        other_error, distinct = (reading - change).abs(), (reading - _RETURN).abs() > _ROUNDING / 2
        fits = (other_error < error / 4) & (other_error < change.abs() / 10)
        if outvoted(distinct & fits, distinct & (error < other_error), 1):
            return fault
    follows = error < change.abs() / 10 + _ROUNDING
    return "does not follow the close from bar to bar" if outvoted(~follows, follows, 3) else None
