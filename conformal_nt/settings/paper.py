"""The options that only a paper account has."""

from typing import Annotated

from msgspec import Meta

from conformal_nt.settings.run import Settings


class PaperSettings(Settings, frozen=True, kw_only=True):
    """Waiting for data"""

    close_time: Annotated[
        Annotated[str, Meta(pattern=r"^([01]?\d|2[0-4]):[0-5]\d \S+$")] | None,
        Meta(description='When a bar is final, as "17:30 Europe/Berlin". Default: the calendar\'s, or 17:00 New York.'),
    ] = None
    deadline_hours: Annotated[
        float, Meta(ge=0, description="How long an incomplete session waits, from when it was first seen.")
    ] = 6.0
