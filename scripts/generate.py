"""Write the files that repeat the options: the typed keywords, and the reference. Run `python -m scripts.generate`."""

import datetime
import inspect
import subprocess
import sys
import textwrap
import types
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import typer.main

import conformal_nt
from conformal_nt.cli.app import app
from conformal_nt.cli.options import as_typed
from conformal_nt.errors import flag
from conformal_nt.report.run import RunTable
from conformal_nt.settings.base import option_types
from conformal_nt.settings.paper import CHANGEABLE, PaperSettings
from conformal_nt.settings.reading import ReadOptions
from conformal_nt.settings.run import RISK_OPTIONS, IntervalOptions, Level, Plugin, Settings, SizingOptions, Table
from conformal_nt.settings.signatures import default_of, description_of

ROOT = Path(__file__).parents[1]
KEYWORDS, REFERENCE = ROOT / "conformal_nt/settings/keywords.py", ROOT / "docs/reference.md"
GROUPS = (ReadOptions, IntervalOptions, SizingOptions, Settings, PaperSettings)
ALIASES = {Table: "Source | None", Plugin: "object", Level: "float", datetime.date: "datetime.date | str"}
HEADER = '''"""The options as typed keywords. `python -m scripts.generate` writes this file from the settings."""

import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from conformal_nt.data.parsing.source import Source
'''


def own_names(group: type) -> list[str]:
    return [name for name in inspect.get_annotations(group) if name != "given"]


def accepted(annotation: object) -> str:
    """The type that a caller may pass, which is wider than the one that is stored."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation in ALIASES:
        return ALIASES[annotation]
    if origin is Annotated:
        return accepted(parts[0])
    if origin in (Union, types.UnionType):
        return " | ".join(map(accepted, parts))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin is tuple:
        return f"Sequence[{accepted(parts[0])}] | str"
    return "None" if annotation is type(None) else annotation.__name__


def typed_dict(name: str, parent: str | None, options: list[str]) -> str:
    lines = [f"class {name}({parent or 'TypedDict'}, total=False):"]
    for option in options:
        kind = ("float | " if option == "risk_free" else "") + accepted(option_types(PaperSettings)[option])
        text = description_of(option)
        if default_of(option) not in (None, ()):
            text += f" Default: {default_of(option)!r}."
        lines.append(f'    {option}: "{kind}"' if "Source" in kind else f"    {option}: {kind}")
        lines += textwrap.wrap(f'"""{text}"""', 120, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def keywords() -> str:
    reading, _, sizing, trading, waiting = map(own_names, GROUPS)
    classes = [
        typed_dict("ReadKeywords", None, reading),
        typed_dict("IntervalKeywords", "ReadKeywords", own_names(IntervalOptions)),
        typed_dict("SizingKeywords", "IntervalKeywords", sizing),
        typed_dict("RunKeywords", "SizingKeywords", trading),
        typed_dict("RiskKeywords", "ReadKeywords", [name for name in RISK_OPTIONS if name not in reading]),
        typed_dict("PaperKeywords", "RunKeywords", waiting),
        typed_dict("PaperRunKeywords", "ReadKeywords", [name for name in CHANGEABLE if name not in reading]),
    ]
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(KEYWORDS)]
    source = "\n\n\n".join([HEADER, *classes])
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def commands(group: object, prefix: str = "") -> list[str]:
    rows = []
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            rows += commands(command, f"{prefix}{name} ")
            continue
        own = [
            one
            for one in command.params
            if one.name not in (*option_types(PaperSettings), "config", "help_all") or one.required
        ]
        usage = " ".join(one.opts[0] if one.opts[0].startswith("--") else one.name.upper() for one in own)
        rows.append(f"| `{prefix}{name}` | `{usage}` | {cell(command.help)} |")
    return rows


def option_table(group: type) -> list[str]:
    rows = [f"### {group.__doc__ or 'Reading files'}", "", "| Option | Default | Meaning |", "|---|---|---|"]
    for name in own_names(group):
        default = default_of(name)
        shown = "" if default in (None, ()) else as_typed(default)
        kind = accepted(option_types(group)[name])
        allowed = kind.partition("Literal[")[2].partition("]")[0].replace("'", "`")
        meaning = description_of(name) + (f" One of {allowed}." if allowed else "")
        rows.append(f"| `{flag(name)}` | {shown} | {cell(meaning)} |")
    return [*rows, ""]


def entry(name: str, member: object, heading: str) -> list[str]:
    """One function or class, without the options that have their own tables."""
    plain, arguments = inspect.unwrap(member), ""
    if callable(plain) and not (isinstance(plain, type) and issubclass(plain, Exception)):
        parameters = [one for one in inspect.signature(plain).parameters.values() if one.name != "self"]
        arguments = ", ".join(("**" if one.kind is one.VAR_KEYWORD else "") + one.name for one in parameters)
        arguments = f"({arguments})"
    text = inspect.getdoc(plain).partition(">>>")[0].strip()
    prose, _, listed = text.partition("Args:")
    listed = textwrap.dedent(listed).strip().replace("\n    ", " ").splitlines()
    items = [f"- `{line.partition(':')[0]}`:{line.partition(':')[2]}" for line in listed]
    return [f"{heading} `{name}{arguments}`", "", prose.strip(), "", *items, *([""] if items else [])]


def reference() -> str:
    lines = [
        "# Reference",
        "",
        "`python -m scripts.generate` writes this page from the code.",
        "",
        "## Commands",
        "",
        "`conformal-nt COMMAND --help` shows a command's main options, and `--help-all` shows all that it takes.",
        "",
        "| Command | Its own arguments | What it does |",
        "|---|---|---|",
        *commands(typer.main.get_command(app)),
        "",
        "## Options",
        "",
        "Each option is also a Python keyword and a key of a `--config` file: `--top-k 5` is `top_k=5`.",
        "`calibrate` takes the first two groups, `study` three, `compare` four, and `paper init` all five.",
        "",
    ]
    for group in GROUPS:
        lines += option_table(group)
    lines += ["## Python", "", "These names are all in `conformal_nt`.", ""]
    for name in sorted(conformal_nt.__all__, key=str.lower):
        member = getattr(conformal_nt, name)
        lines += entry(name, member, "###")
        for part, value in vars(member).items() if isinstance(member, type) else ():
            if isinstance(value, RunTable):
                lines.insert(-1, f"- `{part}`: {value.__doc__}")
            elif not part.startswith(("_", "set_")) and inspect.isroutine(value) and inspect.getdoc(value):
                lines += entry(f"{name}.{part}", getattr(member, part), "####")
    return "\n".join(lines)


if __name__ == "__main__":
    KEYWORDS.write_text(keywords())
    REFERENCE.write_text(reference())
