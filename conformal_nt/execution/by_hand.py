"""The orders that take a broker's exported holdings to the account's newest weights."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple

from conformal_nt.data.holdings import Holdings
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
        spellings[_parts(symbol)].append(symbol)
    held: dict[str, Decimal] = defaultdict(Decimal)
    unknown = []
    for given, quantity in holdings.positions.items():
        found = [given] if given in symbols else spellings.get(_parts(given), [])
        if len(found) > 1:
            raise InputError(f"{holdings.name}: {given!r} could be {' or '.join(found)}; spell it as the bars do")
        if found:
            held[found[0]] += quantity
        else:
            unknown.append(given)
    # To pass over a position that is only named otherwise would buy it a second time.
    for given in unknown:
        for symbol in symbols:
            if symbol not in held and _may_be_the_same(_parts(given), _parts(symbol)):
                raise InputError(
                    f"{holdings.name}: {given!r} could be the account's {symbol!r}. If it is, spell it so; if it is "
                    "not, delete its row."
                )
    return {symbol: quantity for symbol, quantity in held.items() if quantity}, unknown


def _parts(symbol: str) -> tuple[str, ...]:
    """BRK.B, BRK-B and brk b are one symbol."""
    return tuple(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", symbol).upper()))


def _may_be_the_same(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """As with an exchange or a currency on one of them, or the zeros that a spreadsheet drops. An option is not."""
    short, long = sorted((one, other), key=len)
    if "".join(short).lstrip("0") == "".join(long).lstrip("0"):
        return True
    is_worded = bool(short) and len(long) - len(short) <= 2
    return is_worded and (
        (long[: len(short)] == short and all(map(str.isalpha, long[len(short) :])))
        or (long[1:] == short and long[0].isalpha() and len(long[0]) > 2 and len("".join(short)) > 1)
    )
