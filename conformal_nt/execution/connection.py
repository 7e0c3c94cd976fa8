"""What an account remembers of its broker, and the user's function that reaches it."""

import importlib
import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from conformal_nt.errors import InputError
from conformal_nt.execution.redaction import redacted
from conformal_nt.plugins import look_in


class Connection(msgspec.Struct, frozen=True):
    """Only the function's name is stored. It fetches its own keys each time that it is called."""

    function: str
    folder: str
    capital: float
    paper_equity: float
    """At the time of connecting, like `session`."""
    session: int
    report_lag: float

    def equity(self, paper_equity: float) -> float:
        """The capital, grown as the paper account has since."""
        return self.capital * paper_equity / self.paper_equity


class ConnectFunction:
    """The text of an error in the user's code is never passed on, since that code handles the keys."""

    def __init__(self, path: str, folder: str) -> None:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", path):
            raise InputError("name the connect function as module:function, such as my_broker:connect")
        self.path, (module, name) = path, path.split(":")
        look_in(folder)
        self._names = vars(self._run(importlib.import_module, module))
        if not callable(self._names.get(name)):
            raise InputError(f"{path}: the module {module} has no function {name}")
        self._function = self._names[name]

    def add_clients(self, builder: Any) -> dict[str, str]:
        """Gives the instrument ids that the function names for the account's symbols."""
        named = self._run(self._function, builder)
        if named is None or isinstance(named, type(builder)):
            return {}
        if not isinstance(named, Mapping):
            raise InputError(
                f"{self.path} must return nothing, or a dict of symbols and instrument ids; it returned a "
                f"{type(named).__name__}"
            )
        return {str(symbol): str(instrument) for symbol, instrument in named.items()}

    def redacted(self, text: str) -> str:
        return redacted(text, self._names)

    def _run(self, function: Any, argument: Any) -> Any:
        try:
            return function(argument)
        except Exception as error:
            failure = _without_its_text(error)
        raise InputError(f"{self.path} failed: {failure}")  # outside the handler, so that it is not chained


def _without_its_text(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"there is no module {error.name}"
    if isinstance(error, SyntaxError):
        file, line = error.filename, error.lineno
    else:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((one for one in frames[1:] if "importlib" not in one.filename), frames[-1])
        file, line = frame.filename, frame.lineno
    place = f"{type(error).__name__} in {Path(file or '').name}, line {line}"
    if isinstance(error, KeyError) and re.fullmatch(r"'[A-Z]+(_[A-Z]+)+'", str(error)):
        return f"{error} is not set ({place})"
    return f"{place}. Its text is left out, since it may hold a key"
