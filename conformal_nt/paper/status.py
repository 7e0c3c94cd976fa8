"""`paper status`: where an account stands, and the orders that wait for the next open."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import Cells
from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.risk_backtest import NOT_KEPT, standing
from conformal_nt.atomic import replacing
from conformal_nt.bounds.book_scale import book_scale
from conformal_nt.bounds.loss_bound import LossBound
from conformal_nt.data.holdings import Holdings, read_holdings
from conformal_nt.data.parsing.source import Source
from conformal_nt.data.parsing.symbols import as_spreadsheet_text
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.execution.by_hand import orders_by_hand
from conformal_nt.execution.comparison import broker_summary
from conformal_nt.execution.record import Record
from conformal_nt.paper.account import Account
from conformal_nt.paper.newest_decision import DAYS_READ, newest_decision
from conformal_nt.paper.store import opened, read_record
from conformal_nt.pipeline.bounding import JournalBounds
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.trader import Opening, Trader
from conformal_nt.report.run import finite
from conformal_nt.settings.reading import ReadOptions
from conformal_nt.trading.book import Book, Standing

RECENT_SESSIONS = 252
POSITIONS = pl.Schema({"symbol": pl.String} | dict.fromkeys(("shares", "price", "value", "weight"), pl.Float64))
ORDERS = pl.Schema({"symbol": pl.String, "side": pl.String, "shares": pl.Float64, "price": pl.Float64})
REASONS = pl.Schema({"symbol": pl.String} | dict.fromkeys(("prediction", "lower", "upper", "weight"), pl.Float64))
EXPORT_START = b"symbol,side,shares,price,prediction,lower,upper,weight"
STANDINGS = {
    Standing.SOUND: [],
    Standing.MARGIN: ["Equity is under the maintenance margin, so every position is to be closed at the next open."],
    Standing.RUIN: ["The account is ruined: its equity fell to zero, and it trades no more."],
}


@dataclass(frozen=True)
class Status:
    """An order's `date` is the session at whose close it was sized. The account sizes it again at the next open."""

    summary: dict[str, Any]
    positions: pl.DataFrame
    orders: pl.DataFrame

    def to_json(self) -> dict[str, Any]:
        orders = self.orders.cast({"date": pl.String}).to_dicts()
        whole: dict[str, Any] = finite(self.summary | {"positions": self.positions.to_dicts(), "orders": orders})
        return whole

    def write_orders(self, path: str | Path) -> None:
        """As CSV. It replaces an earlier export, and no other file."""
        path = Path(path)
        if path.exists() and not path.read_bytes().startswith(EXPORT_START):
            raise InputError(f"{path} exists and is not an export of orders; choose another name")
        with replacing(path) as scratch:
            text = self.orders.with_columns(as_spreadsheet_text(pl.col("symbol")))
            text.write_csv(scratch, float_scientific=False)


def paper_status(
    account: str | Path,
    *,
    holdings: Source | None = None,
    cash: float | None = None,
    columns: Sequence[str] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Status:
    """The account's equity, positions, waiting orders, loss bound, recent coverage and broker. It changes nothing.

    Args:
        holdings: A broker's export of positions and cash. The orders are then those that take it to the newest weights.
        cash: The cash, if `holdings` has none or leaves it in doubt.
        columns, decimal, encoding, sheet: How to read `holdings`, as for any other table.
    """
    given = {"columns": columns, "decimal": decimal, "encoding": encoding, "sheet": sheet}
    reading: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if holdings is None and (reading or cash is not None):
        raise InputError(
            f"{option(next(iter(reading), 'cash'))} describes the file of {option('holdings')}, and none was given"
        )
    with opened(Path(account), snapshot=True) as store:
        current = Account(store)
        books, journal, record = current.books(), store.journal(current.last_day - DAYS_READ), read_record(store)
    if holdings is None:
        return status_of(current, books, journal, record)
    held = read_holdings(holdings, ReadOptions(**reading), symbols=books.trader.market.listings.slot, cash=cash)
    return status_of(current, books, journal, record, held)


def status_of(
    account: Account, books: JournalBounds, journal: Journal, record: Record | None, holdings: Holdings | None = None
) -> Status:
    """This uses `books` up: they are left as they would be after the waiting orders."""
    trader = books.trader
    ((sizer, book),) = trader.books.items()
    equity, cells = book.ledger.equity, Cells(trader.pipeline, journal) if journal.entries else None
    summary: dict[str, Any] = {
        "sizer": sizer,
        "last_session": account.last_session,
        "data_age_days": account.data_age,
        "equity": round(equity, 2),
        "cash": round(book.ledger.free_cash, 2),
        "next_rebalance": trader.pipeline.schedule.next_rebalance(),
        "coverage": cells and _recent_coverage(cells, account.settings.coverage),
        "messages": account.messages() + STANDINGS[book.standing],
    }
    positions, scale_now = _positions(trader, book), _scale(trader, book)
    decision, weights = newest_decision(account, trader, journal), dict(positions.select("symbol", "weight").rows())
    summary["broker"] = record and broker_summary(record, decision, journal, weights)
    by_hand = holdings and orders_by_hand(holdings, decision, trader)
    orders = _waiting_orders(trader, cells)
    if by_hand:
        orders, summary["holdings"] = orders_table(trader, cells, by_hand.sizes), by_hand.summary
        summary["messages"] += by_hand.messages
    summary["risk"] = _risk(books.bound, journal, scale_now, _scale(trader, book))
    summary["messages"] += [
        f"The {100 * one['level']:g}% loss bound was passed {one['breaches']} times in {one['sessions']} sessions, "
        "which is beyond chance: do not rely on it."
        for one in summary["risk"]
        if one["beyond_chance"]
    ]
    return Status(summary, positions, orders)


def _positions(trader: Trader, book: Book) -> pl.DataFrame:
    rows = []
    for symbol, held in sorted(book.ledger.positions.items()):
        quote = trader.market.last_quote(symbol)
        value = float(held) * book.instruments[symbol].notional(quote)
        rows.append((symbol, float(held), quote.quoted, value, value / (book.ledger.equity or np.nan)))
    return pl.DataFrame(rows, POSITIONS, orient="row")


def _scale(trader: Trader, book: Book) -> float:
    """The size of move to expect of the book's positions, in money."""
    assert trader.pipeline.history
    positions = _positions(trader, book)
    slots = np.array([trader.market.listings.slot[symbol] for symbol in positions["symbol"]], np.int64)
    return book_scale(trader.pipeline.history, slots, positions["value"].to_numpy()) if len(slots) else 0.0


def _risk(bound: LossBound, journal: Journal, scale_now: float, scale_after: float) -> list[dict[str, Any]]:
    """For each level, tomorrow's bound in money, which is None while it has too few scores, and its record."""
    bounds, risks = journal.bounds, []
    for column, level in enumerate(bound.levels):
        threshold, shortfall = (float(table[0, column]) for table in bound.in_scales)
        judged = [(one.var[0, column], after.last_loss[0]) for one, after in pairwise(bounds) if one.var[0, column] > 0]
        breaches = int(sum(loss > var for var, loss in judged))
        too_many = standing(breaches, len(judged), level) == NOT_KEPT
        money = {
            "var": threshold * scale_now,
            "es": shortfall * scale_now,
            "var_after_orders": threshold * scale_after,
            "es_after_orders": shortfall * scale_after,
        }
        record = {"sessions": len(judged), "breaches": breaches, "beyond_chance": too_many}
        risks.append({"level": level} | finite({name: round(value, 2) for name, value in money.items()}) | record)
    return risks


def _waiting_orders(trader: Trader, cells: Cells | None) -> pl.DataFrame:
    """Rehearse the next open, at the last closes."""
    trader.take(Opening(0, {symbol: trader.market.last_quote(symbol) for symbol in trader.needs_prices()}))
    sizes: dict[str, Decimal] = defaultdict(Decimal)  # a flip is two orders here, and one at a broker
    while orders := trader.next_orders():
        for order in orders:
            trader.fill(order, order.quantity, order.quote.price, order.fee)
            sizes[order.symbol] += order.quantity
    return orders_table(trader, cells, sizes)


def orders_table(trader: Trader, cells: Cells | None, sizes: Mapping[str, Decimal]) -> pl.DataFrame:
    """Signed `sizes` as orders, each with the forecast, bounds and weight of the last decision."""
    rows = [
        (symbol, "buy" if size > 0 else "sell", float(abs(size)), trader.market.last_quote(symbol).quoted)
        for symbol, size in sizes.items()
        if size
    ]
    table = pl.DataFrame(rows, ORDERS, orient="row").sort("side", "symbol", descending=[True, False])
    reasons = pl.DataFrame(schema=REASONS)
    if cells and cells.decisions and rows:
        decided = pl.col("timestamp") == date_of(cells.days[cells.decisions[-1].row])
        weights = cells.weights().filter(decided).select("symbol", "weight")
        reasons = (
            cells.intervals()
            .filter(decided)
            .join(weights, on="symbol", how="full", coalesce=True)
            .select(REASONS.names())
        )
    return table.join(reasons, on="symbol", how="left", maintain_order="left").with_columns(
        pl.col("weight").fill_null(0.0), date=pl.lit(None if trader.day is None else date_of(trader.day), pl.Date)
    )


def _recent_coverage(cells: Cells, target: float) -> dict[str, Any] | None:
    """The last year's coverage. The band's width is learnt from up to five years, which a year alone cannot give."""
    coverage = Coverage(cells, target, first_row=0)
    rows = coverage.counts[:, 0].nonzero()[0]
    if not len(rows):
        return None
    recent = rows[-RECENT_SESSIONS:]
    share = float(coverage.hits[recent].sum() / coverage.counts[recent].sum())
    error = coverage.pooled()[1] * (len(rows) / len(recent)) ** 0.5
    low, high = np.clip((target - error, target + error), 0, 1).tolist()
    return {"sessions": len(recent), "target": target, "observed": share, "chance_low": low, "chance_high": high}
