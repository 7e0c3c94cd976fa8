"""A session as the engine's events: opening ticks, bars, closing ticks, and a marker after each step."""

import math
from itertools import repeat
from typing import Any

from nautilus_trader.model import AggressorSide, Bar, Price, Quantity, TradeId, TradeTick

from conformal_nt.data.panel import Session
from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.pipeline.desk import Desk
from conformal_nt.simulator.accounts import PRECISION, VenueAccount
from conformal_nt.strategies import ConformalStrategy, ConformalStrategyConfig
from conformal_nt.strategies.markers import SessionClose, SessionOpen
from conformal_nt.trading.book import Quote

OPEN, CLOSE = 14 * 3600 * 10**9, 21 * 3600 * 10**9
BOTTOMLESS = Quantity(3e13 if PRECISION > 9 else 1e10, 0)
TRADE_ID = TradeId("1")


class SessionFeed:
    """A strategy for `desk`, a venue for each of its books, and their events.

    Bars go out once, whatever the number of books. A venue gets a tick only where its book may need a price.
    """

    def __init__(self, desk: Desk, symbols: list[str], first_day: int = 0) -> None:
        self.desk = desk
        self.days_ahead = max(-first_day, 0)  # the engine's clock starts in 1970, so earlier bars are sent late
        self.accounts = [VenueAccount(f"SIM{number}", book, symbols) for number, book in enumerate(desk.all_books)]
        config = ConformalStrategyConfig(
            instrument_ids=list(self.accounts[0].ids.values()),
            capital=desk.pipeline.settings.cash,
            deadline_secs=None,
            day_offset_hours=-24 * self.days_ahead,
            log_events=False,
            log_commands=False,
        )
        self.strategy = ConformalStrategy(config)
        self.strategy.desk = desk
        self.strategy.routes = {name: account.ids for name, account in zip(desk.books, self.accounts, strict=True)}
        self.bar_types = dict(zip(symbols, self.strategy.symbol_of, strict=True))
        self.strategy.symbol_of = dict(zip(self.strategy.symbol_of, symbols, strict=True))
        self.futures = desk.market.futures

    def opening(self, session: Session) -> list[Any]:
        """Empty unless an order is waiting."""
        if not (involved := self._involved(session)):
            return []
        moment = (session.day + self.days_ahead) * NANOS_PER_DAY + OPEN
        quotes = self._quotes(session, involved, at_open=True)
        if not quotes:
            return []
        ticks = [tick for one in self.accounts for tick in self.ticks(one, one.book.waiting, quotes, moment)]
        return [*ticks, SessionOpen(moment, quotes).as_data()]

    def closing(self, session: Session) -> list[Any]:
        moment = (session.day + self.days_ahead) * NANOS_PER_DAY + CLOSE
        events: list[Any] = self._bars(session, moment)
        quotes = self._quotes(session, involved, at_open=False) if (involved := self._involved(session)) else {}
        rolled = tuple(session.symbols[row] for row in session.rolled.nonzero()[0]) if self.futures else ()
        forced = {symbol: Quote(session.close[session.symbols.index(symbol)], 0.0) for symbol in rolled}
        if leaving := self.desk.market.on_last_chance():
            forced |= {symbol: self.desk.last_quote(symbol) for symbol in leaving if symbol not in session.symbols}
        if quotes or forced:
            for account in self.accounts:
                book = account.book
                events += self.ticks(account, book.waiting, quotes, moment)
                events += self.ticks(account, book.waiting | book.ledger.positions.keys(), forced, moment)
        events.append(SessionClose(moment, quotes, session.quoted, rolled).as_data())
        return events

    @staticmethod
    def ticks(account: VenueAccount, symbols: set[str], quotes: dict[str, Quote], moment: int) -> list[TradeTick]:
        side = AggressorSide.NO_AGGRESSOR
        return [
            TradeTick(account.ids[symbol], Price(quote.price, PRECISION), BOTTOMLESS, side, TRADE_ID, moment, moment)
            for symbol, quote in quotes.items()
            if symbol in symbols
        ]

    def _involved(self, session: Session) -> set[str]:
        return set() if self.desk.market.is_stray(len(session.symbols)) else self.desk.needs_prices()

    def _quotes(self, session: Session, symbols: set[str], at_open: bool) -> dict[str, Quote]:
        """A symbol trades at its open, or at its close if it has no open, and not at all on a volume of zero."""
        quotes = {}
        for row, symbol in enumerate(session.symbols):
            if symbol in symbols and math.isnan(opened := float(session.open[row])) != at_open:
                close, quoted, volume = (
                    float(session.close[row]),
                    float(session.quoted[row]),
                    float(session.volume[row]),
                )
                if at_open:
                    quoted = opened + (quoted - close) if self.futures else opened * (quoted / close)
                if volume != 0:
                    price = Price(opened if at_open else close, PRECISION).as_double()
                    quotes[symbol] = Quote(price, quoted, math.inf if math.isnan(volume) else volume)
        return quotes

    def _bars(self, session: Session, moment: int) -> list[Bar]:
        # The strategy reads only closes and no venue fills against these bars, so one price serves for all four.
        closes = list(map(Price, session.close.tolist(), repeat(PRECISION)))
        types = map(self.bar_types.__getitem__, session.symbols)
        return list(map(Bar, types, closes, closes, closes, closes, repeat(BOTTOMLESS), repeat(moment), repeat(moment)))
