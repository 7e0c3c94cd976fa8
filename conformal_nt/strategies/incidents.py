"""What went wrong in a run without stopping it."""

import datetime
import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

LOG = logging.getLogger("conformal_nt")


class Incident(NamedTuple):
    """`quantity` is the signed part of an order or a position that it concerns, or 0."""

    date: datetime.date
    kind: str
    symbol: str
    quantity: float
    detail: str

    def __str__(self) -> str:
        subject = f" {self.quantity:+.10g} {self.symbol}" if self.symbol else ""
        return f"{self.date}, {self.kind}{subject}: {self.detail}"


def incidents_warning(incidents: Sequence[Incident]) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(one.kind for one in incidents).items())
    return f"The strategy met {len(incidents)} incident(s): {kinds}. The first was on {incidents[0]}."
