"""A journal as one long table: a cell for each symbol at each session, in order of date and name."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.sizing.portfolios import TRADED

MARKET_WINDOW = 21


def dates(days: Sequence[int] | Ints) -> pl.Series:
    return pl.Series("timestamp", np.asarray(days, np.int32)).cast(pl.Date)


def market_volatility(returns: Floats) -> Floats:
    """At each session, over the month that ends with it."""
    return pl.Series(returns, nan_to_null=True).rolling_std(MARKET_WINDOW, min_samples=MARKET_WINDOW // 2).to_numpy()


class Allocation(NamedTuple):
    row: int
    columns: Ints
    sides: Ints
    weights: Floats
    """One row per sizer."""

    def by_symbol(self, symbols: int) -> Floats:
        """The weights, with a row for every symbol and a column for each sizer."""
        weights = np.zeros((symbols, len(self.weights)))
        weights[self.columns] = self.weights.T
        return weights


class Cells:
    """`row` numbers a cell's session and `column` its symbol. NaN marks what is absent or unresolved.

    The window starts at `first_row`, the first decision, and ends with the journal.
    """

    def __init__(self, pipeline: Pipeline, journal: Journal) -> None:
        listings, self.entries = pipeline.market.listings, journal.entries
        self.sizers, self.horizon = list(pipeline.portfolios.rules), pipeline.horizon
        self.tail, self.has_bars = pipeline.calibrator.tail, self.entries[0].returns is not None
        self.symbols = pl.Series("symbol", sorted(listings.slot), pl.String)
        self.column_of_slot = listings.alphabetical
        self.days: Ints = np.array([entry.day for entry in self.entries])
        self.fold: Ints = np.array([entry.fold for entry in self.entries])
        self.counts = [len(entry.slots) for entry in self.entries]
        self.starts: Ints = np.cumsum([0, *self.counts])
        self.row: Ints = np.repeat(np.arange(len(self.days)), self.counts)
        self.column: Ints = self.column_of_slot.take(np.concatenate([entry.slots for entry in self.entries]))
        self.prediction, self.lower, self.upper = map(self.gathered, ("prediction", "lower", "upper"))
        self.issued = known(self.prediction)
        self.labels = journal.labels
        self.actual = self._matched_labels()
        self.tracks: dict[int, list[Allocation]] = {TRADED: []}
        for row, entry in enumerate(self.entries):
            for track, (slots, sides, weights) in entry.targets.items():
                self.tracks.setdefault(track, []).append(
                    Allocation(row, self.column_of_slot.take(slots), sides, weights)
                )
        start = pipeline.schedule.start
        from_start = 0 if start is None else min(int(self.days.searchsorted(start)), len(self.days) - 1)
        self.start_row, self.first_row = from_start, self.decisions[0].row if self.decisions else from_start
        if journal.marks:  # a strategy that was loaded has a book before its next decision
            self.first_row = int(self.days.searchsorted(journal.marks[0].day))

    @property
    def decisions(self) -> list[Allocation]:
        """Those that traded."""
        return self.tracks[TRADED]

    @property
    def filled_rebalances(self) -> int:
        """Those that a session follows, and at least 1."""
        return max(sum(decision.row < len(self.days) - 1 for decision in self.decisions), 1)

    def gathered(self, field: str) -> Floats:
        return np.concatenate([getattr(entry, field) for entry in self.entries])

    def at(self, row: int) -> slice:
        return slice(self.starts[row], self.starts[row + 1])

    def find(self, rows: Ints, columns: Ints) -> Ints:
        """The cells of these sessions and symbols, and -1 where there is none."""
        keys = rows * len(self.symbols) + columns
        cells = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys.take(cells) == keys, cells, -1)

    def by_session(self, values: Floats | Bools) -> Floats:
        """Each session's sum."""
        sums, has_cells = np.zeros(len(self.days)), np.diff(self.starts) > 0
        sums[has_cells] = np.add.reduceat(values, self.starts[:-1][has_cells], dtype=np.float64)
        return sums

    def session_means(self, values: Floats) -> Floats:
        """Of the finite values; NaN for a session with none."""
        finite = np.isfinite(values)
        counts, sums = self.by_session(finite), np.bincount(self.row, np.where(finite, values, 0.0), len(self.days))
        return sums / np.where(counts, counts, np.nan)

    @cached_property
    def in_window(self) -> Bools:
        return self.row >= self.first_row

    @cached_property
    def member(self) -> Bools:
        """Whether the symbol was in the universe."""
        if self.entries[0].members is None:
            return np.ones(len(self.row), bool)
        return self.gathered("members").astype(bool)

    @cached_property
    def trading(self) -> Bools:
        """Whether the symbol had a bar that was no halt."""
        trading = np.ones(len(self.row), bool)
        for row, entry in enumerate(self.entries):
            if entry.trading is not None:
                trading[self.at(row)] = entry.trading
        return trading

    @cached_property
    def width(self) -> Floats:
        return self.upper - self.lower if self.tail == "both" else self.gathered("width")

    @cached_property
    def returns(self) -> Floats:
        """All NaN without bars."""
        return self.gathered("returns") if self.has_bars else np.full(len(self.row), np.nan)

    @cached_property
    def moves(self) -> Floats:
        """The returns, with 0 where there is none."""
        return np.where(known(self.returns), self.returns, 0.0)

    @cached_property
    def growth(self) -> Floats:
        """The session's factor on the size of a position."""
        growth = 1 + self.moves
        for row, entry in enumerate(self.entries):
            for slot, factor in (entry.growth or {}).items():
                growth[self.at(row)][entry.slots == slot] = factor
        return growth

    @cached_property
    def side(self) -> Ints:
        """1 or -1 where the symbol was in the book at a rebalance, and otherwise 0."""
        sides = np.zeros(len(self.row), np.int64)
        if self.decisions:
            cells = self.find(*_rows_and_columns(self.decisions))
            sides[cells[cells >= 0]] = np.concatenate([decision.sides for decision in self.decisions])[cells >= 0]
        return sides

    @cached_property
    def state(self) -> tuple[str, Floats]:
        """What was known of the market's state at each session, and its name."""
        if self.entries[0].regime is not None:
            return "regime series", np.array([entry.regime for entry in self.entries], float)
        if self.has_bars:
            return "market volatility", market_volatility(self.session_means(self.returns))
        resolved = pl.Series(self.session_means(np.abs(self.actual)), nan_to_null=True).shift(self.horizon + 1)
        return "size of resolved returns", resolved.rolling_mean(MARKET_WINDOW, min_samples=1).to_numpy()

    def section(self, values: Floats, row: int) -> Floats:
        """One session's values by column, NaN for a symbol with no cell."""
        section = np.full(len(self.symbols), np.nan)
        section[self.column[self.at(row)]] = values[self.at(row)]
        return section

    def moves_after(self, row: int, until: int) -> tuple[Floats, Floats, Bools]:
        """For each session after `row` up to `until`, and each symbol: its return or 0, the factor on the size of a
        position in it, and whether it traded."""
        shape, cells = (until - row, len(self.symbols)), slice(self.starts[row + 1], self.starts[until + 1])
        returns, growth, trading = np.zeros(shape), np.ones(shape), np.zeros(shape, bool)
        places = self._keys[cells] - (row + 1) * len(self.symbols)
        for block, values in ((returns, self.moves), (growth, self.growth), (trading, self.trading)):
            block.put(places, values[cells])
        return returns, growth, trading

    def settles_a_halt_after(self, row: int) -> bool:
        """Whether a symbol that did not trade in that session has a return later, as it comes back or is delisted."""
        returns, _, trading = self.moves_after(row - 1, len(self.days) - 1)
        return bool(returns[1:, ~trading[0]].any())

    def mean_of(self, field: str) -> Floats:
        """Each session's mean of a value that entries hold once, or once per symbol."""
        values = [getattr(entry, field) for entry in self.entries]
        if not np.ndim(values[-1]):
            return np.array([value if not np.ndim(value) else np.nan for value in values], float)
        spread = [
            value if np.ndim(value) else np.full(count, value) for value, count in zip(values, self.counts, strict=True)
        ]
        return self.session_means(np.where(self.issued, np.concatenate(spread), np.nan))

    def intervals(self) -> pl.DataFrame:
        """Every forecast, those before the window too."""
        columns = {name: getattr(self, name) for name in ("prediction", "lower", "upper", "actual")}
        for name in self.entries[-1].others or ():
            columns[name] = np.concatenate([(entry.others or {})[name] for entry in self.entries])
        rows = self.row[self.issued]
        values = [pl.Series(name, cells[self.issued], nan_to_null=True) for name, cells in columns.items()]
        keys = dates(self.days.take(rows)), self.symbols.gather(self.column[self.issued])
        return pl.DataFrame([*keys, *values, pl.Series("fold", self.fold.take(rows))])

    def weights(self) -> pl.DataFrame:
        """Each rebalance's targets, with a zero for each symbol that leaves the book."""
        listed, before = [], np.zeros(0, np.int64)
        for row, columns, sides, weights in self.decisions:
            both = np.union1d(columns, before)
            padded = np.zeros((len(self.sizers), len(both)))
            padded[:, both.searchsorted(columns)] = weights
            listed.append(Allocation(row, both, sides, padded))
            before = columns
        rows, columns = _rows_and_columns(listed)
        cells, weights = self.find(rows, columns), np.hstack([decision.weights for decision in listed])
        frame = pl.DataFrame(
            {"timestamp": dates(self.days.take(rows)), "symbol": self.symbols.gather(columns)}
            | {name: np.where(cells >= 0, getattr(self, name).take(cells), np.nan) for name in ("prediction", "width")},
            nan_to_null=True,
        )
        frames = [
            frame.select(
                "timestamp",
                pl.lit(sizer).alias("sizer"),
                "symbol",
                pl.Series("weight", own + 0.0),
                "prediction",
                "width",
            )
            for sizer, own in zip(self.sizers, weights, strict=True)
        ]
        return pl.concat(frames).sort("timestamp", maintain_order=True)

    @cached_property
    def _keys(self) -> Ints:
        return self.row * len(self.symbols) + self.column

    def _matched_labels(self) -> Floats:
        actual, row_of = np.full(len(self.row), np.nan), {day: row for row, day in enumerate(self.days.tolist())}
        for labels in self.labels:
            if (row := row_of.get(labels.day)) is None:
                continue
            if labels.slots.tobytes() == self.entries[row].slots.tobytes():
                actual[self.at(row)] = labels.actual
            else:
                by_column = np.full(len(self.symbols), np.nan)
                by_column[self.column_of_slot.take(labels.slots)] = labels.actual
                actual[self.at(row)] = by_column.take(self.column[self.at(row)])
        return actual


def _rows_and_columns(decisions: Iterable[Allocation]) -> tuple[Ints, Ints]:
    rows, columns = zip(*((decision.row, decision.columns) for decision in decisions), strict=True)
    return np.repeat(rows, [len(some) for some in columns]), np.concatenate(columns)
