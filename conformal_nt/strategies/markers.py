"""Custom data with which a feed says that a session has opened or closed, and what bars cannot carry."""

from dataclasses import dataclass, field

from nautilus_trader.model import CustomData, DataType

from conformal_nt.arrays import Floats
from conformal_nt.trading.book import Quote

MARKER = DataType("ConformalSessionMarker")


@dataclass(slots=True)
class Marker:
    ts_event: int
    quotes: dict[str, Quote] = field(default_factory=dict)
    """The symbols that can trade now. The venue must already have a tick at each of these prices."""

    @property
    def ts_init(self) -> int:
        return self.ts_event

    def as_data(self) -> CustomData:
        return CustomData(MARKER, self)


@dataclass(slots=True)
class SessionOpen(Marker):
    """Follows a session's opening ticks."""


@dataclass(slots=True)
class SessionClose(Marker):
    """Follows a session's last bar."""

    quoted: Floats | None = None
    """The unadjusted closes, in the order of the bars."""
    rolled: tuple[str, ...] = ()
    """The futures whose front contract changed today."""
