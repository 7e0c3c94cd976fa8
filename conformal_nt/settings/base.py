"""Validation that every group of options shares."""

import difflib
import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import PurePath
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

import msgspec

from conformal_nt.errors import InputError, option


def option_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


@cache
def option_types(group: type) -> dict[str, Any]:
    return get_type_hints(group, include_extras=True)


def choices(annotation: Any) -> list[str]:
    """The values of the `Literal` inside an annotation, if it has one."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """Checks each field against its annotation at construction, and accepts values spelled as text."""

    def __post_init__(self) -> None:
        for name, annotation in option_types(type(self)).items():
            msgspec.structs.force_setattr(self, name, _converted(name, annotation, getattr(self, name)))

    @classmethod
    def option_names(cls) -> list[str]:
        return [name for name in cls.__struct_fields__ if name != "given"]

    @classmethod
    def check_names(cls, options: Mapping[str, Any]) -> None:
        if unknown := sorted(options.keys() - set(cls.option_names())):
            key = unknown[0]
            close = difflib.get_close_matches(key, cls.option_names(), 1)
            raise InputError(
                f"{option(key)} is not an option" + (f"; did you mean {option(close[0])}?" if close else "")
            )

    def replace(self, **changes: Any) -> Self:
        return type(self)(**msgspec.structs.asdict(self) | changes)

    def with_keywords(self, keywords: Mapping[str, Any]) -> Self:
        self.check_names(keywords)
        return self.replace(**keywords) if keywords else self


def _converted(name: str, annotation: Any, value: Any) -> Any:
    if isinstance(value, PurePath):
        value = str(value)
    elif getattr(value, "shape", None) == ():  # a numpy scalar
        value = value.item()
    elif isinstance(value, str) and get_origin(get_args(annotation)[0]) is tuple:
        value = [part.strip() for part in value.split(",") if part.strip()]
    elif isinstance(value, float) and get_origin(get_args(annotation)[0]) is tuple:
        value = [value]
    elif isinstance(value, str) and value.lower() in choices(annotation):
        value = value.lower()
    elif isinstance(value, str) and re.fullmatch(r"-?\.\d+", value):
        value = float(value)  # msgspec reads numbers as JSON does, which needs the zero
    try:
        converted = msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError as error:
        allowed = choices(annotation)
        rule = f"expected one of {', '.join(allowed)}" if allowed else str(error).replace("Expected", "expected")
        raise InputError(f"{option(name)}: {rule}; the value is {value!r}") from None
    if isinstance(converted, float) and not math.isfinite(converted):
        raise InputError(f"{option(name)}: expected a finite number; the value is {value!r}")
    return converted
