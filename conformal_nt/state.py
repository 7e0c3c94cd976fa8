"""Saving and loading state as arrays and JSON, never as a pickle."""

import io
import json
import zipfile
from collections import deque
from typing import Any, ClassVar

import numpy as np

from conformal_nt.errors import InputError

STATE_FORMAT = 1


class Stateful:
    """Saves the attributes that `saved` names: arrays, JSON values, other `Stateful` objects, and lists, deques and
    dicts of those. State is loaded into an object that was constructed with the same arguments."""

    saved: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> dict[str, Any]:
        return {name: _state_of(getattr(self, name)) for name in self.saved}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, _restored(getattr(self, name), state[name]))


def _state_of(value: Any) -> Any:
    if hasattr(value, "get_state"):
        return value.get_state()
    if isinstance(value, list | tuple | deque):
        return [_state_of(item) for item in value]
    if isinstance(value, dict):
        return {key: _state_of(item) for key, item in value.items()}
    return value


def _restored(current: Any, state: Any) -> Any:
    if hasattr(current, "set_state"):
        current.set_state(state)
        return current
    if isinstance(current, tuple):  # a fixed set of parts
        return tuple(_restored(part, saved) for part, saved in zip(current, state, strict=True))
    if isinstance(current, deque):
        return deque(state, current.maxlen)
    return state


def pack(state: Any) -> bytes:
    """An `.npz` archive with the JSON tree and one flat array per data type, which the tree points into."""
    flat: dict[str, list[np.ndarray]] = {}
    filled: dict[str, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"state holds a {type(value).__name__}, which is neither JSON nor a numeric array")
        kind = value.dtype.name
        start = filled.get(kind, 0)
        flat.setdefault(kind, []).append(value.ravel())
        filled[kind] = start + value.size
        return {"__array__": [kind, start, value.shape]}

    tree = json.dumps({"format": STATE_FORMAT, "state": state}, default=encode)
    arrays: dict[str, Any] = {kind: np.concatenate(parts) for kind, parts in flat.items()}
    buffer = io.BytesIO()
    np.savez(buffer, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    def decode(node: dict[str, Any]) -> Any:
        if "__array__" not in node:
            return node
        kind, start, shape = node["__array__"]
        return flat[kind][start : start + int(np.prod(shape))].reshape(shape)

    try:
        flat = dict(np.load(io.BytesIO(packed), allow_pickle=False))
        saved = json.loads(flat["tree"].tobytes(), object_hook=decode)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError("these bytes are not a state saved by conformal-nt, or they are damaged") from None
    if saved["format"] > STATE_FORMAT:
        raise InputError(f"the state has format {saved['format']}, newer than {STATE_FORMAT}: upgrade conformal-nt")
    return saved["state"]
