"""The engine's bars of one session, as the core takes them."""

from collections.abc import Sequence

import numpy as np
from nautilus_trader.model import Bar

from conformal_nt.errors import RunError
from conformal_nt.market.bars import Bars
from conformal_nt.strategies.markers import SessionClose


def cross_section(day: int, bars: Sequence[Bar], marker: SessionClose | None, *, futures: bool) -> Bars:
    symbols = [bar.bar_type.instrument_id.symbol.value for bar in bars]
    opened, high, low, close, volume = np.array(
        [(bar.open, bar.high, bar.low, bar.close, bar.volume) for bar in bars], np.float64
    ).T
    if not futures:
        return Bars(day, symbols, close, opened, high, low, volume)
    quoted = close if marker is None or marker.quoted is None else marker.quoted
    if len(quoted) != len(bars):
        raise RunError(f"the session's marker describes {len(quoted)} bars, and {len(bars)} arrived")
    offset, rolled = quoted - close, np.isin(symbols, marker.rolled if marker else ())
    return Bars(
        day, symbols, quoted, opened + offset, high + offset, low + offset, volume, backadj_close=close, rolled=rolled
    )
