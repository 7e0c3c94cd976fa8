"""Long columns of numbers, made small enough to put in a page. `assets/unpack.js` reads them back."""

import base64
import zlib
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.arrays import Floats

type Packed = dict[str, Any]

DAY_MS = 86_400_000
MOST_STEPS = 2.0**50  # JavaScript counts exactly up to 2 ** 53


def rounded(values: Floats, step: float) -> Packed:
    """Each value as its change from the one before, in whole steps: mostly one byte, which compresses well."""
    packed: Packed = {"count": len(values), "step": step}
    finite = np.isfinite(values)
    if not finite.all():
        kinds = np.isnan(values) + 2 * (values == np.inf).view(np.uint8) + 3 * (values == -np.inf).view(np.uint8)
        packed["kinds"], values = _deflated(kinds.tobytes()), values[finite]
    changes = np.diff(np.rint(values / step).clip(-MOST_STEPS, MOST_STEPS).astype("<i8"), prepend=0)
    unsigned = (changes << 1) ^ (changes >> 63)  # 0, -1, 1, -2 become 0, 1, 2, 3
    width = max((int(unsigned.max(initial=0)).bit_length() + 7) // 8, 1)
    by_significance = unsigned.view(np.uint8).reshape(-1, 8).T[:width]
    return packed | {"width": width, "packed": _deflated(by_significance.tobytes())}


def exact(values: Floats) -> Packed:
    by_significance = np.ascontiguousarray(values, "<f8").view(np.uint8).reshape(-1, 8).T
    return {"count": len(values), "packed": _deflated(by_significance.tobytes())}


def milliseconds(dates: pl.Series) -> Packed:
    """Dates, as JavaScript counts them."""
    return rounded(floats(dates.to_physical()) * DAY_MS, DAY_MS)


def floats(column: pl.Series) -> Floats:
    """With NaN for null."""
    return column.cast(pl.Float64).to_numpy()


def _deflated(content: bytes) -> str:
    # These bytes have runs but no longer repeats, and looking for none is several times faster.
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return base64.b64encode(compressor.compress(content) + compressor.flush()).decode()
