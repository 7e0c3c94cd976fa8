"""The commands that mirror a paper account at a broker."""

from typing import TYPE_CHECKING, Annotated

import typer

import conformal_nt
from conformal_nt.cli.paper import Account

if TYPE_CHECKING:
    from conformal_nt.execution.sync import Sync

INCOMPLETE = 3
Function = Annotated[str, typer.Argument(metavar="MODULE:FUNCTION", help="It adds the broker's clients to a node.")]

app = typer.Typer(help="Follow a paper account's weights at a broker.", no_args_is_help=True)


@app.command()
def connect(
    account: Account,
    function: Function,
    capital: Annotated[float, typer.Option(metavar="NUMBER", help="The money that follows the account.")],
    report_lag: Annotated[
        float, typer.Option(metavar="SECONDS", help="The longest that the broker's reports trail its fills.")
    ] = 300.0,
) -> None:
    """Tell the account how to reach a broker. Nothing is contacted, and no key is stored."""
    conformal_nt.broker_connect(account, function, capital=capital, report_lag=report_lag)
    print(f"Connected, with a capital of {capital:,.2f}. `broker sync` shows the orders.")


@app.command()
def sync(
    account: Account,
    send: Annotated[bool, typer.Option("--send", help="Send the orders. Without it they are only shown.")] = False,
    wait_seconds: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for fills.")] = 30.0,
) -> None:
    """Book the broker's fills, and trade to the newest weights. With --send, exits with 3 if some are missed."""
    result = conformal_nt.broker_sync(account, send=send, wait_seconds=wait_seconds)
    _show(result, send)
    raise typer.Exit(INCOMPLETE if send and not result.is_complete else 0)


@app.command()
def adopt(account: Account) -> None:
    """Accept the broker's positions in the account's symbols as they are. Later syncs trade them."""
    adopted = conformal_nt.broker_adopt(account)
    for instrument, quantity in adopted.items():
        print(f"Adopted {quantity:,.10g} of {instrument}.")
    print("The record agrees with the broker.")


def _show(result: "Sync", send: bool) -> None:
    from conformal_nt.cli.terminal import console, show_table
    from conformal_nt.report.tables import formatted

    columns = {
        "instrument": ("Instrument", ""),
        "side": ("Side", ""),
        "quantity": ("Size", ",.10g"),
        "price": ("Price", ",.6g"),
        "value": ("Value", ",.2f"),
    }
    outcome = {"filled": ("Filled", ",.10g"), "state": ("State", "")} if send else {}
    show_table(formatted("Orders sent" if send else "Orders to send", result.orders, columns | outcome))
    for instrument, reason in result.orders.select("instrument", "reason").iter_rows():
        if reason:
            console.print(f"{instrument}: {reason}")
    for message in result.messages:
        console.print(message)
    if result.is_complete:
        console.print("The broker holds the targets.", style="bold")
    elif send:
        console.print("Some targets are not reached yet. Sync again to work them.", style="bold")
    else:
        console.print("Nothing was sent. Add --send to trade.", style="bold")
