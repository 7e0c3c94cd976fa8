"""Results in the terminal. Users' text is never read as markup."""

import math
from typing import TYPE_CHECKING

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table

from conformal_nt.report.repairs import repair_sentences
from conformal_nt.report.tables import TextTable, formatted

if TYPE_CHECKING:
    from conformal_nt.data.check import DataCheck
    from conformal_nt.paper.status import Status

TOP_ROWS, MOST_JUMPS = 10, 100
console = Console(markup=False, highlight=False, emoji=False)


def show_table(text: TextTable) -> None:
    if not text.rows:
        return
    table = Table(
        title=text.title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for number, heading in enumerate(text.header):
        table.add_column(heading, justify="right" if number else "left", overflow="fold")
    for row in text.rows:
        table.add_row(*row)
    console.print(table)


def show_status(status: "Status") -> None:
    summary = status.summary
    console.print(f"{summary['sizer']}: equity {summary['equity']:,.2f}, cash {summary['cash']:,.2f}", style="bold")
    if summary["last_session"]:
        console.print(f"Last session: {summary['last_session']}, {summary['data_age_days']} day(s) old.")
    console.print(f"Next rebalance: {summary['next_rebalance']}.")
    if coverage := summary["coverage"]:
        band = f"; chance allows {coverage['chance_low']:.1%} to {coverage['chance_high']:.1%}"
        band = "" if math.isnan(coverage["chance_low"]) else band
        console.print(f"Coverage over the last {coverage['sessions']} sessions: {coverage['observed']:.1%}{band}.")
    for risk in summary["risk"]:
        level = f"{100 * risk['level']:g}%"
        if risk["var"] is None:
            console.print(f"The {level} loss bound has too few scores yet.")
        else:
            console.print(
                f"Tomorrow's {level} loss bound: {risk['var']:,.0f} now and {risk['var_after_orders']:,.0f} after the "
                f"waiting orders. A loss beyond it averages {risk['es']:,.0f} and {risk['es_after_orders']:,.0f}."
            )
    price = {"symbol": ("Symbol", ""), "price": ("Last close", ",.6g")}
    positions = price | {"shares": ("Held", ",.10g"), "value": ("Value", ",.2f"), "weight": ("Weight", ".1%")}
    reasons = {name: (name.capitalize(), ".2%") for name in ("prediction", "lower", "upper", "weight")}
    orders = price | {"side": ("Side", ""), "shares": ("Size", ",.10g")} | reasons
    show_table(formatted("Positions", status.positions, positions))
    title = "Orders for the holdings" if "holdings" in summary else "Orders for the next open"
    show_table(formatted(title, status.orders, orders))
    if broker := summary["broker"]:
        beside = {"simulated_weight": ("Simulated", ".1%"), "broker_weight": ("Broker", ".1%")}
        books = {"symbol": ("Symbol", "")} | beside | {"broker_quantity": ("Held", ",.10g")}
        missed = {name: (name.capitalize(), "") for name in ("date", "symbol", "quantity", "reason")}
        latest = pl.DataFrame(broker["missed"][-TOP_ROWS:])
        show_table(formatted("At the broker", pl.DataFrame(broker["positions"]), books))
        show_table(formatted("Latest missed orders", latest, missed | {"quantity": ("Quantity", "+,.10g")}))
        console.print("\n".join(broker["sentences"]))
    for message in summary["messages"]:
        console.print(message)


def show_check(check: "DataCheck") -> None:
    console.print(
        f"{check.name}: {check.rows:,} bars of {check.symbols:,} symbol(s), {check.sessions:,} sessions from "
        f"{check.first} to {check.last}.",
        style="bold",
    )
    console.print(f"Columns: {', '.join(check.columns)}.")
    console.print(
        f"Missing bars: {check.gaps:,}. Delisted symbols: {check.delisted:,}. Closes of zero or less: "
        f"{check.non_positive_closes:,}. Stray dates: {', '.join(map(str, check.stray_dates[:TOP_ROWS])) or 'none'}."
    )
    doubted = check.jumps.filter(~pl.col("verdict").is_in(["real", "taken as real"]))
    unsettled = check.jumps.filter(verdict="taken as real")
    for title, frame, forms in (
        (
            "Symbols, most gaps first",
            check.per_symbol.sort("gaps", descending=True, maintain_order=True),
            {"bars": ",", "first": "", "last": "", "gaps": ",", "longest_gap": ","},
        ),
        ("Jumps that a run does not take as real", doubted, {"timestamp": "", "change": "+,.1%", "verdict": ""}),
        ("Jumps taken as real without evidence", unsettled, {"timestamp": "", "change": "+,.1%"}),
        ("Frozen quotes", check.frozen, {"first": "", "last": "", "bars": ",", "close": ".6g"}),
    ):
        columns = {name: (name.replace("_", " ").capitalize(), form) for name, form in ({"symbol": ""} | forms).items()}
        most = MOST_JUMPS if title.startswith("Jumps") else TOP_ROWS
        shown = f" ({most} of {frame.height:,})" if frame.height > most else ""
        show_table(formatted(title + shown, frame.head(most), columns))
    show_repairs(check.repairs, check.notes)


def show_repairs(repairs: dict[str, int], notes: list[str]) -> None:
    for sentence in repair_sentences(repairs):
        console.print(sentence, style="dim")
    for note in notes:
        console.print(f"Note: {note}", style="dim")
