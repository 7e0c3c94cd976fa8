"""Command-line options, made from the settings' own fields."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
import typer

from conformal_nt.settings.base import Options, choices, flag, option_types
from conformal_nt.settings.config_file import options_from, read_toml
from conformal_nt.settings.run import TABLES

type Command = Callable[..., None]

Out = Annotated[Path | None, typer.Option(help="The folder for the results.", show_default=False)]
Bars = Annotated[str, typer.Argument(help="Daily bars: a file, a folder, a glob or a catalog.", show_default=False)]
FOR_SOME_COMMANDS = {"out", "bars", "sizer", "close_time", "deadline_hours"}  # one file can serve them all
METAVARS = {int: "N", float: "NUMBER", "start": "DATE", "end": "DATE"} | dict.fromkeys(TABLES, "FILE")
METAVARS |= {"risk_free": "RATE|FILE", "benchmark": "SYMBOL|FILE"}


def with_options(group: type[Options], *, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command each field of `group`, and `--config`. It receives those that were set, as `options`."""

    def decorate(command: Command) -> Command:
        own = [one for one in inspect.signature(command).parameters.values() if one.name != "options"]

        def with_merged_options(config: Path | None, **given: Any) -> None:
            arguments = {one.name: given.pop(one.name) for one in own}
            options = options_from(read_toml(config), config.parent) if config else {}
            for name in arguments.keys() & options.keys():
                from_file = options.pop(name)
                arguments[name] = from_file if arguments[name] is None else arguments[name]
            for name in FOR_SOME_COMMANDS - set(group.__struct_fields__):
                options.pop(name, None)
            command(**arguments, options=options | {name: value for name, value in given.items() if value is not None})

        config = _parameter("config", Path, typer.Option(help="A TOML file of options; the command line wins."))
        # Newest group first: a command's own options matter more than how a file is read.
        groups = [one for one in group.__mro__ if issubclass(one, Options) and one is not Options]
        fields = [
            _field(one, field)
            for one in groups
            for field in msgspec.structs.fields(one)
            if field.name in inspect.get_annotations(one) and field.name not in (*without, "given")
        ]
        with_merged_options.__signature__ = inspect.Signature([*own, config, *fields])  # type: ignore[attr-defined]
        with_merged_options.__name__, with_merged_options.__doc__ = command.__name__, command.__doc__
        with_merged_options.__annotations__ = {}
        return with_merged_options

    return decorate


def _field(group: type[Options], field: msgspec.structs.FieldInfo) -> inspect.Parameter:
    kind, meta = get_args(option_types(group)[field.name])[:2]
    name, default, is_switch = flag(field.name), field.default, kind in (bool, bool | None)
    text = meta.description
    if any(choice not in text for choice in choices(kind)):
        text += f" One of: {', '.join(choices(kind))}."
    if default not in (None, ()) and not is_switch:
        text += f" Default: {str(default).removesuffix('.0')}."
    option = typer.Option(
        f"{name}/--no-{name[2:]}" if is_switch and default is not False else name,
        help=text,
        metavar=None if is_switch else METAVARS.get(field.name) or METAVARS.get(kind, "VALUE"),
        show_default=False,
        rich_help_panel=group.__doc__ or "Reading files",
    )
    return _parameter(field.name, bool if is_switch else str, option)


def _parameter(name: str, kind: type, option: Any) -> inspect.Parameter:
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
