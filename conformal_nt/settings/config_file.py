"""Options from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from conformal_nt.errors import InputError
from conformal_nt.settings.base import option_name
from conformal_nt.settings.run import TABLES, names_a_table


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def options_from(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A TOML table as keywords, with its file names read from the TOML file's own folder."""
    options = {option_name(key): value for key, value in table.items()}
    if len(options) < len(table):
        raise InputError(f"an option is set twice, in two spellings, among: {', '.join(table)}")
    return {
        key: _anchored(key, value, folder) if key in (*TABLES, "bars", "out") else value
        for key, value in options.items()
    }


def _anchored(option: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(option, item, folder) for item in value]
    is_file = isinstance(value, str | Path) and names_a_table(option, value)
    return str(folder / Path(value).expanduser()) if is_file else value
