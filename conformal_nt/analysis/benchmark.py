"""What the sizers are set against: the universe held equally, or a symbol or a series of the user's own."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from conformal_nt.analysis.cells import Allocation, Cells
from conformal_nt.analysis.holding import HeldWeights
from conformal_nt.analysis.performance import UNIVERSE
from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.data.inputs import Inputs
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option

MOST_DAYS_MISSING = 10
LEAST_PRICED = 0.6  # a weekday index against coins has 69% of their days


class Benchmark(NamedTuple):
    """Each period's net return, and the value traded as a share of equity."""

    name: str
    returns: Floats
    traded: Floats | float = 0.0
    is_priced: Bools | None = None
    """Whether it has a price on each period's last day; None if it always has."""


def equally(cells: Cells, row: int, is_eligible: Bools | bool = True) -> Allocation:
    """The members that traded in that session, in equal parts."""
    at = cells.at(row)
    columns = cells.column[at][cells.member[at] & cells.trading[at] & is_eligible]
    return Allocation(row, columns, np.ones_like(columns), np.full((1, len(columns)), 1 / max(len(columns), 1)))


def held_universe(cells: Cells, cost_rate: float, risk_free: Floats, futures: bool) -> Benchmark:
    """Daily from the first decision: bought equally at each decision's close, and left to drift until the next.

    It pays the run's costs on value. Futures leave all of the cash to earn `risk_free`.
    """
    rows = sorted({cells.first_row, *(decision.row for decision in cells.decisions), len(cells.days) - 1})
    book = HeldWeights(cells, 1, gross=1.0, futures=futures)
    returns, traded = np.zeros((2, len(risk_free)))
    for row, until in pairwise(rows):
        book.rebalance(equally(cells, row).by_symbol(len(cells.symbols)))
        stretch, sessions = book.hold(row, until), slice(row - rows[0], until - rows[0])
        gains = stretch.gains[:, 0]
        returns[sessions] = gains / np.maximum(1 + gains.cumsum() - gains, 1e-12)
        traded[sessions.start] = stretch.traded[0]
        if futures or not stretch.weights.any():
            returns[sessions] += risk_free[sessions]
    return Benchmark(UNIVERSE, returns - cost_rate * traded, traded)


def own_benchmark(cells: Cells, inputs: Inputs) -> Callable[[Ints, Ints, Floats], Benchmark] | None:
    """For `--benchmark`: a call that takes each period's first and last day and its risk-free return. It is bought
    once, and pays no costs."""
    if inputs.settings.benchmark is None:
        return None
    if inputs.benchmark is not None:
        name, is_future = inputs.benchmark.name, False
        days, levels = (
            inputs.benchmark.frame["timestamp"].to_physical().to_numpy(),
            inputs.benchmark.frame["value"].to_numpy(),
        )
    else:
        name, is_future = str(inputs.settings.benchmark), inputs.futures
        if name not in cells.symbols:
            raise InputError(f"{option('benchmark')}: {name!r} is neither a symbol of this run nor a table's file name")
        own = (cells.column == cells.symbols.index_of(name)).nonzero()[0]
        days = cells.days.take(cells.row.take(own))
        if not cells.has_bars:
            return lambda starts, ends, risk_free: _from_labels(name, days, cells.actual.take(own), starts)
        sizes = np.append(1.0, cells.growth.take(own).cumprod()[:-1])
        levels = 1 + np.cumsum(sizes * cells.moves.take(own))

    def between(starts: Ints, ends: Ints, risk_free: Floats) -> Benchmark:
        if len(starts) and (days[0] > starts[0] + MOST_DAYS_MISSING or days[-1] < ends[-1] - MOST_DAYS_MISSING):
            raise InputError(
                f"{option('benchmark')}: {name} runs from {date_of(days[0])} to {date_of(days[-1])}, and the run from "
                f"{date_of(starts[0])} to {date_of(ends[-1])}. Narrow the run with {option('start')} and "
                f"{option('end')}"
            )
        before, newest = (np.maximum(days.searchsorted(at, "right") - 1, 0) for at in (starts, ends))
        age = ends - days.take(newest)
        if inputs.benchmark is not None and len(ends):
            _require_most_sessions(name, ends, age)
        returns = levels.take(newest) / levels.take(before) - 1 + (risk_free if is_future else 0.0)
        return Benchmark(f"benchmark {name}", returns, is_priced=age <= 0 if (age > 0).any() else None)

    return between


def _require_most_sessions(name: str, days: Ints, age: Ints) -> None:
    """`age` is that of the benchmark's last price, on each of the `days` on which the run is measured."""
    if (age <= 0).mean() < LEAST_PRICED or age.max() > MOST_DAYS_MISSING:
        longest = int(age.argmax())
        raise InputError(
            f"{option('benchmark')}: {name} skips sessions. It has no price on {(age > 0).sum():,} of the run's "
            f"{len(days):,} dates, and none for {age[longest]} days up to {date_of(days[longest])}. Give a daily series"
        )


def _from_labels(name: str, days: Ints, labels: Floats, starts: Ints) -> Benchmark:
    found = days.searchsorted(starts).clip(max=len(days) - 1)
    returns = np.where(days.take(found) == starts, labels.take(found), np.nan)
    if len(missing := starts[np.isnan(returns)]):
        raise InputError(
            f"{option('benchmark')}: {name} has no label on {date_of(missing[0])}; pass {option('bars')}, or narrow "
            "the run"
        )
    return Benchmark(f"benchmark {name}", returns)
