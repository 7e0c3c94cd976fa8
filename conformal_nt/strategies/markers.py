"""Custom data with which a feed says that a session has opened or closed, and what bars cannot carry."""

from dataclasses import dataclass, field

from nautilus_trader.model import CustomData, DataType

from conformal_nt.arrays import Floats
from conformal_nt.market.bars import Bars
from conformal_nt.market.quotes import CorporateAction, Quote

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

    actions: dict[str, CorporateAction] | None = None
    """Today's splits and dividends, if the feed knows them."""


@dataclass(slots=True)
class SessionClose(Marker):
    """Follows a session's last bar."""

    quoted: Floats | None = None
    """Futures' closes before back-adjustment, in the order of the bars."""
    rolled: tuple[str, ...] = ()
    """The futures whose front contract changed today."""
    bars: Bars | None = None
    """The whole cross-section, in place of the engine's own bars, which cannot hold an adjusted close or a split."""
