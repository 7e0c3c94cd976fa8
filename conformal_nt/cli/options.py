"""Command-line options, made from the settings' own fields."""

import copy
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
import typer
from typer.core import TyperCommand

from conformal_nt.errors import flag
from conformal_nt.settings.base import Options, choices, option_types
from conformal_nt.settings.config_file import options_from, read_toml
from conformal_nt.settings.run import TABLES

type Command = Callable[..., None]

Out = Annotated[Path | None, typer.Option(help="The folder for the results.", show_default=False)]
Bars = Annotated[str, typer.Argument(help="Daily bars: a file, a folder, a glob or a catalog.", show_default=False)]
FOR_SOME_COMMANDS = {"out", "bars", "sizer", "close_time", "deadline_hours"}  # one file can serve them all
MAIN = ("predictions", "horizon", "coverage", "top_k", "selection", "sizers", "cost_bps", "start", "end")
METAVARS = {int: "N", float: "NUMBER", "start": "DATE", "end": "DATE"} | dict.fromkeys(TABLES, "FILE")
METAVARS |= {"risk_free": "RATE|FILE", "benchmark": "SYMBOL|FILE", "jumps": "FILE|real|splits"}


class BriefHelp(TyperCommand):
    """`--help` explains the options that most runs need, and only names the others."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if others := [one.opts[0] for one in self.params if getattr(one, "hidden", False)]:
            self.epilog = f"More options, which --help-all explains: {' '.join(others)}"
        super().format_help(ctx, formatter)


def _show_all(context: typer.Context, is_asked: bool | None) -> None:
    if is_asked:
        command = copy.copy(context.command)
        command.params = [copy.copy(parameter) for parameter in command.params]
        for parameter in command.params:
            vars(parameter).update(hidden=False)
        print(command.get_help(context), end="")
        raise typer.Exit


def with_options(group: type[Options], *, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command each field of `group`, and `--config`. It receives those that were set, as `options`."""

    def decorate(command: Command) -> Command:
        own = [one for one in inspect.signature(command).parameters.values() if one.name != "options"]

        def with_merged_options(config: Path | None, help_all: bool | None, **given: Any) -> None:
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
        fields.sort(key=lambda field: MAIN.index(field.name) if field.name in MAIN else len(MAIN))
        show_all = typer.Option("--help-all", help="Explain every option.", is_eager=True, callback=_show_all)
        shown = [*own, config, _parameter("help_all", bool, show_all), *fields]
        with_merged_options.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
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
        text += f" Default: {as_typed(default)}."
    option = typer.Option(
        f"{name}/--no-{name[2:]}" if is_switch and default is not False else name,
        help=text,
        metavar=None if is_switch else METAVARS.get(field.name) or METAVARS.get(kind, "VALUE"),
        show_default=False,
        rich_help_panel="Main options" if field.name in MAIN else group.__doc__ or "Reading files",
        hidden=field.name not in MAIN,
    )
    return _parameter(field.name, bool if is_switch else str, option)


def as_typed(default: object) -> str:
    return ",".join(map(str, default)) if isinstance(default, tuple) else str(default).removesuffix(".0")


def _parameter(name: str, kind: type, option: Any) -> inspect.Parameter:
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
