"""What went into a run: its repairs, settings and files."""

from collections.abc import Iterator
from typing import Any

from conformal_nt.report.blocks import Block, Sentences, Summary, Tables, Text
from conformal_nt.report.repairs import repair_sentences


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if repairs := repair_sentences(summary.get("repairs", {})):
        yield Sentences("Repairs and fallbacks, those that matter most first", repairs)
        if "repairs" in tables and tables["repairs"].height:
            yield Text("repairs.parquet has each repaired bar, with its value before and after.", "quiet")
    # A sweep has no one set of settings in force, so it shows the file that it was given.
    settings = summary["in_force"] if "in_force" in summary else summary["settings"]
    listed = [f"{name.replace('_', '-')}: {_words(value)}" for name, value in settings.items() if value is not None]
    yield Sentences("Settings in force", listed, compact=True)
    if given := summary["inputs"]:
        files = [f"{role}: {source['source']} (SHA-256 {source['sha256']})" for role, source in given.items()]
        yield Sentences("Inputs", files)


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} = {_words(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(f"({_words(item)})" if isinstance(item, dict | list) else _words(item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.10g}" if isinstance(value, float) else str(value)
