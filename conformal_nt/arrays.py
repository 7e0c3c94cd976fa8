"""The array conventions of the core.

A cross-section is a one-dimensional array with one slot per symbol and NaN where a symbol has no value. A slot
never changes its symbol, and new symbols are appended, so today's array may be longer than yesterday's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]


def grown[A: NDArray[Any]](array: A, size: int, fill: float, axis: int = -1) -> A:
    """`array`, padded with `fill` until `axis` has at least `size` entries."""
    missing = size - array.shape[axis]
    if missing <= 0:
        return array
    shape = list(array.shape)
    shape[axis] = missing
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis)  # type: ignore[return-value]


def known(values: Floats) -> Bools:
    """Where there is a value, and not NaN."""
    return ~np.isnan(values)


def roomy(size: int) -> int:
    """A capacity for `size` slots. Listings come one by one, and a large array should not be copied for each."""
    return size + size // 8


def scattered(values: Floats, slots: Ints, size: int) -> Floats:
    """The cross-section that has `values` at `slots` and NaN elsewhere."""
    section = np.full(size, np.nan)
    section[slots] = values
    return section


def clipped(values: Floats, least: float | Floats, most: float | Floats) -> Floats:
    """As `np.clip`, but several times as fast on a short array."""
    raised: Floats = np.maximum(values, least)
    return np.minimum(raised, most)
