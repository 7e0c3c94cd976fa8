"""Where a paper account stands now."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from conformal_nt.report.blocks import Block, Summary, Tables, Text, Tile, Tiles, percent
from conformal_nt.report.tables import Column, formatted

SYMBOL = {"symbol": Column("Symbol")}
POSITIONS = SYMBOL | {
    "shares": Column("Quantity", ",.10g", "units or contracts; a short is negative"),
    "price": Column("Last close", ",.6g"),
    "value": Column("Value", ",.2f", "in money"),
    "weight": Column("Weight", ".1%", "share of equity"),
}
ORDERS = SYMBOL | {
    "side": Column("Side"),
    "shares": Column("Quantity", ",.10g", "sized at the last close, and again at the open"),
    "price": Column("Last close", ",.6g"),
    "prediction": Column("Forecast", "+.2%", "of the return over one horizon"),
    "lower": Column("Lower", "+.2%", "bound on that return", "none"),
    "upper": Column("Upper", "+.2%", "bound on that return", "none"),
    "weight": Column("Target", ".1%", "share of equity"),
}
AT_BROKER = SYMBOL | {
    "simulated_weight": Column("Simulated weight", ".1%", "share of this account's equity"),
    "broker_weight": Column("Broker's weight", ".1%", "share of the capital at the broker"),
    "broker_quantity": Column("Broker's quantity", ",.10g", "units or contracts"),
}
MISSED = {"date": Column("Date")} | SYMBOL | {"quantity": Column("Quantity", "+,.10g", "a sale is negative")}


def blocks(summary: Summary, tables: Tables) -> Iterator[Block]:
    if not (account := summary.get("account")):
        return
    yield from (Text(message, "warning") for message in account["messages"])
    yield Tiles([*tiles(account)])
    yield _listed("Positions", account["positions"], POSITIONS, "The account holds nothing.")
    yield _listed("Orders for the next open", account["orders"], ORDERS, "No order is waiting for the next open.")
    if broker := account.get("broker"):
        yield from (Text(sentence, "finding") for sentence in broker["sentences"])
        yield _listed("At the broker", broker["positions"], AT_BROKER, "The broker holds nothing.")
        if missed := broker["missed"]:
            table = formatted("Orders that the broker missed", _frame(missed), MISSED)
            yield table.answered([order["reason"] for order in missed])


def tiles(account: dict[str, Any]) -> Iterator[Tile]:
    yield Tile("Equity", f"{account['equity']:,.2f}", f"sized by {account['sizer']}")
    yield Tile("Cash", f"{account['cash']:,.2f}", f"next rebalance: {account['next_rebalance']}")
    if account["last_session"]:
        age = f"{account['data_age_days']:,} day(s) old when this was written"
        yield Tile("Last session", account["last_session"], age)
    if recent := account["coverage"]:
        detail = f"over {recent['sessions']} sessions, for a target of {percent(recent['target'])}"
        if recent["chance_low"] is not None:
            detail += f"; chance allows {recent['chance_low']:.1%} to {recent['chance_high']:.1%}"
        yield Tile("Recent coverage", f"{recent['observed']:.1%}", detail)
    else:
        yield Tile("Recent coverage", "not yet", "no interval has an outcome")
    for risk in account["risk"]:
        name = f"Next session's {percent(risk['level'])} loss bound"
        if risk["var"] is None:
            yield Tile(name, "not yet", "it has too few scores")
        else:
            detail = f"{risk['var_after_orders']:,.0f} after the waiting orders; a loss past it averages "
            yield Tile(name, f"{risk['var']:,.0f}", f"{detail}{risk['es']:,.0f}")


def _listed(title: str, rows: list[dict[str, Any]], columns: dict[str, Column], if_empty: str) -> Block:
    return formatted(title, _frame(rows), columns) if rows else Text(if_empty)


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None)
