"""Options that settle what a file leaves ambiguous."""

from typing import Annotated, Literal

from msgspec import Meta

from conformal_nt.settings.base import Options


class ReadOptions(Options, frozen=True, kw_only=True):
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Meta(description="Whether 01/02/2024 is day-first or month-first.")
    ] = None
    calendar: Annotated[
        str | None, Meta(description="An exchange_calendars name, such as XNYS. Bars on other dates are dropped.")
    ] = None
