"""What a reader of a run's figures has to be told."""

from collections.abc import Iterator

import numpy as np

from conformal_nt.analysis.grid import Grid
from conformal_nt.days import date_of
from conformal_nt.settings.run import Settings

SUSPECT_FALL, SUSPECT_RISE = -0.45, 0.9


def notes_on(grid: Grid, settings: Settings) -> Iterator[str]:
    rows, columns = ((grid.returns < SUSPECT_FALL) | (grid.returns > SUSPECT_RISE)).nonzero()
    if len(rows) and not grid.futures:
        yield (
            f"{len(rows)} daily move(s) about halve or double a price, the first of them "
            f"{grid.symbols[int(columns[0])]} on {date_of(grid.days[rows[0]])}. They are taken as real; if they are "
            "unadjusted splits, the results are wrong. See `data check`."
        )
    if "inverse-width" in grid.sizers and _widths_are_pooled(grid):
        yield "This calibrator gives every symbol the same width, so inverse-width is equal weight."
    if settings.predictions is not None:
        yield "These are your own predictions. If their model was chosen on these dates, they are not out of sample."


def _widths_are_pooled(grid: Grid) -> bool:
    held = grid.held_rows, grid.held_columns
    widths, same_basket = grid.upper[held] - grid.lower[held], np.diff(grid.held_rows) == 0
    return bool(same_basket.any()) and np.allclose(widths[1:][same_basket], widths[:-1][same_basket], 1e-9, 0)
