"""The paper account's newest weights, which a broker's book follows."""

from conformal_nt.days import date_of
from conformal_nt.execution.decision import Decision
from conformal_nt.paper.account import Account
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.trader import Trader
from conformal_nt.sizing.portfolios import TRADED
from conformal_nt.trading.book import Standing

DAYS_READ = 5 * 365


def newest_decision(account: Account, trader: Trader, journal: Journal) -> Decision:
    ((_, book),), listings = trader.books.items(), trader.market.listings
    entry = next((entry for entry in reversed(journal.entries) if TRADED in entry.targets), None)
    weights: dict[str, float] = {}
    if entry and book.standing == Standing.SOUND:
        slots, _, (own,) = entry.targets[TRADED]
        # A margin call closed the book, and it stays closed until the next rebalance.
        if not any(alarm.day > entry.day for alarm in journal.alarms):
            live = listings.is_live
            weights = {listings.symbols[slot]: float(w) for slot, w in zip(slots, own, strict=True) if w and live[slot]}
    return Decision(
        day=entry.day if entry else None,
        session=account.last_day,
        weights=weights,
        closes={symbol: abs(trader.market.last_quote(symbol).quoted) for symbol in listings.slot},
        equity=max(book.ledger.equity, 0.0),
        rules=book.plan.rules,
        instruments=book.instruments,
        stale=_why_stale(account, trader, entry.day) if entry else "the account has made no decision yet",
    )


def _why_stale(account: Account, trader: Trader, day: int) -> str | None:
    if account.is_stale:
        return (
            f"the decision of {date_of(day)} is stale: the account's last session, {account.last_session}, is "
            f"{account.data_age} days old. Update the bars and run `paper run`"
        )
    if trader.pipeline.schedule.is_overdue:
        return (
            f"the decision of {date_of(day)} is stale: a later rebalance is due, and the account has lacked the "
            "predictions or the bars to make it"
        )
    return None
