"""The report: one offline page."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template

from conformal_nt.report.blocks import Section, Summary, Tables, Text
from conformal_nt.report.explorers import holdings_data, script_json, symbols_data
from conformal_nt.report.sections import (
    account,
    calendar,
    coverage,
    evidence,
    forecasts,
    holdings,
    inputs,
    results,
    risk,
    sides,
    trials,
    widths,
)
from conformal_nt.report.tables import ANSWER

MOST_BYTES = 15_000_000
HOLDINGS_SHARE = 0.4  # of the room that the rest of the page leaves; the intervals get what it does not use
LEAST_ROOM = 100_000
TITLES = {
    "compare": "Sizers compared in NautilusTrader",
    "study": "Sizers compared on labels",
    "calibrate": "Prediction intervals",
    "paper": "Paper account",
    "strategy": "Strategy results",
    "sweep": "Sweep",
    "risk": "Loss bound",
}
SECTIONS = {
    "Trials": trials.blocks,
    "Results": results.blocks,
    "Is the difference real?": evidence.blocks,
    "Long and short": sides.blocks,
    "Coverage": coverage.blocks,
    "Loss bound": risk.blocks,
    "Holdings": holdings.blocks,
    "Years and months": calendar.blocks,
    "Forecasts": forecasts.blocks,
    "Intervals": widths.blocks,
    "Settings and inputs": inputs.blocks,
}
SCRIPTS = ("unpack.js", "charts.js", "holdings.js", "symbols.js", "page.js")


def render(summary: Summary, tables: Tables) -> bytes:
    sections = [Section(title, [*blocks(summary, tables)]) for title, blocks in SECTIONS.items()]
    warnings = summary.get("warnings", [])
    page = _template().render(
        title=TITLES[summary["command"]],
        scope=scope(summary),
        warnings=[*warnings, *_leakage(summary)],
        account=[*account.blocks(summary, tables)],
        verdict=verdict_before_jumps(summary).removeprefix(" ".join(warnings)).strip(),
        jumps=[sentence.split(": ", 1) for sentence in summary.get("jumps", [])],
        findings=[*_findings(summary, tables)],
        notes=trials.other_notes(summary, tables),
        sections=[section for section in sections if section.blocks],
        versions=summary["versions"],
        style=_asset("page.css"),
        script="\n".join(map(_asset, SCRIPTS)),
    )
    # Escaping keeps these marks out of users' text, and bytes spare megabytes a decoding and an encoding.
    whole = page.encode()
    whole = whole.replace(b"<!--plotly-->", _plotly() if b'<div class="plot"' in whole else b"", 1)
    parts, room = whole.split(b"<!--data-->"), max(MOST_BYTES - len(whole), LEAST_ROOM)
    held = holdings_data(summary, tables, int(HOLDINGS_SHARE * room)) if 'id="holdings"' in page else "null"
    symbols = symbols_data(summary, tables, max(room - len(held), 1)) if 'id="symbols"' in page else "null"
    return b"".join((parts[0], held.encode(), parts[1], symbols.encode(), parts[2]))


def scope(summary: Summary) -> str:
    """The dates and the data that a run's figures describe."""
    if "window" not in summary:
        best = summary["best"]
        return f"{summary['cells']:,} cells, each with its own window. The best's is {best['first']} to {best['last']}."
    window, in_force = summary["window"], summary["in_force"]
    facts = [f"{summary['data']['symbols']:,} symbols"]
    if "horizon" in in_force:
        facts.append(f"horizon {in_force['horizon']} sessions")
    if "selection" in in_force:
        facts.append(f"selection {in_force['selection']}, K = {in_force['top_k']}")
    return f"Window: {window['first']} to {window['last']}; {'; '.join(facts)}."


def verdict_before_jumps(summary: Summary) -> str:
    """On coins there can be a hundred jumps, so they are shown apart."""
    return str(summary["verdict"]).removesuffix(" ".join(summary.get("jumps", []))).strip()


def _leakage(summary: Summary) -> list[str]:
    """It says to trust nothing below, so it has to stand above the verdict."""
    signal = summary.get("signal")
    return [signal["text"]] if signal and signal["finding"] == "leakage" else []


def _findings(summary: Summary, tables: Tables) -> Iterator[Text]:
    if (signal := summary.get("signal")) and not _leakage(summary):
        yield Text(signal["text"], "warning" if signal["warning"] else "finding")
    if "sizers" in summary and "calibrators" in tables:
        standing = coverage.standing(tables["calibrators"].row(0, named=True), summary["settings"]["coverage"])
        yield Text(f"Intervals. {standing}", "warning" if standing.startswith("Not kept") else "finding")
    if "risk" in summary and (text := summary["risk"]["text"]) not in summary["verdict"]:
        yield Text(f"Risk. {text}", "warning" if text.startswith("Not kept") else "finding")


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"script_json": script_json, "kind": lambda block: type(block).__name__}
    return environment.from_string(_asset("page.html"), {"ANSWER": ANSWER})


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _plotly() -> bytes:
    """The script that the plotly package ships, read without importing the package."""
    package = find_spec("plotly")
    assert package
    assert package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
