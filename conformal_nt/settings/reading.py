"""Options that settle what a file leaves ambiguous."""

from typing import Annotated, Literal

from msgspec import Meta

from conformal_nt.settings.base import Options


class ReadOptions(Options, frozen=True, kw_only=True):
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Meta(description="Whether 01/02/2024 is day-first or month-first.")
    ] = None
    decimal: Annotated[Literal["point", "comma"] | None, Meta(description="The decimal mark of numbers in text.")] = (
        None
    )
    encoding: Annotated[str, Meta(description="The encoding of text files, such as cp1252 or utf-16.")] = "utf-8"
    sheet: Annotated[str | None, Meta(description="The sheet to read from a workbook; for several, Bars,Sectors.")] = (
        None
    )
    columns: Annotated[
        tuple[str, ...], Meta(description="Columns with unusual names, or to leave out: close=Kurs,ignore=factor.")
    ] = ()
    wide: Annotated[bool, Meta(description="With no close or prediction column, each column is a symbol.")] = False
    timezone: Annotated[
        str | None, Meta(description="The market's time zone, such as Asia/Tokyo, if the stamps are in another.")
    ] = None
    duplicates: Annotated[
        Literal["first", "last"] | None, Meta(description="Which of two different rows for one date to keep.")
    ] = None
    intraday: Annotated[bool, Meta(description="Combine intraday rows into one row a day.")] = False
    calendar: Annotated[
        str | None, Meta(description="An exchange_calendars name, such as XNYS. Stray bars on other dates are dropped.")
    ] = None
    jumps: Annotated[
        Literal["real", "splits"] | None,
        Meta(description="What to make of jumps that the bars cannot settle. `real` also turns price repairs off."),
    ] = None
    label: Annotated[str | None, Meta(description="The label to take from a run log, such as fwd_ret_21d.")] = None
    family: Annotated[str | None, Meta(description="The model family to take from a run log, such as gbm.")] = None


DEFAULT_READING = ReadOptions()
