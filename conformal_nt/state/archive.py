"""A tree of plain values and arrays as the bytes of an `.npz` archive."""

import datetime
import io
import json
import math
import zipfile
from collections import defaultdict
from decimal import Decimal
from typing import Any

import numpy as np

from conformal_nt.errors import InputError
from conformal_nt.state.formats import ARCHIVE_FORMAT, require_readable

# JSON has none of these, so each is stored as an object whose one key says what it was.
_DECODERS: dict[str, Any] = {
    "__tuple__": tuple,
    "__set__": set,
    "__items__": dict,
    "__decimal__": Decimal,
    "__date__": datetime.date.fromisoformat,
}


def pack(state: Any) -> bytes:
    """An archive with the tree as JSON, and one flat array per data type for the tree to point into.

    >>> unpack(pack({1: (Decimal("0.1"), {"a"})}))
    {1: (Decimal('0.1'), {'a'})}
    """
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    filled: dict[str, int] = defaultdict(int)

    def encode(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            kind = value.dtype.name
            parts[kind].append(value.ravel())
            filled[kind] += value.size
            return {"__array__": [kind, filled[kind] - value.size, value.shape]}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {key: encode(item) for key, item in value.items()}
        if isinstance(value, dict):
            return {"__items__": [[encode(key), encode(item)] for key, item in value.items()]}
        if isinstance(value, list):
            return [encode(item) for item in value]
        if isinstance(value, tuple):
            return {"__tuple__": [encode(item) for item in value]}
        if isinstance(value, set | frozenset):
            return {"__set__": [encode(item) for item in sorted(value, key=repr)]}
        if isinstance(value, Decimal):
            return {"__decimal__": str(value)}
        if type(value) is datetime.date:
            return {"__date__": value.isoformat()}
        if isinstance(value, np.generic):
            return encode(value.item())
        raise InputError(
            f"a {type(value).__name__} cannot be saved: derive the class that holds it from "
            "conformal_nt.state.Stateful, and list in `saved` only the numbers, arrays and containers that it learns"
        )

    tree = json.dumps({"format": ARCHIVE_FORMAT, "state": encode(state)})
    arrays: dict[str, Any] = {kind: np.concatenate(flat) for kind, flat in parts.items()}
    buffer = io.BytesIO()
    np.savez(buffer, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    """The tree that `pack` was given, by this release or any earlier one."""

    def decode(node: dict[str, Any]) -> Any:
        if len(node) != 1:
            return node
        ((tag, content),) = node.items()
        if tag == "__array__":
            kind, start, shape = content
            return flat[kind][start : start + math.prod(shape)].reshape(shape)
        return _DECODERS[tag](content) if tag in _DECODERS else node

    try:
        flat = dict(np.load(io.BytesIO(packed), allow_pickle=False))
        saved = json.loads(flat["tree"].tobytes(), object_hook=decode)
        version, state = saved["format"], saved["state"]
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError("these bytes are not a state saved by conformal-nt, or they are damaged") from None
    require_readable("the state", version, ARCHIVE_FORMAT)
    return state
