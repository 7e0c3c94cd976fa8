"""The commands that check, convert and download bars."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import conformal_nt
from conformal_nt.cli.options import Bars, BriefHelp, with_options
from conformal_nt.settings.reading import ReadOptions
from conformal_nt.settings.run import Settings

if TYPE_CHECKING:
    from conformal_nt.data.parsing.source import Loaded

Target = Annotated[Path, typer.Option(help="A .parquet file, a .csv file, or a folder for a catalog.")]
JumpsFile = Annotated[Path | None, typer.Option("--out", help="A .csv file of the jumps, to edit for --jumps.")]
Day = Annotated[str | None, typer.Option(metavar="DATE")]

app = typer.Typer(help="Check, convert and download bars.", no_args_is_help=True)


@app.command(cls=BriefHelp)
@with_options(ReadOptions)
def check(bars: Bars, jumps_file: JumpsFile = None, *, options: dict[str, Any]) -> None:
    """Show the symbols, span, gaps, jumps, frozen quotes and repairs that a run would find."""
    from conformal_nt.cli.terminal import console, show_check

    found = conformal_nt.check_bars(bars, Settings.from_options(options))
    show_check(found)
    if jumps_file:
        found.write_jumps(jumps_file)
        console.print(f"Wrote {found.jumps.height:,} jump(s) to {jumps_file}. Add verdicts, and pass it to --jumps.")
    elif found.splits.height:
        console.print("To answer for these jumps one by one, pass --out jumps.csv and edit that file.")


@app.command(cls=BriefHelp)
@with_options(ReadOptions)
def convert(bars: Bars, out: Target, *, options: dict[str, Any]) -> None:
    """Write the bars in canonical form, with prices as the file gave them."""
    _show(conformal_nt.convert_bars(bars, out, Settings.from_options(options)), out)


@app.command()
def download(symbols: list[str], out: Target, start: Day = None, end: Day = None) -> None:
    """Download daily bars from Yahoo Finance. Needs the `download` extra."""
    _show(conformal_nt.download_bars(symbols, out, start, end), out)


def _show(bars: "Loaded", out: Path) -> None:
    from conformal_nt.cli.terminal import console, show_repairs

    console.print(f"Wrote {bars.frame.height:,} bars of {bars.frame['symbol'].n_unique():,} symbol(s) to {out}.")
    show_repairs(bars.repairs, bars.notes)
