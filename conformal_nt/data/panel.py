"""Canonical bars, served one date at a time."""

from bisect import bisect
from collections.abc import Iterator

import numpy as np
import polars as pl

from conformal_nt.arrays import Floats, Ints
from conformal_nt.errors import InputError
from conformal_nt.market.bars import Bars

LEAST_PRICE, MOST_PRICE = 1e-12, 1e12


def earning_column(bars: pl.DataFrame) -> str:
    """The price whose changes are the returns."""
    return next(name for name in ("backadj_close", "adj_close", "close") if name in bars.columns)


def as_futures(bars: pl.DataFrame) -> pl.DataFrame:
    """Canonical bars with the price that trades in `backadj_close`, and `rolled` on each change of contract."""
    if "contract" in bars.columns and bars["contract"].count():
        contract = pl.col("contract").forward_fill()
        rolled = (contract != contract.shift()).over("symbol")
    elif "backadj_close" in bars.columns:  # the adjustment steps at each roll, and only then
        rolled = ((pl.col("backadj_close") - pl.col("close")).diff().abs() > 1e-5 * pl.col("close").abs()).over(
            "symbol"
        )
    else:
        rolled = pl.lit(False)
    bars = bars.with_columns(backadj_close=earning_column(bars), rolled=rolled.fill_null(False))
    return bars.drop("adj_close", "split", "dividend", strict=False)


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

    def __iter__(self) -> Iterator[Bars]:
        """Each date's symbols, with no prices."""
        return (Bars(day, self.symbols_on(day)) for day in self.days)

    def latest_day(self, day: int) -> int:
        """The last day with rows up to `day`, or `day` itself if there is none."""
        return self.days[count - 1] if (count := bisect(self.days, day)) else day

    def symbols_on(self, day: int) -> list[str]:
        symbols: list[str] = self._names.take(self.codes[self.rows[day]]).tolist()
        return symbols


class Panel(Rows):
    """`bars` are canonical and, if they are futures, have been through `as_futures`."""

    def __init__(self, bars: pl.DataFrame, name: str) -> None:
        super().__init__(bars)
        self.name, self.futures = name, "backadj_close" in bars.columns
        least = -MOST_PRICE if self.futures else LEAST_PRICE
        for column in {"open", "close", "backadj_close"} & {*bars.columns}:
            if (wrong := bars.filter(~pl.col(column).is_between(least, MOST_PRICE))).height:
                date, symbol, price = wrong.select("timestamp", "symbol", column).row(0)
                rule = f"the {column} must lie between {least:g} and {MOST_PRICE:g}"
                raise InputError(f"{name} ({symbol} on {date}): {rule}; the value is {price}")
        bars = bars.rename({"return": "stated_return"}, strict=False)
        given = [column for column in Bars._fields[2:] if column in bars.columns and bars[column].count()]
        self.columns = {column: bars[column].to_numpy() for column in given}
        self.close: Floats = self.columns["close"]
        self.earning: Floats = self.columns[earning_column(bars.select(given))]

    def __iter__(self) -> Iterator[Bars]:
        for day, rows in self.rows.items():
            yield Bars(day, self.symbols_on(day), **{name: values[rows] for name, values in self.columns.items()})

    def price_ranges(self) -> dict[str, tuple[float, float]]:
        """Each symbol's lowest and highest close, in size."""
        sizes, count = np.abs(self.close), len(self.symbols)
        lowest, highest = np.full(count, np.inf), np.zeros(count)
        np.minimum.at(lowest, self.codes, sizes)
        np.maximum.at(highest, self.codes, sizes)
        return dict(zip(self.symbols, zip(lowest.tolist(), highest.tolist(), strict=True), strict=True))
