"""Users' own sizers, models and calibrators, given as objects or as `module:name`."""

import copy
import importlib
import sys
from collections.abc import Iterable
from typing import Any

from conformal_nt.errors import InputError


def load_plugin(choice: Any, given_as: str, methods: tuple[str, ...], built_in: Iterable[str]) -> Any:
    """A fresh object with one of `methods`. `choice` is one, makes one when called, or is the path of either."""
    found = imported(choice, given_as, built_in) if isinstance(choice, str) else choice
    if isinstance(found, type) or (callable(found) and not _has_any(found, methods)):
        found = found()
    if not _has_any(found, methods):
        raise InputError(f"{given_as}: {choice!r} has no `{methods[0]}` method")
    return copy.deepcopy(found)  # a run learns, and must not change the caller's object


def _has_any(plugin: Any, methods: tuple[str, ...]) -> bool:
    return any(hasattr(plugin, method) for method in methods)


def look_in(folder: str) -> None:
    """Let `module:name` be found in `folder`."""
    if folder not in sys.path:
        sys.path.append(folder)


def imported(path: str, given_as: str, built_in: Iterable[str]) -> Any:
    module, colon, name = path.partition(":")
    if not (module and colon):
        raise InputError(f"{given_as}: expected one of {', '.join(built_in)}, or module:name; the value is {path!r}")
    look_in("")  # a console script does not look in the current folder
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{given_as}: cannot load {path!r}: {error}") from error


def plugin_name(choice: Any) -> str:
    """What tables call a plugin."""
    if isinstance(choice, str):
        return choice.rpartition(":")[2]
    return str(getattr(choice, "name", None) or getattr(choice, "__name__", type(choice).__name__))
