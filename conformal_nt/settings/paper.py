"""The options that only a paper account has."""

from typing import Annotated

from msgspec import Meta

from conformal_nt.settings.reading import ReadOptions
from conformal_nt.settings.run import Settings

NOT_ON_PAPER = ("sizers", "versus", "end")
# What `paper run` may set, since a feed's files can change their form. A unit can be set only if it never was.
CHANGEABLE = (*ReadOptions.__struct_fields__, "drop_unmatched", "risk_free_unit", "close_time", "deadline_hours")


class PaperSettings(Settings, frozen=True, kw_only=True):
    """Waiting for data"""

    close_time: Annotated[
        Annotated[str, Meta(pattern=r"^([01]?\d|2[0-4]):[0-5]\d \S+$")] | None,
        Meta(description='When a bar is final, as "17:30 Europe/Berlin". Default: the calendar\'s, or 17:00 New York.'),
    ] = None
    deadline_hours: Annotated[
        float, Meta(ge=0, description="How long an incomplete session waits, from when it was first seen.")
    ] = 6.0
