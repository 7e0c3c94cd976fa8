"""`paper status`: where an account stands, and the orders that wait for the next open."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.grid import Grid
from conformal_nt.atomic import replacing
from conformal_nt.data.parsing.symbols import as_spreadsheet_text
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.paper.account import Account
from conformal_nt.paper.commands import data_age, feed_messages
from conformal_nt.paper.store import opened
from conformal_nt.pipeline.desk import Desk
from conformal_nt.report.run import finite
from conformal_nt.trading.book import Book, Quote

RECENT_SESSIONS = 252
DAYS_READ = 5 * 365
POSITIONS = pl.Schema({"symbol": pl.String} | dict.fromkeys(("shares", "price", "value", "weight"), pl.Float64))
ORDERS = pl.Schema({"symbol": pl.String, "side": pl.String, "shares": pl.Int64, "price": pl.Float64})


@dataclass(frozen=True)
class Status:
    """Shares and prices are as quoted. Order sizes assume the last close; the account sizes them again at the open."""

    summary: dict[str, Any]
    positions: pl.DataFrame
    orders: pl.DataFrame

    def to_json(self) -> dict[str, Any]:
        whole: dict[str, Any] = finite(
            self.summary | {"positions": self.positions.to_dicts(), "orders": self.orders.to_dicts()}
        )
        return whole

    def write_orders(self, path: str | Path) -> None:
        """As CSV. It replaces an earlier export, and no other file."""
        path, header = Path(path), ",".join(self.orders.columns).encode()
        if path.exists() and not path.read_bytes().startswith(header):
            raise InputError(f"{path} exists and is not an export of orders; choose another name")
        with replacing(path) as scratch:
            self.orders.with_columns(as_spreadsheet_text(pl.col("symbol"))).write_csv(scratch)


def paper_status(account: str | Path) -> Status:
    with opened(Path(account), snapshot=True) as store:
        current = Account(store)
        desk, journal = current.load_desk(), store.journal(current.last_day - DAYS_READ)
    ((sizer, book),) = desk.books.items()
    cash, equity = book.ledger.mark(desk.market.marks, desk.market.slot)
    grid = Grid(desk.pipeline, journal) if journal.entries else None
    summary = {
        "sizer": sizer,
        "last_session": None if desk.day is None else str(date_of(desk.day)),
        "data_age_days": None if desk.day is None else data_age(current),
        "equity": round(equity, 2),
        "cash": round(cash, 2),
        "next_rebalance": desk.pipeline.schedule.next_rebalance(),
        "coverage": grid and _recent_coverage(grid, current.settings.coverage),
        "messages": feed_messages(current),
    }
    positions = []
    for symbol, held in sorted(book.ledger.positions.items()):
        quote = desk.last_quote(symbol)
        value = held * book.unit_value(symbol, quote.price, quote.quoted)
        positions.append((symbol, _as_quoted(book, held, quote), quote.quoted, value, value / equity))
    return Status(summary, pl.DataFrame(positions, POSITIONS, orient="row"), _waiting_orders(desk, grid))


def _as_quoted(book: Book, quantity: int, quote: Quote) -> float:
    return quantity if book.futures else round(quantity * quote.price / quote.quoted, 4)


def _waiting_orders(desk: Desk, grid: Grid | None) -> pl.DataFrame:
    """Rehearse the next open on this copy of the desk, at the last closes."""
    (book,) = desk.all_books
    quotes = {symbol: desk.last_quote(symbol) for symbol in book.waiting}
    rows = []
    for sizer, orders in desk.open(0, quotes):
        for order in orders:
            symbol, quote = order.symbol, quotes[order.symbol]
            desk.fill(sizer, order, order.quantity, quote.price, book.fee(symbol, abs(order.quantity), quote))
            if shares := int(_as_quoted(book, abs(order.quantity), quote)):
                rows.append((symbol, "buy" if order.quantity > 0 else "sell", shares, quote.quoted))
    table = pl.DataFrame(rows, ORDERS, orient="row").sort("side", "symbol", descending=[True, False])
    reasons = pl.DataFrame(
        schema={"symbol": pl.String} | dict.fromkeys(("prediction", "lower", "upper", "weight"), pl.Float64)
    )
    if grid and rows:
        decided = pl.col("timestamp") == date_of(grid.days[grid.rebalance][-1])
        weights = grid.weights().filter(decided).select("symbol", "weight")
        reasons = grid.intervals().filter(decided).join(weights, on="symbol", how="left").select(reasons.columns)
    return table.join(reasons, on="symbol", how="left", maintain_order="left").with_columns(
        pl.col("weight").fill_null(0.0)
    )


def _recent_coverage(grid: Grid, target: float) -> dict[str, Any] | None:
    """The last year's coverage. The band's width is learnt from up to five years, which a year alone cannot give."""
    coverage = Coverage(grid, target)
    rows = coverage.judged.any(1).nonzero()[0]
    if not len(rows):
        return None
    recent = rows[-RECENT_SESSIONS:]
    share = float(coverage.hit[recent].sum() / coverage.judged[recent].sum())
    error = coverage.pooled()[1] * (len(rows) / len(recent)) ** 0.5
    low, high = np.clip((target - error, target + error), 0, 1).tolist()
    return {"sessions": len(recent), "target": target, "observed": share, "chance_low": low, "chance_high": high}
