"""The rules from a weight to orders, which every way of trading shares."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformal_nt.market.quotes import Quote
from conformal_nt.trading.costs import Costs
from conformal_nt.trading.instruments import WHOLE, Instrument, Instruments
from conformal_nt.trading.plan import TradingRules
from conformal_nt.trading.rehearsal import rehearsed_positions
from conformal_nt.trading.sizes import FLAT, venue_orders, wanted_quantity

QUOTES = {"A": Quote(10.0, 10.0), "B": Quote(10.0, 10.0)}


def reached(weights, held, costs=0.0, band=0.0):
    held = {symbol: Decimal(str(units)) for symbol, units in held.items()}
    instruments = Instruments(Instrument(size_step=WHOLE), {})
    return rehearsed_positions(weights, held, 100_000.0, QUOTES, instruments, TradingRules(Costs(costs), band=band))


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("target", "expected"), [(2000, 120), (9000, 900), (-2000, -200), (0, 0)])
def test_the_band_keeps_a_position_only_on_its_targets_side(side, target, expected):
    assert wanted_quantity(side * target, Decimal(side * 120), 10.0, WHOLE, band=6000) == side * expected
    assert reached({"A": side * target / 1e5}, {"A": side * 120}, band=0.06).get("A", 0) == side * expected


def test_purchases_leave_room_for_their_fees_and_for_those_of_the_sales():
    assert reached({"A": 1.0}, {}) == {"A": 10_000}
    assert reached({"A": 1.0}, {}, costs=0.01) == {"A": 9900}
    assert reached({"A": 1.0}, {"B": 10_000}, costs=0.01) == {"A": 9801}


def test_an_odd_lot_is_added_to_in_whole_steps_and_closed_exactly():
    assert reached({"A": 0.5}, {"A": 10.5, "B": 0.25}) == {"A": Decimal("4999.5")}


@given(st.integers(-5000, 5000), st.sampled_from([1, 10]), st.integers(10, 900), st.booleans())
def test_an_order_goes_in_as_few_parts_as_the_largest_order_allows(units, step, most, is_in_money):
    terms = Instrument(max_notional=most * 10 / 0.9) if is_in_money else Instrument(max_quantity=most)
    parts = venue_orders(terms, Decimal(units), FLAT, 10.0, Decimal(step))
    assert sum(parts) == int(units / step) * step
    assert all(0 < abs(part) <= most and part % step == 0 for part in parts)
    assert (len(parts) - 1) * (most // step * step) < max(abs(units), 1)


def test_only_an_order_that_closes_a_position_may_be_under_the_smallest():
    terms = Instrument(min_notional=100)
    assert venue_orders(terms, Decimal(-5), Decimal(6), 10.0, WHOLE) == []
    assert venue_orders(terms, Decimal(-5), Decimal(5), 10.0, WHOLE) == [-5]
