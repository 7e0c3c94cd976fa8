"""The orders that take a broker's exported holdings to the account's newest weights."""

from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from conformal_nt.data.holdings import Holdings
from conformal_nt.data.parsing.symbols import parts_of, require_exact_symbols
from conformal_nt.errors import InputError
from conformal_nt.execution.decision import Decision
from conformal_nt.pipeline.trader import Trader
from conformal_nt.trading.rehearsal import rehearsed_positions
from conformal_nt.trading.sizes import FLAT


class ByHand(NamedTuple):
    sizes: dict[str, Decimal]
    """Signed."""
    summary: dict[str, Any]
    messages: list[str]


def orders_by_hand(holdings: Holdings, decision: Decision, trader: Trader) -> ByHand:
    """At the account's last closes, in its size steps, with room left for its costs."""
    if decision.day is None:
        raise InputError("the account has made no decision yet, so it has no weights for the holdings to reach")
    held, unknown = _known(holdings, decision.closes)
    quotes = {symbol: trader.market.last_quote(symbol) for symbol in sorted(held.keys() | decision.weights.keys())}
    notionals = {symbol: decision.instruments[symbol].notional(quote) for symbol, quote in quotes.items()}
    paid_for = [symbol for symbol in held if not decision.instruments[symbol].settles_daily]
    equity = holdings.cash + sum(float(held[symbol]) * notionals[symbol] for symbol in paid_for)
    if equity <= 0:
        raise InputError(
            f"{holdings.name}: the cash and the positions in the account's symbols come to {equity:,.2f}, which leaves "
            "nothing to invest. The cash must include the proceeds of short sales."
        )
    reached = rehearsed_positions(decision.weights, held, equity, quotes, decision.instruments, decision.rules)
    sizes = {symbol: reached.get(symbol, FLAT) - held.get(symbol, FLAT) for symbol in quotes}

    messages = [f"The orders are for {holdings.name}, whose cash and known positions come to {equity:,.2f}."]
    messages += holdings.notes
    if left_alone := sorted([*unknown, *holdings.other_rows]):
        messages.append(f"Not known to the account, so left alone and not counted: {', '.join(left_alone)}.")
    positions = [
        {"symbol": symbol, "shares": float(quantity), "weight": float(quantity) * notionals[symbol] / equity}
        for symbol, quantity in sorted(held.items())
    ]
    summary = {"equity": round(equity, 2), "cash": holdings.cash, "positions": positions, "unknown": left_alone}
    return ByHand(sizes, summary, messages)


def _known(holdings: Holdings, symbols: Collection[str]) -> tuple[dict[str, Decimal], list[str]]:
    """The positions under the account's own spellings, and the symbols that it does not know."""
    spellings: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for symbol in symbols:
        spellings[parts_of(symbol)].append(symbol)
    held: dict[str, Decimal] = defaultdict(Decimal)
    unknown = []
    for given, quantity in holdings.positions.items():
        found = [given] if given in symbols else spellings.get(parts_of(given), [])
        if len(found) > 1:
            raise InputError(f"{holdings.name}: {given!r} could be {' or '.join(found)}; spell it as the bars do")
        if found:
            held[found[0]] += quantity
        else:
            unknown.append(given)
    # To pass over a position that is only named otherwise would buy it a second time.
    require_exact_symbols(holdings.name, [*held, *unknown], symbols, "the account")
    return {symbol: quantity for symbol, quantity in held.items() if quantity}, unknown
