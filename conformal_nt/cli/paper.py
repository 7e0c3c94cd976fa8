"""The paper-trading commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import conformal_nt
from conformal_nt.cli.options import Bars, BriefHelp, with_options
from conformal_nt.errors import InputError
from conformal_nt.settings.paper import CHANGEABLE, NOT_ON_PAPER, PaperSettings

if TYPE_CHECKING:
    from conformal_nt.paper.commands import Update

Account = Annotated[Path, typer.Argument(help="The account's SQLite file.", show_default=False)]

EXIT_STATUS = {"current": 0, "waiting": 3, "stale": 4}

app = typer.Typer(help="Run one sizer forward on a simulated account.", no_args_is_help=True)


@app.command(cls=BriefHelp)
@with_options(PaperSettings, without=(*NOT_ON_PAPER, "all_starts"))
def init(
    account: Account,
    bars: Bars,
    sizer: Annotated[str | None, typer.Option(help="A sizer's name, or module:name.")] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Create an account, and warm it up on the bars before --start (default: the last session)."""
    if sizer is None:
        raise InputError("--sizer NAME is needed, on the command line or in the config file")
    _show(conformal_nt.paper_init(account, bars, sizer=sizer, **options))


@app.command(cls=BriefHelp)
@with_options(PaperSettings, without=set(PaperSettings.option_names()) - set(CHANGEABLE))
def run(
    account: Account,
    follow: Annotated[bool, typer.Option("--follow", help="Keep watching the files.")] = False,
    poll_seconds: Annotated[float, typer.Option(min=0.01, help="How often to look, with --follow.")] = 5.0,
    bars: Annotated[str | None, typer.Option(help="The bars' new place, if they have moved.")] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Take in the sessions that are new. Exits with 3 if one has to wait, and with 4 if the feed is stale."""
    update = conformal_nt.paper_run(
        account, bars=bars, follow=follow, poll_seconds=poll_seconds, on_update=_show, **options
    )
    raise typer.Exit(EXIT_STATUS[update.feed])


@app.command()
def status(
    account: Account,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    orders: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Export the waiting orders.")] = None,
    holdings: Annotated[
        str | None, typer.Option(metavar="FILE", help="A broker's positions and cash, to size the orders from.")
    ] = None,
    cash: Annotated[float | None, typer.Option(metavar="NUMBER", help="The cash, if the holdings lack it.")] = None,
    columns: Annotated[str | None, typer.Option(help="The holdings' unusual names: quantity=Menge.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="The holdings' decimal mark.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The holdings' encoding, such as cp1252.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The holdings' sheet in a workbook.")] = None,
) -> None:
    """Show equity, positions, the orders that wait for the next open, recent coverage, and the broker's book."""
    current = conformal_nt.paper_status(
        account, holdings=holdings, cash=cash, columns=columns, decimal=decimal, encoding=encoding, sheet=sheet
    )
    if orders:
        current.write_orders(orders)
    if as_json:
        print(json.dumps(current.to_json(), indent=1))
    else:
        from conformal_nt.cli.terminal import show_status

        show_status(current)


@app.command()
def report(account: Account, out: Annotated[Path, typer.Option(help="The folder for the results.")]) -> None:
    """Write the run folder that `compare` writes."""
    from conformal_nt.cli.run_summary import show_run

    show_run(conformal_nt.paper_report(account, out=out), out)


def _show(update: "Update") -> None:
    if update.last_session:
        print(f"{update.sessions} new session(s), {update.fills} fill(s). The account is at {update.last_session}.")
    print("".join(f"{message}\n" for message in update.messages), end="", flush=True)
