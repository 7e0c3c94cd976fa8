"""Objects as trees of named fields, and back."""

import copy
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from conformal_nt.errors import InputError
from conformal_nt.state.formats import require_readable
from conformal_nt.state.migrations import MIGRATIONS
from conformal_nt.state.migrations.calibrators import VARIANTS

VERSION, RECORD, OBJECT = "__version__", "__record__", "__object__"

_RECORD_TYPES: dict[str, type] = {}
_RECORD_NAMES: dict[type, str] = {}


class Stateful:
    """An object that can save what it has learnt, and load it into a twin that was built with the same arguments.

    `saved` lists the attributes to keep. Each may be a number, text, a date, an array, another object that was made
    in the constructor, or a list, tuple, deque, set or dict of those. To rename an attribute and keep its files
    readable, make `saved` a dict from each stored name to its attribute.

    A state is a copy: it shares nothing with the object that gave it, or with one that takes it.

    >>> class Counter(Stateful):
    ...     saved = {"count": "total"}
    ...     total = 3
    >>> Counter().get_state()
    {'count': 3}
    """

    saved: ClassVar[tuple[str, ...] | Mapping[str, str]] = ()
    saved_as: ClassVar[str | None] = None
    """The name under which `MIGRATIONS` lists the changes to these fields. With none, they are at version 1."""

    def get_state(self) -> dict[str, Any]:
        state = {field: state_of(getattr(self, attribute)) for field, attribute in self._saved_fields()}
        if self.saved_as:
            state[VERSION] = 1 + len(MIGRATIONS[self.saved_as])
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        state = self.upgraded(state)
        for field, attribute in self._saved_fields():
            if field not in state:
                raise InputError(f"the saved state has no {field!r}, so it is not that of a {type(self).__name__}")
            setattr(self, attribute, restored(getattr(self, attribute), state[field]))

    def upgraded(self, state: dict[str, Any]) -> dict[str, Any]:
        """`state`, migrated from the version that wrote it to the present one."""
        steps = MIGRATIONS[self.saved_as] if self.saved_as else ()
        version, newest = state.get(VERSION, 1), 1 + len(steps)
        require_readable(f"a saved {self.saved_as}", version, newest, "version")
        for step in steps[version - 1 :]:
            state = step(state)
        for variant in state.get(VARIANTS, ()):
            if variant["recipe"] == getattr(self, "recipe", None):
                state = state | variant
        return state | {VERSION: newest, VARIANTS: ()}

    def _saved_fields(self) -> list[tuple[str, str]]:
        return list(self.saved.items()) if isinstance(self.saved, Mapping) else [(name, name) for name in self.saved]


def record[T: type](name: str) -> Callable[[T], T]:
    """Let a `NamedTuple` be saved by its fields' names. Files know it as `name`, whatever the class is called."""

    def register(kind: T) -> T:
        _RECORD_TYPES[name], _RECORD_NAMES[kind] = kind, name
        return kind

    return register


def state_of(value: Any, *, in_container: bool = False) -> Any:
    """`value` as a tree that `pack` can store. An object that does not say what it learns saves all its data."""
    if type(value) in _RECORD_NAMES:
        return {RECORD: _RECORD_NAMES[type(value)]} | state_of(value._asdict())
    if isinstance(value, Enum):
        return value.value
    if _is_object(value):
        state = _state_of_object(value)
        return {OBJECT: state} if in_container else state
    if isinstance(value, dict):
        return {key: state_of(item, in_container=True) for key, item in value.items()}
    if isinstance(value, list | deque | tuple):
        items = [state_of(item, in_container=True) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return _unshared(value)


def restored(current: Any, state: Any) -> Any:
    """The value that `state_of` described. Objects cannot be made from a file, so those of `current` are loaded."""
    if isinstance(state, dict) and OBJECT in state:
        if not _is_object(current):
            raise InputError("the saved state holds more objects than this one has: make them all in its constructor")
        state = state[OBJECT]
    if isinstance(state, dict) and RECORD in state:
        fields = {name: restored(None, item) for name, item in state.items() if name != RECORD}
        return _RECORD_TYPES[state[RECORD]](**fields)
    if isinstance(current, Enum):
        return type(current)(state)
    if _is_object(current) and isinstance(state, dict):
        return _loaded(current, state)
    if isinstance(state, dict):
        before = current if isinstance(current, dict) else {}
        items = {key: restored(before.get(key), item) for key, item in state.items()}
        after = before.copy()  # keeps a Counter a Counter
        after.clear()
        after.update(items)
        return after
    if isinstance(state, list | tuple):
        parts = iter(current if isinstance(current, list | deque | tuple) else ())
        values = [restored(next(parts, None), item) for item in state]
        if isinstance(current, deque):
            return deque(values, current.maxlen)
        return tuple(values) if isinstance(current, tuple) or isinstance(state, tuple) else values
    return _unshared(state)


def _is_object(value: Any) -> bool:
    return hasattr(value, "get_state") or (hasattr(value, "__dict__") and not isinstance(value, dict | list | tuple))


def _unshared(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | set) else value


def _state_of_object(part: Any) -> Any:
    if hasattr(part, "get_state"):
        return part.get_state() if isinstance(part, Stateful) else copy.deepcopy(part.get_state())
    # A function is something that it was given, not something that it learnt.
    return {name: state_of(value) for name, value in vars(part).items() if not callable(value)}


def _loaded(part: Any, state: dict[str, Any]) -> Any:
    if hasattr(part, "set_state"):
        part.set_state(state if isinstance(part, Stateful) else copy.deepcopy(state))
    else:
        vars(part).update({name: restored(vars(part).get(name), value) for name, value in state.items()})
    return part
