"""What the market makes of one date's bars."""

from dataclasses import dataclass, field
from typing import NamedTuple

from conformal_nt.arrays import Bools, Floats
from conformal_nt.market.jumps import Jump
from conformal_nt.market.quotes import CorporateAction, Quote
from conformal_nt.state import record


@record("repair")
class Repair(NamedTuple):
    """A price as the bar gave it, and as it was taken: on the scale of the close before, or NaN for unknown."""

    day: int
    symbol: str
    repair: str
    before: float
    after: float


@dataclass(slots=True)
class Events:
    """What a session means for orders and positions, by symbol."""

    actions: dict[str, CorporateAction] = field(default_factory=dict)
    halted: set[str] = field(default_factory=set)
    """These have a bar at which nothing can trade: it has no volume and no move, or its close is unknown."""
    bad_opens: set[str] = field(default_factory=set)
    locked: dict[str, int] = field(default_factory=dict)
    """The direction in which nothing trades."""
    delisted: dict[str, Quote] = field(default_factory=dict)
    """These have missed too many sessions, and are closed at this price."""
    resumed: dict[str, float] = field(default_factory=dict)
    """These were delisted, and trade again: a unit that had been kept would be worth this."""
    jumps: list[Jump] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)


class Session(NamedTuple):
    """A date that counts. Arrays are cross-sections, and are None without bars."""

    day: int
    present: Bools
    trading: Bools
    """Present, and not halted."""
    events: Events
    returns: Floats | None = None
    true_range: Floats | None = None
    floored: bool = True
    growth: dict[int, float] | None = None
    """By slot, the factor on a position's size, where that is not one plus the return."""
    exits: dict[int, float] | None = None
    """By slot, the stated delisting returns of symbols that have stopped, and that no ledger has closed yet."""
