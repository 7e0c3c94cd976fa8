"""Bars at the prices that trade, one session at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.errors import InputError

LEAST_PRICE, MOST_PRICE = 1e-6, 1e12


class Session(NamedTuple):
    """One date's bars. Prices are adjusted; `open` and `volume` are NaN where unknown."""

    day: int
    symbols: list[str]
    open: Floats
    close: Floats
    quoted: Floats
    volume: Floats
    rolled: Bools


def earning_column(bars: pl.DataFrame) -> str:
    """The price whose changes are the returns."""
    return next(name for name in ("backadj_close", "adj_close", "close") if name in bars.columns)


def traded_prices(bars: pl.DataFrame, futures: bool) -> pl.DataFrame:
    """Canonical bars with the open and the close adjusted, and the file's close kept as `quoted`."""
    close = pl.col("close")
    earning = earning_column(bars)

    opened = pl.col("open") if "open" in bars.columns else pl.lit(None, pl.Float64)
    if earning == "backadj_close":
        opened += pl.col(earning) - close
    elif earning == "adj_close":
        opened *= pl.col(earning) / close
    return bars.select(
        "timestamp",
        "symbol",
        open=opened,
        close=pl.col(earning),
        quoted=close,
        volume=pl.col("volume") if "volume" in bars.columns else pl.lit(None, pl.Float64),
        rolled=_rolled(bars) if futures else pl.lit(False),
    )


def _rolled(bars: pl.DataFrame) -> pl.Expr:
    if "contract" in bars.columns:
        contract = pl.col("contract").forward_fill()
        changed = contract != contract.shift()
    elif "backadj_close" in bars.columns:  # the adjustment steps at each roll, and only then
        changed = (pl.col("backadj_close") - pl.col("close")).diff().abs() > 1e-5 * pl.col("close").abs()
    else:
        return pl.lit(False)
    return changed.over("symbol").fill_null(False)


class Rows:
    """A table sorted by date and symbol, indexed by day."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.symbols: list[str] = frame["symbol"].unique().sort().to_list()
        self.codes: Ints = frame["symbol"].cast(pl.Enum(self.symbols)).to_physical().to_numpy()
        self._names = np.array(self.symbols, object)
        days = frame["timestamp"].to_physical().to_numpy()
        starts = np.flatnonzero(np.diff(days, prepend=days[:1] - 1)).tolist()
        self.days: list[int] = days[starts].tolist()
        self.rows = dict(zip(self.days, map(slice, starts, [*starts[1:], len(days)]), strict=False))

    def symbols_on(self, day: int) -> list[str]:
        symbols: list[str] = self._names.take(self.codes[self.rows[day]]).tolist()
        return symbols


class Panel(Rows):
    def __init__(self, prices: pl.DataFrame, name: str, futures: bool) -> None:
        """`prices` come from `traded_prices`."""
        super().__init__(prices)
        self.name, self.futures = name, futures
        least = -MOST_PRICE if futures else LEAST_PRICE
        for column in ("open", "close"):
            if (wrong := prices.filter(~pl.col(column).is_between(least, MOST_PRICE))).height:
                date, symbol, price = wrong.select("timestamp", "symbol", column).row(0)
                rule = f"an adjusted {column} must lie between {least:g} and {MOST_PRICE:g}"
                raise InputError(f"{name} ({symbol} on {date}): {rule}; the value is {price}")
        self.open, self.close, self.quoted, self.volume, self.rolled = (
            prices[column].to_numpy() for column in Session._fields[2:]
        )

    def __iter__(self) -> Iterator[Session]:
        for day, rows in self.rows.items():
            yield Session(
                *(day, self.symbols_on(day), self.open[rows], self.close[rows]),
                *(self.quoted[rows], self.volume[rows], self.rolled[rows]),
            )
