"""The broker's book beside the simulated one: positions, slippage, fees and missed orders."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from typing import Any

from conformal_nt.days import date_of
from conformal_nt.execution.decision import Decision
from conformal_nt.execution.record import Record
from conformal_nt.pipeline.journal import Journal
from conformal_nt.sizing.portfolios import TRADED

BPS = 10_000
FATES = {
    "unknown": "the outcome of the order is unknown",
    "open": "the order is open at the broker",
    "refused": "refused by the broker",
    "cancelled": "cancelled at the broker",
}


def broker_summary(
    record: Record, decision: Decision, journal: Journal, simulated: Mapping[str, float]
) -> dict[str, Any]:
    """From the record alone, as of the last sync. `simulated` are the weights of the paper account's positions."""
    equity = record.connection.equity(decision.equity)
    missed = _missed(record)
    synced = {day for day, _ in record.targets}
    rebalances = [entry.day for entry in journal.entries if TRADED in entry.targets]
    figures = _costs(record, journal) | {
        "capital": record.connection.capital,
        "equity": round(equity, 2),
        "orders": len(record.orders),
        "unresolved_orders": sum(order.is_unresolved for order in record.orders.values()),
        "rebalances_not_sent": sum(day >= record.connection.session and day not in synced for day in rebalances),
    }
    positions = _positions(record, decision, simulated, equity)
    return {"sentences": _sentences(figures, len(missed)), "positions": positions, "missed": missed} | figures


def _positions(
    record: Record, decision: Decision, simulated: Mapping[str, float], equity: float
) -> list[dict[str, Any]]:
    """Both books are valued at the account's last closes."""
    quantities: dict[str, float] = defaultdict(float)
    values: dict[str, float] = defaultdict(float)
    for name, quantity in record.positions().items():
        listed = record.instruments[name]
        quantities[listed.symbol] += float(quantity)
        values[listed.symbol] += float(quantity) * listed.multiplier * decision.closes[listed.symbol]
    return [
        {
            "symbol": symbol,
            "simulated_weight": simulated.get(symbol, 0.0),
            "broker_weight": values[symbol] / equity if equity else None,
            "broker_quantity": quantities[symbol],
        }
        for symbol in sorted(simulated.keys() | quantities.keys())
    ]


def _missed(record: Record) -> list[dict[str, Any]]:
    """For each decision, by how much the orders made for it fell short of its targets."""
    changes = sorted(record.changes(), reverse=True)
    last_orders = {(order.decision, order.instrument): order for order in record.orders.values()}
    listed = {(day, one.symbol) for (day, name), one in record.targets.items() if name in record.instruments}
    held: dict[str, Decimal] = defaultdict(Decimal)
    missed, paid = [], record.paid_in_units()
    for (day, name), target in sorted(record.targets.items()):
        while changes and changes[-1][0] <= day:
            _, instrument, quantity = changes.pop()
            held[instrument] += quantity
        order = last_orders.get((day, name))
        was_found_later = name not in record.instruments and (day, target.symbol) in listed
        if (lacking := target.quantity - held[name]) in (0, paid[day, name]) or was_found_later:
            continue
        reason = target.obstacle or "the sync ended before the order was sent"
        if order and order.state != "filled":
            reason = ": ".join(part for part in (FATES.get(order.state), order.reason) if part)
        missed.append(
            {"date": str(date_of(day)), "symbol": target.symbol, "quantity": float(lacking), "reason": reason}
        )
    return missed


def _costs(record: Record, journal: Journal) -> dict[str, Any]:
    """Slippage is positive where the broker's price was worse."""
    before = {later.day: earlier.day for earlier, later in pairwise(journal.entries)}
    since = [fill for fill in journal.fills if fill.day > record.connection.session]
    simulated = {(before.get(fill.day), fill.symbol): fill.quoted_price for fill in journal.fills}
    traded = fees = against_quotes = compared = against_paper = 0.0
    other_fees: dict[str, float] = defaultdict(float)
    for order in record.orders.values():
        listed = record.instruments[order.instrument]
        for fill in record.fills[order.id]:
            exposure = float(fill.quantity) * listed.multiplier
            traded += abs(exposure * fill.price)
            against_quotes += exposure * (fill.price - order.price)
            if paper_price := simulated.get((order.session, listed.symbol)):
                compared += abs(exposure * fill.price)
                against_paper += exposure * (fill.price - paper_price)
            if fill.fee_currency == listed.currency:
                fees += fill.fee
            else:
                other_fees[fill.fee_currency] += fill.fee
    return {
        "fills": sum(map(len, record.fills.values())),
        "traded": round(traded, 2),
        "fees": round(fees, 2),
        "other_fees": dict(other_fees),
        "fee_bps": _in_bps(fees, traded),
        "simulated_fee_bps": _in_bps(sum(fill.fee for fill in since), sum(fill.value for fill in since)),
        "slippage": round(against_paper, 2) if compared else None,
        "slippage_bps": _in_bps(against_paper, compared),
        "arrival_slippage_bps": _in_bps(against_quotes, traded),
    }


def _in_bps(cost: float, value: float) -> float | None:
    return round(BPS * cost / value, 2) if value else None


def _sentences(figures: Mapping[str, Any], missed: int) -> list[str]:
    sentences = [
        f"The broker's book follows the weights with {figures['equity']:,.2f}. It has had {figures['orders']:,} "
        f"order(s) and {figures['fills']:,} fill(s), worth {figures['traded']:,.2f}."
    ]
    if figures["traded"]:
        simulated = figures["simulated_fee_bps"]
        beside = "" if simulated is None else f", against {simulated:.1f} simulated"
        others = "".join(f" It also paid {fee:,.8g} {code}." for code, fee in figures["other_fees"].items())
        sentences += [
            f"Its fees are {figures['fees']:,.2f}, or {figures['fee_bps']:.1f} basis points{beside}.{others}",
            f"Its fills were {_beside(figures['arrival_slippage_bps'])} than the prices when the orders were sent.",
        ]
    if figures["slippage_bps"] is not None:
        sentences.append(
            f"Slippage: they were {_beside(figures['slippage_bps'])} than the simulated fills of the same sessions, "
            f"which comes to {abs(figures['slippage']):,.2f}."
        )
    if missed:
        sentences.append(f"{missed:,} order(s) were missed, in whole or in part.")
    if figures["unresolved_orders"]:
        sentences.append(f"{figures['unresolved_orders']:,} order(s) are open or unknown: run `broker sync` again.")
    if figures["rebalances_not_sent"]:
        sentences.append(f"{figures['rebalances_not_sent']:,} rebalance(s) since it was connected have not been sent.")
    return sentences


def _beside(bps: float) -> str:
    return f"{abs(bps):.1f} basis points {'better' if bps < 0 else 'worse'}"
