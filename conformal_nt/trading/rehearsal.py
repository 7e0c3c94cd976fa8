"""The orders that take any holdings to target weights, if every one were to fill at the given prices."""

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from conformal_nt.trading.instruments import Instruments
from conformal_nt.trading.ledger import Ledger
from conformal_nt.trading.plan import Plan, Quotes, TradingRules
from conformal_nt.trading.sizes import FLAT, venue_orders


def rehearsed_positions(
    weights: dict[str, float],
    held: Mapping[str, Decimal],
    equity: float,
    quotes: Quotes,
    instruments: Instruments,
    rules: TradingRules,
) -> dict[str, Decimal]:
    """Where a simulated book with these positions and this equity would end, with orders that a real venue takes."""
    worth = sum(float(units) * instruments[symbol].multiplier * quotes[symbol].price for symbol, units in held.items())
    ledger = Ledger(equity - worth, instruments)
    for symbol, units in held.items():
        ledger.move(symbol, units)
    plan = Plan("", ledger, replace(rules, most_lost_to_contracts=math.inf))
    plan.replace(weights, {})
    for orders_of in (plan.reductions, plan.increases):
        for order in orders_of(quotes, quotes.__getitem__):
            symbol, instrument = order.symbol, instruments[order.symbol]
            notional = instrument.notional(order.quote)
            parts = venue_orders(instrument, order.quantity, ledger.held(symbol), notional, plan.steps[symbol])
            if quantity := sum(parts, FLAT):
                plan.note_fill(order, quantity, order.quote.price, order.fee)
                ledger.fill(symbol, quantity, order.quote.price, order.fee)
    return ledger.positions
