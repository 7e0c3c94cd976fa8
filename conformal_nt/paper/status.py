"""`paper status`: where an account stands, and the orders that wait for the next open."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.coverage import Coverage
from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.atomic import replacing
from conformal_nt.data.parsing.symbols import as_spreadsheet_text
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.paper.account import Account
from conformal_nt.paper.store import opened
from conformal_nt.pipeline.trader import Opening, Trader
from conformal_nt.report.run import finite

RECENT_SESSIONS = 252
DAYS_READ = 5 * 365
POSITIONS = pl.Schema({"symbol": pl.String} | dict.fromkeys(("shares", "price", "value", "weight"), pl.Float64))
ORDERS = pl.Schema({"symbol": pl.String, "side": pl.String, "shares": pl.Float64, "price": pl.Float64})
EXPORT_START = b"symbol,side,shares,price,prediction,lower,upper,weight"


@dataclass(frozen=True)
class Status:
    """An order's `date` is the session at whose close it was sized. The account sizes it again at the next open."""

    summary: dict[str, Any]
    positions: pl.DataFrame
    orders: pl.DataFrame

    def to_json(self) -> dict[str, Any]:
        whole: dict[str, Any] = finite(
            self.summary
            | {"positions": self.positions.to_dicts(), "orders": self.orders.cast({"date": pl.String}).to_dicts()}
        )
        return whole

    def write_orders(self, path: str | Path) -> None:
        """As CSV. It replaces an earlier export, and no other file."""
        path = Path(path)
        if path.exists() and not path.read_bytes().startswith(EXPORT_START):
            raise InputError(f"{path} exists and is not an export of orders; choose another name")
        with replacing(path) as scratch:
            text = self.orders.with_columns(as_spreadsheet_text(pl.col("symbol")))
            text.write_csv(scratch, float_scientific=False)


def paper_status(account: str | Path) -> Status:
    with opened(Path(account), snapshot=True) as store:
        current = Account(store)
        trader, journal = current.trader(), store.journal(current.last_day - DAYS_READ)
    ((sizer, book),) = trader.books.items()
    cash, equity = book.ledger.free_cash, book.ledger.equity
    matrix = SessionMatrix(trader.pipeline, journal) if journal.entries else None
    summary = {
        "sizer": sizer,
        "last_session": None if trader.day is None else str(date_of(trader.day)),
        "data_age_days": current.data_age,
        "equity": round(equity, 2),
        "cash": round(cash, 2),
        "next_rebalance": trader.pipeline.schedule.next_rebalance(),
        "coverage": matrix and _recent_coverage(matrix, current.settings.coverage),
        "messages": current.messages(),
    }
    positions = []
    for symbol, held in sorted(book.ledger.positions.items()):
        quote = trader.market.last_quote(symbol)
        value = float(held) * book.instruments[symbol].notional(quote)
        positions.append((symbol, float(held), quote.quoted, value, value / equity))
    return Status(summary, pl.DataFrame(positions, POSITIONS, orient="row"), _waiting_orders(trader, matrix))


def _waiting_orders(trader: Trader, matrix: SessionMatrix | None) -> pl.DataFrame:
    """Rehearse the next open on this copy of the trader, at the last closes."""
    trader.take(Opening(0, {symbol: trader.market.last_quote(symbol) for symbol in trader.needs_prices()}))
    rows = []
    while orders := trader.next_orders():
        for order in orders:
            trader.fill(order, order.quantity, order.quote.price, order.fee)
            side = "buy" if order.quantity > 0 else "sell"
            rows.append((order.symbol, side, float(abs(order.quantity)), order.quote.quoted))
    table = pl.DataFrame(rows, ORDERS, orient="row").sort("side", "symbol", descending=[True, False])
    reasons = pl.DataFrame(
        schema={"symbol": pl.String} | dict.fromkeys(("prediction", "lower", "upper", "weight"), pl.Float64)
    )
    if matrix and rows:
        decided = pl.col("timestamp") == date_of(matrix.days[matrix.rebalance][-1])
        weights = matrix.weights().filter(decided).select("symbol", "weight")
        reasons = matrix.intervals().filter(decided).join(weights, on="symbol", how="left").select(reasons.columns)
    return table.join(reasons, on="symbol", how="left", maintain_order="left").with_columns(
        pl.col("weight").fill_null(0.0), date=pl.lit(None if trader.day is None else date_of(trader.day), pl.Date)
    )


def _recent_coverage(matrix: SessionMatrix, target: float) -> dict[str, Any] | None:
    """The last year's coverage. The band's width is learnt from up to five years, which a year alone cannot give."""
    coverage = Coverage(matrix, target)
    rows = coverage.judged.any(1).nonzero()[0]
    if not len(rows):
        return None
    recent = rows[-RECENT_SESSIONS:]
    share = float(coverage.hit[recent].sum() / coverage.judged[recent].sum())
    error = coverage.pooled()[1] * (len(rows) / len(recent)) ** 0.5
    low, high = np.clip((target - error, target + error), 0, 1).tolist()
    return {"sessions": len(recent), "target": target, "observed": share, "chance_low": low, "chance_high": high}
