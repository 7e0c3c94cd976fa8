"""A journal as arrays of sessions by symbols, and the tables of intervals and weights."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Pipeline

MARKET_WINDOW = 21


def dates(days: Sequence[int] | Ints) -> pl.Series:
    return pl.Series("timestamp", np.asarray(days, np.int32)).cast(pl.Date)


class SessionMatrix:
    """Columns are in alphabetical order, and NaN marks what is absent or unresolved."""

    def __init__(self, pipeline: Pipeline, journal: Journal) -> None:
        listings, sizers = pipeline.market.listings, list(pipeline.portfolios.sizers)
        self.entries = entries = journal.entries
        self.sizers, self.horizon = sizers, pipeline.horizon
        self.futures = not entries[-1].forecast.floored and entries[-1].forecast.returns is not None
        self.symbols = pl.Series("symbol", sorted(listings.slot), pl.String)
        self.column_of_slot = listings.alphabetical
        self.days: Ints = np.array([entry.day for entry in entries])
        labels = dict(journal.labels)
        self.prediction = self._stacked([entry.forecast.prediction for entry in entries])
        self.lower = self._stacked([entry.lower for entry in entries])
        self.upper = self._stacked([entry.upper for entry in entries])
        self.actual = self._stacked([labels.get(entry.day, np.zeros(0))[: len(entry.lower)] for entry in entries])
        self.issued: Bools = known(self.prediction)
        self.rebalance: Bools = np.array([entry.rebalance for entry in entries])
        self.fold: Ints = np.array([entry.forecast.fold for entry in entries])

        sized = {row: entry.targets for row, entry in enumerate(entries) if entry.targets is not None}
        baskets = [targets.slots for targets in sized.values()]
        self.sized_rows: Ints = np.array(list(sized), np.int64)
        self.held_rows: Ints = np.repeat(self.sized_rows, [len(basket) for basket in baskets])
        self.held_columns: Ints = self.column_of_slot[np.concatenate([np.zeros(0, np.int64), *baskets])]
        self.held_weights: Floats = np.hstack([np.zeros((len(sizers), 0)), *(one.weights for one in sized.values())])

    @cached_property
    def traded(self) -> Bools:
        """The cells that were in a basket at a rebalance."""
        traded = np.zeros(self.issued.shape, bool)
        traded[self.held_rows, self.held_columns] = self.rebalance[self.held_rows]
        return traded

    @cached_property
    def returns(self) -> Floats:
        """All NaN without bars."""
        daily = (entry.forecast.returns for entry in self.entries)
        return self._stacked([np.zeros(0) if returns is None else returns for returns in daily])

    @cached_property
    def market_return(self) -> Floats:
        return row_means(self.returns)

    @cached_property
    def state(self) -> tuple[str, Floats]:
        """What was known of the market's state at each decision, and its name."""
        if self.entries[0].forecast.regime is not None:
            return "regime series", np.array([entry.forecast.regime for entry in self.entries], np.float64)
        if self.entries[0].forecast.returns is not None:
            daily = pl.Series(self.market_return, nan_to_null=True)
            return "market volatility", daily.rolling_std(MARKET_WINDOW, min_samples=MARKET_WINDOW // 2).to_numpy()
        resolved = pl.Series(row_means(np.abs(self.actual)), nan_to_null=True).shift(self.horizon + 1)
        return "size of resolved returns", resolved.rolling_mean(MARKET_WINDOW, min_samples=1).to_numpy()

    def mean_of(self, field: str) -> Floats:
        """Each session's mean of a value that entries hold once, or once per slot."""
        values = [getattr(entry, field) for entry in self.entries]
        if np.ndim(values[-1]):
            return row_means(np.where(self.issued, self._stacked(values), np.nan))
        return np.array(values, np.float64)

    def intervals(self) -> pl.DataFrame:
        rows, columns = self.issued.nonzero()
        cells = {name: getattr(self, name) for name in ("prediction", "lower", "upper", "actual")}
        if self.entries[0].forecast.q_lower is not None:
            cells |= {
                name: self._stacked([getattr(e.forecast, name) for e in self.entries])
                for name in ("q_lower", "q_upper")
            }
        values = [pl.Series(name, matrix[self.issued], nan_to_null=True) for name, matrix in cells.items()]
        return pl.DataFrame(
            [dates(self.days[rows]), self.symbols.gather(columns), *values, pl.Series("fold", self.fold[rows])]
        )

    def weights(self) -> pl.DataFrame:
        """Each rebalance's targets, with a zero for each symbol that leaves the basket."""
        rows = self.rebalance.nonzero()[0]
        held = self.traded[rows]
        listed = held.copy()
        listed[1:] |= held[:-1]
        number, columns = listed.nonzero()
        kept = self.rebalance[self.held_rows]
        frames = []
        for sizer, weights in zip(self.sizers, self.held_weights, strict=True):
            targets = np.zeros(held.shape)
            targets[rows.searchsorted(self.held_rows[kept]), self.held_columns[kept]] = weights[kept]
            cell = rows[number], columns
            frames.append(
                pl.DataFrame([dates(self.days[rows[number]]), self.symbols.gather(columns)]).select(
                    "timestamp",
                    sizer=pl.lit(sizer),
                    symbol="symbol",
                    weight=targets[listed],
                    prediction=pl.Series(self.prediction[cell], nan_to_null=True),
                    width=pl.Series(self.upper[cell] - self.lower[cell], nan_to_null=True),
                )
            )
        return pl.concat(frames).sort("timestamp", maintain_order=True)

    def _stacked(self, sections: list[Floats]) -> Floats:
        """Slots are appended, so a run of equally long cross-sections is copied at once.

        A symbol that was listed twice has two slots and one column, in which the later one stands from its listing.
        """
        matrix = np.full((len(sections), len(self.symbols)), np.nan)
        lengths = np.array([len(section) for section in sections])
        starts = np.flatnonzero(np.diff(lengths, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(sections)], strict=True):
            matrix[start:stop, self.column_of_slot[: lengths[start]]] = np.array(sections[start:stop])
        return matrix


def row_means(matrix: Floats) -> Floats:
    finite = np.isfinite(matrix)
    counts = finite.sum(1)
    means: Floats = matrix.sum(1, where=finite) / np.where(counts, counts, np.nan)
    return means
