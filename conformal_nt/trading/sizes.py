"""The rules that turn a weight into orders, the same in a simulation, at a broker and by hand."""

import math
from decimal import Decimal

from conformal_nt.trading.instruments import Instrument, in_steps

FLAT = Decimal(0)
ROOM_FOR_FEES = 0.01  # of the gross: a round's own fees lower the equity, and must not cost each future a contract
MOST_ROUNDED_OFF = 0.02  # of equity, that whole lots may cost the targets before the user is told
ROOM_TO_MOVE = 0.9  # a limit in money must still hold when the price has moved


def wanted_quantity(target: float, held: Decimal, notional: float, step: Decimal, band: float) -> Decimal:
    """The position for an exposure of `target`, where one unit gives `notional`.

    One that is on the target's side, and within `band` of it in money, stays as it is.

    >>> [int(wanted_quantity(target, Decimal(120), 10.0, Decimal(1), band=2000)) for target in (505, -505)]
    [120, -50]
    """
    if not target:
        return FLAT
    is_near = abs(target - float(held) * notional) < band and float(held) * target > 0
    return held if is_near or not notional else in_steps(target / notional, step)


def reduction(held: Decimal, wanted: Decimal) -> Decimal:
    """The order that brings a position down towards `wanted`. A change of side stops at zero."""
    if wanted * held < 0:
        return -held
    return wanted - held if abs(wanted) < abs(held) else FLAT


def increase(held: Decimal, wanted: Decimal) -> Decimal:
    """The order that opens or adds to a position, once none is held on the other side."""
    return wanted - held if abs(wanted) > abs(held) and wanted * held >= 0 else FLAT


def most_gross(gross: float, leverage: float, *, sale_waits: bool, futures: bool = False) -> float:
    """How far purchases may take the sum of the positions' sizes, as a share of equity.

    `leverage` is that sum for the targets. Cash that `gross` keeps aside may cover fees and moves, but no waiting sale.
    """
    if sale_waits:
        return max(leverage, min(gross, 1.0))
    return max(leverage, 1.0) * (1 + ROOM_FOR_FEES if futures else 1)


def is_large_enough(instrument: Instrument, change: Decimal, held: Decimal, notional: float) -> bool:
    """An order that closes a position always is."""
    size = abs(change)
    return change == -held or (size >= instrument.min_quantity and float(size) * notional >= instrument.min_notional)


def venue_orders(
    instrument: Instrument, change: Decimal, held: Decimal, notional: float, step: Decimal
) -> list[Decimal]:
    """`change` as a venue takes it: in whole steps, and in as many equal parts as its largest order makes necessary.

    An odd lot can be closed. There are no parts if it is too small.

    >>> [int(part) for part in venue_orders(Instrument(max_quantity=100), Decimal(255), FLAT, 10.0, Decimal(10))]
    [90, 80, 80]
    """
    if change == -held:
        step = instrument.increment or (abs(held) if held % step else step)
    steps = int(abs(change) / step)
    if not steps or (change != -held and not is_large_enough(instrument, steps * step, FLAT, notional)):
        return []
    largest = min(instrument.max_quantity, ROOM_TO_MOVE * instrument.max_notional / notional if notional else math.inf)
    parts = 1 if largest == math.inf else math.ceil(steps * step / max(in_steps(largest, step), step))
    return [((steps // parts + (part < steps % parts)) * step).copy_sign(change) for part in range(parts)]
