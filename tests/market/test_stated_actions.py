"""What a file states is applied, whatever the price did."""

import polars as pl
import pytest

import conformal_nt
from tests.support.markets import day, table, trade

QUIET = [100, 101, 100, 101, 100, 101, 100]
TODAY = (pl.col("symbol") == "A") & (pl.col("timestamp") == day(len(QUIET)))


def gain(close, **stated):
    """Of a book that holds A when it goes from 100 to `close`, on a bar that states these."""
    bars = table(close={"A": [*QUIET, close, close], "B": [10] * 9}).with_columns(open="close", volume=1e6)
    bars = bars.with_columns(high=pl.col("close") * 1.01, low=pl.col("close") * 0.99)
    bars = bars.with_columns(pl.when(TODAY).then(value).alias(name) for name, value in stated.items())
    equity = trade(bars, {"A": [None, 1]}, cash=1e6).equity["equity"]
    return equity[-1] / equity[-3] - 1


@pytest.mark.parametrize(
    ("split", "move"), [(1.1, 0.05), (1.1, 0.2), (1.25, 0.13), (0.5, -0.35), (2, 0.25), (2, -0.2), (1.05, 0.05)]
)
def test_a_stated_split_is_applied_when_the_stock_moves_the_other_way(split, move):
    assert gain(100 * (1 + move) / split, split=split) == pytest.approx(move, abs=1e-6)


@pytest.mark.parametrize(("dividend", "move"), [(5, 0.03), (4.5, 0.045), (7.9, 0.079), (10, 0.06), (10, 0.14)])
def test_a_stated_dividend_is_paid_when_the_stock_rises(dividend, move):
    assert gain(100 * (1 + move) - dividend, dividend=dividend) == pytest.approx(move)


@pytest.mark.parametrize("stated", [{"split": 2}, {"split": 1.1}, {"dividend": 8}, {"dividend": 30}])
def test_a_large_action_that_the_open_does_not_show_is_in_the_prices_already(stated):
    assert gain(98, **stated) == pytest.approx(-0.02)


@pytest.mark.parametrize(("close", "move"), [(50, -0.5), (25, -0.75), (400, 3), (100, 0.4), (50, 0)])
def test_a_stated_return_is_never_rescaled(close, move):
    assert gain(close, **{"return": move}) == pytest.approx(move, abs=1e-4)


def test_a_stated_twentyfold_return_on_ordinary_trading_stops_the_run():
    with pytest.raises(conformal_nt.InputError, match=r"cannot show whether 1 jump.*A \+2,900%"):
        gain(3000, **{"return": 29})
