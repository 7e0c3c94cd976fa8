"""The terms of the instruments in a user's own engine."""

from collections.abc import Mapping
from typing import Any

from conformal_nt.assembly import with_terms
from conformal_nt.errors import InputError
from conformal_nt.trading.instruments import Instrument, Instruments


def terms_of(listed: Mapping[str, Any], given: Mapping[str, Mapping[str, Any]]) -> Instruments:
    """`listed` are the engine's instruments by symbol, and `given` the rows of `--instruments`."""
    terms = {symbol: with_terms(_terms(instrument), given.get(symbol, {})) for symbol, instrument in listed.items()}
    if len({instrument.settles_daily for instrument in terms.values()}) > 1:
        raise InputError("instrument_ids mixes futures with other instruments: give each kind its own strategy")
    return Instruments(Instrument(), terms)


def _terms(instrument: Any) -> Instrument:
    return Instrument(
        multiplier=instrument.multiplier.as_double(),
        size_step=instrument.size_increment.as_decimal(),
        settles_daily=instrument.type_name == "FuturesContract",
    )
