"""What the sizers are set against: the universe held equally, or a symbol or a series of the user's own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conformal_nt.analysis.cells import Cells
from conformal_nt.analysis.performance import UNIVERSE
from conformal_nt.arrays import Floats, Ints
from conformal_nt.data.inputs import Inputs
from conformal_nt.days import date_of
from conformal_nt.errors import InputError

MOST_DAYS_MISSING = 10


class Benchmark(NamedTuple):
    """Each period's net return, and the value traded as a share of equity."""

    name: str
    returns: Floats
    traded: Floats | float = 0.0


def universe_columns(cells: Cells, row: int) -> Ints:
    """The members that had a bar."""
    return cells.column[cells.at(row)][cells.member[cells.at(row)]]


def held_universe(cells: Cells, cost_rate: float, risk_free: Floats, futures: bool) -> Benchmark:
    """Daily from the first decision: bought equally at each decision's close, and left to drift until the next.

    It pays the run's costs on value. Futures leave all of the cash to earn `risk_free`.
    """
    rows = sorted({cells.first_row, *(decision.row for decision in cells.decisions)})
    returns, traded, drifted = [np.zeros(0)], np.zeros(len(risk_free)), np.zeros(len(cells.symbols))
    for row, until in zip(rows, [*rows[1:], len(cells.days) - 1], strict=True):
        if until == row:
            break
        columns, weights = universe_columns(cells, row), np.zeros(len(cells.symbols))
        weights[columns] = 1 / max(len(columns), 1)
        traded[row - rows[0]] = np.abs(weights - drifted).sum()
        daily = cells.returns_after(row, until)
        values = np.vstack((weights, np.abs(1 + daily))).cumprod(axis=0)
        gains = (values[:-1] * daily).sum(axis=1)
        equity = np.maximum(1 + np.concatenate(([0.0], gains.cumsum())), 1e-12)
        idle = risk_free[row - rows[0] : until - rows[0]] if futures or not len(columns) else 0.0
        returns.append(gains / equity[:-1] + idle)
        drifted = values[-1] / equity[-1]
    return Benchmark(UNIVERSE, np.concatenate(returns) - cost_rate * traded, traded)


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
            raise InputError(f"--benchmark: {name!r} is neither a symbol of this run nor a table's file name")
        own = (cells.column == cells.symbols.index_of(name)).nonzero()[0]
        days, levels = cells.days.take(cells.row.take(own)), np.nancumprod(1 + cells.returns.take(own))
        if not cells.has_bars:
            return lambda starts, ends, risk_free: _from_labels(name, days, cells.actual.take(own), starts)

    def between(starts: Ints, ends: Ints, risk_free: Floats) -> Benchmark:
        if len(starts) and (days[0] > starts[0] + MOST_DAYS_MISSING or days[-1] < ends[-1] - MOST_DAYS_MISSING):
            raise InputError(
                f"--benchmark: {name} runs from {date_of(days[0])} to {date_of(days[-1])}, and the run from "
                f"{date_of(starts[0])} to {date_of(ends[-1])}. Narrow the run with --start and --end"
            )
        first, last = (levels.take(np.maximum(days.searchsorted(at, "right") - 1, 0)) for at in (starts, ends))
        return Benchmark(f"benchmark {name}", last / first - 1 + (risk_free if is_future else 0.0))

    return between


def _from_labels(name: str, days: Ints, labels: Floats, starts: Ints) -> Benchmark:
    found = days.searchsorted(starts).clip(max=len(days) - 1)
    returns = np.where(days.take(found) == starts, labels.take(found), np.nan)
    for day in starts[np.isnan(returns)][:1].tolist():
        raise InputError(f"--benchmark: {name} has no label on {date_of(day)}; pass --bars, or narrow the run")
    return Benchmark(f"benchmark {name}", returns)
