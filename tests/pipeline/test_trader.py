"""The trader with no engine, filling its own orders."""

import polars as pl
import pytest

from conformal_nt.assembly import make_trader
from conformal_nt.data.intake import load_inputs
from conformal_nt.market.quotes import Quote
from conformal_nt.pipeline.trader import Closing
from conformal_nt.settings.run import Settings
from conformal_nt.state import pack, unpack
from tests.support.markets import QUICK, every_option, with_actions


def fills_of(inputs, restart):
    def restarted(trader):
        if not (restart and trader.trading):
            return trader
        twin = make_trader(inputs)
        twin.set_state(unpack(pack(trader.get_state())))
        return twin

    trader, fills = make_trader(inputs), []
    for bars in inputs.panel:
        quotes = {symbol: Quote(close, close) for symbol, close in zip(bars.symbols, bars.close.tolist(), strict=True)}
        trader.take(Closing(bars, quotes))
        while orders := trader.next_orders():
            for order in orders:
                trader.fill(order, order.quantity, order.quote.price, order.fee)
            fills += orders
            trader = restarted(trader)
        trader = restarted(trader)
    return fills


@pytest.mark.parametrize("options", [{"max_leverage": 2, "loss_budget": 0.3}, {"max_volume_share": 0.001}])
def test_a_trader_that_is_saved_between_any_two_batches_of_orders_sends_the_same_ones(market, options):
    bars, _ = with_actions(market.filter(pl.col("timestamp").rank("dense") <= 260), 1, stated=True)
    inputs = load_inputs(bars, Settings.from_options(QUICK | options | {"sizers": "risk-budget"}))
    unbroken = fills_of(inputs, restart=False)
    assert len(unbroken) > 50
    assert fills_of(inputs, restart=True) == unbroken


def test_a_long_short_trader_with_every_option_on_survives_the_same(market, tmp_path):
    bars, _ = with_actions(market.filter(pl.col("timestamp").rank("dense") <= 170), 1, stated=True)
    options = every_option(bars, tmp_path) | {"sizers": "relative-width", "max_volume_share": 0.001}
    inputs = load_inputs(bars, Settings.from_options(QUICK | options))
    unbroken = fills_of(inputs, restart=False)
    assert len(unbroken) > 50
    assert fills_of(inputs, restart=True) == unbroken
