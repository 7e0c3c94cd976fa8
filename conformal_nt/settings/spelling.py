"""An option is `--top-k` on the command line and `top_k` in Python. This gives Python callers their own spelling."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import msgspec

from conformal_nt.errors import Failure
from conformal_nt.settings.base import choices, option_name, option_types
from conformal_nt.settings.paper import PaperSettings

_FLAG = re.compile(r"(?<![^\s(])--(?P<name>[a-z][a-z-]*[a-z])(?![\w/]|\.\w)(?: (?P<value>[\w=./]*[\w]))?")


def in_keywords(message: str) -> str:
    """
    >>> in_keywords("--top-k is wrong. Pass --jumps real, --cash 5000, --wide or --groups FILE.")
    '`top_k` is wrong. Pass jumps="real", cash=5000, wide=True or groups=....'
    """

    def as_keyword(found: re.Match[str]) -> str:
        name, word = option_name(found["name"]), found["value"] or ""
        annotation = option_types(PaperSettings).get(name)
        if word.isupper():  # a placeholder, such as FILE
            return f"{name}=..."
        if re.fullmatch(r"[\d.]+", word):
            return f"{name}={word}"
        if annotation and ("=" in word or word in choices(annotation)):
            return f'{name}="{word}"'
        is_switch = annotation and get_args(annotation)[0] is bool and found.start() > 0
        return f"{name}=True {word}".strip() if is_switch else f"`{name}` {word}".strip()

    return _FLAG.sub(as_keyword, message)


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Errors that leave this block name keywords."""
    try:
        yield
    except Failure as error:
        respelled(error)
        raise


def respelled(error: BaseException) -> BaseException:
    if isinstance(error, Failure):
        error.args = (in_keywords(error.on_command_line),)
    return error


def for_python[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`function`, with errors that name keywords, and with its options spelled out for `help` and for notebooks."""

    @functools.wraps(function)
    def public(*arguments: P.args, **keywords: P.kwargs) -> R:
        with naming_keywords():
            return function(*arguments, **keywords)

    signature = inspect.signature(function)
    *own, last = signature.parameters.values()
    if last.kind is last.VAR_KEYWORD and (groups := get_args(last.annotation)):
        names = [name for name in groups[0].__annotations__ if name not in signature.parameters]
        options = [inspect.Parameter(name, last.KEYWORD_ONLY, default=default_of(name)) for name in names]
        public.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
        described = "".join(f"\n    {name}: {in_keywords(description_of(name))}" for name in names)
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
