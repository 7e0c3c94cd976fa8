"""A session as the engine's events: ticks wherever an order may need a price, and a cue after each step."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nautilus_trader.model import AggressorSide, CustomData, DataType, TradeId, TradeTick

from conformal_nt.data.panel import Panel
from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.engine.venues import VenueAccount
from conformal_nt.market.bars import Bars
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.market.quotes import Quote
from conformal_nt.market.session import Events
from conformal_nt.pipeline.trader import Closing, Opening, Trader

OPEN, CLOSE = 14 * 3600 * 10**9, 21 * 3600 * 10**9
TRADE_ID = TradeId("1")
CUE = DataType("ConformalCue")


@dataclass(slots=True)
class Cue:
    """An opening or a closing on its way through the engine, behind the ticks at which its orders fill."""

    event: Opening | Closing
    ts_event: int

    @property
    def ts_init(self) -> int:
        return self.ts_event


class SessionFeed:
    """Plays the exchange for `trader`, with a venue for each of its books. Each session goes out once for them all."""

    def __init__(self, trader: Trader, panel: Panel) -> None:
        self.trader, self.market = trader, trader.market
        self.days_ahead = max(-panel.days[0], 0)  # the engine's clock starts in 1970, so earlier bars are sent late
        ranges = panel.price_ranges()
        for symbol in self.market.listings.live_symbols():  # a paper account may hold one that has no new bar
            last = abs(self.market.last_quote(symbol).quoted)
            lowest, highest = ranges.get(symbol, (last, last))
            ranges[symbol] = min(lowest, last), max(highest, last)
        self.accounts = {
            sizer: VenueAccount(f"SIM{number}", book.ledger, ranges)
            for number, (sizer, book) in enumerate(trader.books.items())
        }

    def events(self, bars: Bars) -> Iterator[list[Any]]:
        """The open, if an order is waiting, and then the close. Play each before asking for the next."""
        trader, listings = self.trader, self.market.listings
        midnight = (bars.day + self.days_ahead) * NANOS_PER_DAY
        may_trade = trader.trading and (
            trader.needs_prices()
            or (bars.rolled is not None and bars.rolled.any())
            or len(listings.missing_for(DELISTED_AFTER))
        )
        if not may_trade or not listings.is_session(bars.day, len(bars.symbols)):
            yield [CustomData(CUE, Cue(Closing(bars, {}), midnight + CLOSE))]
            return

        today = self.market.read(bars).events
        if quotes := self._quotes(bars, today, at_open=True):
            yield [
                *self._ticks(quotes, {}, midnight + OPEN),
                CustomData(CUE, Cue(Opening(bars.day, quotes, today.actions), midnight + OPEN)),
            ]
        quotes, forced = self._quotes(bars, today, at_open=False), today.delisted
        if bars.rolled is not None:
            forced = forced | {
                bars.symbols[row]: _quote(bars, row, at_open=False) for row in bars.rolled.nonzero()[0].tolist()
            }
        yield [
            *self._ticks(quotes, forced, midnight + CLOSE),
            CustomData(CUE, Cue(Closing(bars, quotes), midnight + CLOSE)),
        ]

    def _quotes(self, bars: Bars, today: Events, at_open: bool) -> dict[str, Quote]:
        """A symbol trades at its open, or at its close if it has no open."""
        needed, quotes = self.trader.needs_prices() - today.halted, {}
        for row, symbol in enumerate(bars.symbols if needed else ()):
            if symbol in needed:
                has_open = bars.open is not None and not math.isnan(bars.open[row]) and symbol not in today.bad_opens
                if has_open == at_open:
                    quotes[symbol] = _quote(bars, row, at_open, today.locked.get(symbol, 0))
        return quotes

    def _ticks(self, quotes: Mapping[str, Quote], forced: Mapping[str, Quote], moment: int) -> list[TradeTick]:
        """`quotes` for the orders that wait, and `forced` for the positions that must be closed or rolled."""
        ticks = []
        for sizer, account in self.accounts.items():
            book = self.trader.books[sizer]
            ticks += _ticks_at(account, book.plan.waiting, quotes, moment)
            ticks += _ticks_at(account, book.ledger.positions, forced, moment)
        return ticks


def _quote(bars: Bars, row: int, at_open: bool, locked: int = 0) -> Quote:
    assert bars.close is not None
    close = float(bars.close[row])
    quoted = float(bars.open[row]) if at_open and bars.open is not None else close
    if bars.backadj_close is None:
        return Quote(quoted, quoted, locked=locked)
    return Quote(float(bars.backadj_close[row]) + (quoted - close), quoted, locked=locked)


def _ticks_at(
    account: VenueAccount, symbols: Iterable[str], quotes: Mapping[str, Quote], moment: int
) -> list[TradeTick]:
    ticks = []
    for symbol in sorted(quotes.keys() & symbols):
        listing = account.listings[symbol]
        price, size = listing.price(quotes[symbol].price), listing.endless
        ticks.append(TradeTick(listing.id, price, size, AggressorSide.NO_AGGRESSOR, TRADE_ID, moment, moment))
    return ticks
