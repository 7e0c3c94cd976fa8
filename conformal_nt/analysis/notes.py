"""What a reader of a run's figures has to be told."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.days import date_of
from conformal_nt.pipeline.journal import Journal
from conformal_nt.settings.run import Settings
from conformal_nt.trading.instruments import Instruments

SUSPECT_FALL, SUSPECT_RISE = -0.45, 0.9
MOST_ROUNDED_OFF = 0.02
MOST_NAMED = 8


def notes_on(matrix: SessionMatrix, settings: Settings) -> Iterator[str]:
    rows, columns = ((matrix.returns < SUSPECT_FALL) | (matrix.returns > SUSPECT_RISE)).nonzero()
    if len(rows) and not matrix.futures:
        yield (
            f"{len(rows)} daily move(s) about halve or double a price, the first of them "
            f"{matrix.symbols[int(columns[0])]} on {date_of(matrix.days[rows[0]])}. They are taken as real; if they "
            "are unadjusted splits, the results are wrong. See `data check`."
        )
    if "inverse-width" in matrix.sizers and _widths_are_pooled(matrix):
        yield "This calibrator gives every symbol the same width, so inverse-width is equal weight."
    if settings.predictions is not None:
        yield "These are your own predictions. If their model was chosen on these dates, they are not out of sample."


def fractions_note(fills: pl.DataFrame, instruments: Instruments) -> Iterator[str]:
    fractional = fills.filter(pl.col("quantity") % 1 != 0)["symbol"].unique().sort()
    if symbols := [symbol for symbol in fractional if instruments[symbol].size_step is None]:
        yield (
            f"Fractions of a unit were traded in {named(symbols)}, where a whole one was over 2% of a position. "
            "Pass --size-step 1 if your broker has only whole units."
        )


def rounding_warning(journal: Journal, matrix: SessionMatrix) -> Iterator[str]:
    missed = dict.fromkeys(matrix.sizers, 0.0)
    for mark in journal.marks:
        missed[mark.sizer] += mark.rounded_off
    filled_rebalances = max(int(matrix.rebalance[:-1].sum()), 1)
    if (worst := max(missed.values()) / filled_rebalances) > MOST_ROUNDED_OFF:
        yield (
            f"The size steps are too coarse for this account: they miss the targets by {worst:.1%} of equity on "
            "average, so the results partly measure rounding."
        )


def named(symbols: list[str]) -> str:
    more = len(symbols) - MOST_NAMED
    return ", ".join(symbols[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _widths_are_pooled(matrix: SessionMatrix) -> bool:
    held = matrix.held_rows, matrix.held_columns
    widths, same_basket = matrix.upper[held] - matrix.lower[held], np.diff(matrix.held_rows) == 0
    return bool(same_basket.any()) and np.allclose(widths[1:][same_basket], widths[:-1][same_basket], 1e-9, 0)
