"""Which of the broker's instruments are the account's symbols, and on what terms they trade."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from conformal_nt.errors import InputError
from conformal_nt.execution.decision import Decision
from conformal_nt.execution.record import Listed
from conformal_nt.execution.venue_terms import require_linear, with_venue_limits
from conformal_nt.trading.instruments import Instrument


@dataclass(frozen=True)
class Listing:
    id: str
    symbol: str
    currency: str
    terms: Instrument
    step: Decimal
    is_current: bool = True
    """False for one that the symbol used to trade as, such as the last futures contract."""

    @property
    def listed(self) -> Listed:
        return Listed(self.id, self.symbol, self.terms.multiplier, self.currency)


def listings_of(
    decision: Decision,
    instruments: Mapping[str, Any],
    named: Mapping[str, str],
    held: Collection[str],
    recorded: Mapping[str, Listed],
) -> dict[str, Listing]:
    """By id, those that have a weight or are `held`. A symbol that is not `named` is looked for by its own name."""
    by_name: dict[str, set[str]] = defaultdict(set)
    for name, instrument in instruments.items():
        for spelling in (name, instrument.id.symbol.value, instrument.raw_symbol.value):
            by_name[spelling].add(name)
    listings: dict[str, Listing] = {}
    for symbol in decision.closes:
        found = sorted({named[symbol]} & instruments.keys() if symbol in named else by_name[symbol])
        if not found or not (symbol in decision.weights or any(name in held for name in found)):
            continue
        if len(found) > 1:
            raise InputError(
                f"{symbol} could be {' or '.join(found)} at the broker: let the connect function return a dict of "
                "symbols and instrument ids"
            )
        if found[0] in listings:
            raise InputError(f"both {listings[found[0]].symbol} and {symbol} would trade as {found[0]}")
        listings[found[0]] = _listing(instruments[found[0]], symbol, decision, is_current=True)
    for name in (recorded.keys() & instruments.keys() & set(held)) - listings.keys():
        listings[name] = _listing(instruments[name], recorded[name].symbol, decision, is_current=False)
    if len(currencies := {listing.currency for listing in listings.values()}) > 1:
        raise InputError(f"the capital has one currency, but the instruments are in {' and '.join(sorted(currencies))}")
    return dict(sorted(listings.items()))


def _listing(instrument: Any, symbol: str, decision: Decision, *, is_current: bool) -> Listing:
    require_linear(instrument)
    own = decision.instruments[symbol]
    terms, step = with_venue_limits(own, instrument), instrument.size_increment.as_decimal()
    if own.size_step and own.multiplier == terms.multiplier and not own.size_step % step:
        step = own.size_step  # a board lot, which brokers' instruments do not enforce
    currency = instrument.quote_currency.code
    return Listing(str(instrument.id), symbol, currency, replace(terms, size_step=step), step, is_current)
