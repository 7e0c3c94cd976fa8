"""Booking what the broker says of each order, and setting its positions against the record."""

import time
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from conformal_nt.execution.record import Execution, Intent, Record
from conformal_nt.trading.sizes import FLAT

if TYPE_CHECKING:
    from conformal_nt.execution.node import Answer

LOOKED_FOR_SECONDS = 3 * 86_400
LOST = "the broker has no report of the order"


class Difference(NamedTuple):
    instrument: str
    recorded: Decimal
    at_broker: Decimal
    may_be_lag: bool
    """Whether the broker's figure is one that the account's own recent orders pass through."""

    def __str__(self) -> str:
        return f"{self.instrument} is {plain(self.at_broker)} at the broker and {plain(self.recorded)} in the record"


def plain(quantity: Decimal) -> str:
    return f"{quantity.normalize():f}"


def book_answer(record: Record, order: Intent, answer: "Answer") -> None:
    """News of an order that this sync has sent."""
    # A cancellation can overtake the fills before it, so it counts only once the broker's reports confirm it.
    state = "open" if answer.state == "cancelled" else answer.state
    reason = answer.reason or ("the broker cancelled what it did not fill" if answer.state == "cancelled" else "")
    if (state, reason, answer.fills) != (order.state, order.reason, record.fills[order.id]):
        is_final = state in ("filled", "refused")
        record.note_order(
            replace(order, state=state, reason=reason, heard=time.time(), is_final=is_final), answer.fills
        )


def book_report(record: Record, order: Intent, report: "Answer | None", asked: float) -> None:
    """What the broker's reports, which were `asked` for at that time, say of an earlier order."""
    is_overdue = asked - order.heard > record.connection.report_lag
    if report is None or report.state == "unknown":
        if is_overdue and order.is_unresolved:
            record.note_order(replace(order, state="lost", reason=order.reason or LOST))
        elif is_overdue and (order.state != "lost" or asked - order.heard > LOOKED_FOR_SECONDS):
            record.note_order(replace(order, is_final=True))
        return
    booked = record.fills[order.id]
    if _extent(report.fills)[0] < _extent(booked)[0]:
        return  # the report lags what is already known
    is_fuller = _extent(report.fills) > _extent(booked)
    is_news = is_fuller or report.state != order.state or report.state == "open"
    reason = "" if report.state == "filled" else report.reason or order.reason
    order = replace(order, state=report.state, reason=reason, heard=time.time() if is_news else order.heard)
    record.note_order(replace(order, is_final=is_overdue and not is_news), report.fills if is_fuller else None)


def differences(
    record: Record, at_broker: Mapping[str, Decimal], steps: Mapping[str, Decimal], asked: float
) -> list[Difference]:
    """For the instruments of `steps` and of the record. Less than a step is only the rounding of a fee."""
    recorded, found = record.positions(), []
    for instrument in sorted(recorded.keys() | steps.keys()):
        ours, theirs, step = (
            recorded.get(instrument, FLAT),
            at_broker.get(instrument, FLAT),
            steps.get(instrument, FLAT),
        )
        if ours != theirs and abs(ours - theirs) >= step:
            found.append(Difference(instrument, ours, theirs, _may_be_lag(record, instrument, theirs - ours, asked)))
    return found


def _may_be_lag(record: Record, instrument: str, gap: Decimal, asked: float) -> bool:
    """Undo the recent orders, newest first, and see whether that passes through the broker's position."""
    own = [order for order in record.orders.values() if order.instrument == instrument]
    adopted = max((one.time for one in record.adoptions if one.instrument == instrument), default=0.0)
    reached = sum((order.quantity - record.filled(order) for order in own if order.is_unresolved), FLAT)
    if min(reached, FLAT) <= gap <= max(reached, FLAT):
        return True
    reached = FLAT
    for order in reversed(own):
        if not order.is_unresolved and (order.heard < adopted or asked - order.heard > record.connection.report_lag):
            continue
        for fill in reversed(record.fills[order.id]):
            before, reached = reached, reached - fill.change
            # Until an order is final, one of its fills may stand for several.
            if gap == reached or (not order.is_final and min(before, reached) <= gap <= max(before, reached)):
                return True
    return False


def _extent(fills: list[Execution]) -> tuple[Decimal, int]:
    """When an order's report is ahead of its fills' reports, the engine makes up one fill with an id of its own.

    So fills are never merged by id. The account of an order with more quantity, and then more fees, replaces the other.
    """
    return sum((abs(fill.quantity) for fill in fills), FLAT), sum(bool(fill.fee) for fill in fills)
