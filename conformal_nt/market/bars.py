"""What the core is told of one date."""

from typing import Any, NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats
from conformal_nt.state import record


@record("bars")
class Bars(NamedTuple):
    """The bars of `day`, which counts days from 1970. Arrays follow `symbols`, with NaN for what is unknown.

    Prices are as quoted. A column that the data does not have is None, as `close` is in a study without bars.
    """

    day: int
    symbols: list[str]
    close: Floats | None = None
    open: Floats | None = None
    high: Floats | None = None
    low: Floats | None = None
    volume: Floats | None = None
    adj_close: Floats | None = None
    """Its changes are a stock's total returns. Its level means nothing."""
    backadj_close: Floats | None = None
    """The price at which a future trades. Futures always have it, and nothing else does."""
    split: Floats | None = None
    """New units for each old one, where the data states it."""
    dividend: Floats | None = None
    stated_return: Floats | None = None
    """The total return, where the data states it. `adj_close` has compounded it."""
    delisting_return: Floats | None = None
    delisting_delay: Floats | None = None
    """How many days after this bar its delisting return was stated."""
    rolled: Bools | None = None
    """Whether a future's front contract changed today."""

    @property
    def earning(self) -> Floats:
        """The price whose changes are the returns."""
        prices = self.close if self.adj_close is None else self.adj_close
        assert prices is not None
        return prices if self.backadj_close is None else self.backadj_close

    def without(self, rows: list[int]) -> "Bars":
        columns: dict[str, Any] = {
            name: np.delete(values, rows) for name, values in self._asdict().items() if isinstance(values, np.ndarray)
        }
        return self._replace(symbols=[name for row, name in enumerate(self.symbols) if row not in rows], **columns)
