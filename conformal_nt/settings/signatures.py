"""The options of a public function, spelled out for `help` and for notebooks."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_args

import msgspec

from conformal_nt.settings.base import option_types
from conformal_nt.settings.paper import PaperSettings


def with_options_spelled_out[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`function`, with each of its options in its signature and its docstring."""

    @functools.wraps(function)
    def public(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*arguments, **keywords)

    signature = inspect.signature(function)
    *own, last = signature.parameters.values()
    if last.kind is last.VAR_KEYWORD and (groups := get_args(last.annotation)):
        names = [name for name in groups[0].__annotations__ if name not in signature.parameters]
        options = [inspect.Parameter(name, last.KEYWORD_ONLY, default=default_of(name)) for name in names]
        public.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
        described = "".join(f"\n    {name}: {description_of(name)}" for name in names)
        public.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{described}"
    return public


def description_of(name: str) -> str:
    description: str = get_args(option_types(PaperSettings)[name])[1].description
    return description


def default_of(name: str) -> Any:
    return _defaults()[name]


@functools.cache
def _defaults() -> dict[str, Any]:
    return {field.name: field.default for field in msgspec.structs.fields(PaperSettings)}
