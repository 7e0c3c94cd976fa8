"""The terms of the instruments in a user's own engine."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from conformal_nt.assembly import usual_instrument, with_terms
from conformal_nt.data.inputs import Inputs
from conformal_nt.errors import InputError
from conformal_nt.trading.instruments import Instruments


def terms_of(listed: Mapping[str, Any], inputs: Inputs) -> Instruments:
    """`listed` are the engine's instruments by symbol."""
    kinds = {instrument.type_name == "FuturesContract" for instrument in listed.values()}
    if len(kinds) > 1:
        raise InputError("instrument_ids mixes futures with other instruments: give each kind its own strategy")
    usual, terms = usual_instrument(inputs.settings, futures=kinds.pop()), {}
    for symbol, instrument in listed.items():
        own = replace(
            usual, multiplier=instrument.multiplier.as_double(), size_step=instrument.size_increment.as_decimal()
        )
        terms[symbol] = with_terms(own, inputs.terms.get(symbol, {}))
    return Instruments(usual, terms)
