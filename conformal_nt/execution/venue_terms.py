"""The terms of the instruments in a user's own engine."""

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from nautilus_trader.model import InstrumentClass

from conformal_nt.assembly import usual_instrument, with_terms
from conformal_nt.data.inputs import Inputs
from conformal_nt.errors import InputError, option
from conformal_nt.trading.instruments import Instrument, Instruments
from conformal_nt.trading.sizes import FLAT

DERIVATIVES = (InstrumentClass.SWAP, InstrumentClass.FUTURE)
TRADABLE = (InstrumentClass.SPOT, InstrumentClass.CFD, *DERIVATIVES)


def terms_of(listed: Mapping[str, Any], inputs: Inputs, *, can_short: bool = True) -> Instruments:
    """`listed` are the engine's instruments by symbol. Any that one ledger in one currency cannot hold is refused."""
    for instrument in listed.values():
        require_linear(instrument)
    currencies = {instrument.quote_currency.code: instrument.id for instrument in listed.values()}
    if len(currencies) > 1:
        examples = ", ".join(f"{name} in {code}" for code, name in currencies.items())
        raise InputError(f"instrument_ids mixes currencies ({examples}): give each currency its own strategy")
    kinds = {instrument.type_name == "FuturesContract" for instrument in listed.values()}
    if len(kinds) > 1:
        raise InputError("instrument_ids mixes futures with other instruments: give each kind its own strategy")
    usual = usual_instrument(inputs.settings, futures=kinds.pop())
    return Instruments(usual, {symbol: _terms(one, usual, inputs, can_short) for symbol, one in listed.items()})


def require_linear(instrument: Any) -> None:
    if instrument.instrument_class not in TRADABLE:
        raise InputError(f"{instrument.id} is a {instrument.type_name}, which cannot be sized from a weight")
    if instrument.is_inverse:
        raise InputError(f"{instrument.id} is an inverse contract, whose gains are in the coin: use a linear one")
    settlement = getattr(instrument, "settlement_currency", instrument.quote_currency)
    if settlement != instrument.quote_currency:
        raise InputError(
            f"{instrument.id} mixes currencies: it is quoted in {instrument.quote_currency} and settles in {settlement}"
        )


def _terms(instrument: Any, usual: Instrument, inputs: Inputs, can_short: bool) -> Instrument:
    symbol, settings = instrument.id.symbol.value, inputs.settings
    multiplier, increment = instrument.multiplier.as_double(), instrument.size_increment.as_decimal()
    if (stated := (inputs.multipliers or {}).get(symbol, multiplier)) != multiplier:
        raise InputError(
            f"{option('contracts')} gives {symbol} a multiplier of {stated:g}, and the engine {multiplier:g}"
        )
    is_borrowed = instrument.instrument_class not in DERIVATIVES or settings.borrow_bps is not None
    own = replace(
        usual,
        size_step=usual.size_step if settings.size_step else _lot(instrument),
        borrow_rate=usual.borrow_rate if is_borrowed else 0.0,
    )
    own = with_terms(own, inputs.terms.get(symbol, {}))
    if own.size_step and own.size_step % increment:
        raise InputError(f"size_step: {instrument.id} trades in steps of {increment}; the value is {own.size_step:f}")
    return replace(with_venue_limits(own, instrument), shortable=own.shortable and can_short)


def with_venue_limits(own: Instrument, instrument: Any) -> Instrument:
    """`own`, with the multiplier of the engine's `instrument`, and its finest, smallest and largest order."""

    def amount(limit: Any, otherwise: float) -> float:
        return float(limit.as_double()) if limit else otherwise

    return replace(
        own,
        multiplier=instrument.multiplier.as_double(),
        increment=instrument.size_increment.as_decimal(),
        min_quantity=instrument.min_quantity.as_decimal() if instrument.min_quantity else FLAT,
        min_notional=max(own.min_notional, amount(instrument.min_notional, 0.0)),
        max_quantity=amount(instrument.max_quantity, math.inf),
        max_notional=amount(instrument.max_notional, math.inf),
    )


def _lot(instrument: Any) -> Decimal:
    increment: Decimal = instrument.size_increment.as_decimal()
    lot: Decimal = instrument.lot_size.as_decimal() if instrument.lot_size else increment
    # A lot of 1 is the engine's default, which it also gives to contracts that trade in thousandths.
    return increment if lot == 1 or lot % increment else lot
