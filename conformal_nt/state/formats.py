"""The version of each thing that users store. `migrations` takes every earlier one to these."""

from conformal_nt.errors import InputError

ARCHIVE_FORMAT = 2
ACCOUNT_FORMAT = 3
STRATEGY_FORMAT = 3
PANEL_FORMAT = 2
RUN_FORMAT = 2


def require_readable(what: object, version: int, newest: int, counted_as: str = "format") -> None:
    if version > newest:
        raise InputError(f"{what} has {counted_as} {version}, newer than {newest}: upgrade conformal-nt")
