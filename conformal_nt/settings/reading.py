"""Options that settle what a file leaves ambiguous."""

from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from conformal_nt.errors import InputError, option
from conformal_nt.settings.base import Options

type Table = Any  # a path, or a polars or pandas frame

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods")
JUMP_POLICIES = ("real", "splits")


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
        Table,
        Meta(
            description="A table of timestamp, symbol and verdict (real or split) that answers jump by jump. Or real "
            "to take every price as it is, or splits for all the jumps that the bars cannot settle."
        ),
    ] = None
    label: Annotated[str | None, Meta(description="The label to take from a run log, such as fwd_ret_21d.")] = None
    family: Annotated[str | None, Meta(description="The model family to take from a run log, such as gbm.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.jumps, str) and not self.jumps.lower().endswith(TABLE_SUFFIXES):
            if self.jumps.lower() not in JUMP_POLICIES:
                raise InputError(
                    f"{option('jumps')}: expected real, splits or a table's file; the value is {self.jumps!r}"
                )
            structs.force_setattr(self, "jumps", self.jumps.lower())

    @property
    def jump_policy(self) -> str | None:
        """`jumps`, unless it is a table."""
        return self.jumps if isinstance(self.jumps, str) and self.jumps in JUMP_POLICIES else None


DEFAULT_READING = ReadOptions()
