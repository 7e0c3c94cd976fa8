"""Symbols that stop, come back, or cannot be traded; and dates that are not sessions."""

import datetime

import numpy as np
import polars as pl
import pytest

import conformal_nt
from tests.support.errors import refused
from tests.support.ledger import check_books
from tests.support.markets import QUICK, day, favouring, fills, rescaled, table, trade


def halted(missed, back_at, **columns):
    """A is bought at 100, misses some sessions from the fourth on, and comes back."""
    closes = [100] * 3 + [None] * missed + [back_at] * 6
    return table(close={"A": closes, "B": [10] * len(closes)}, **columns)


def test_a_delisted_stock_is_closed_at_its_last_price_after_fifteen_sessions_and_its_labels_resolve():
    bars = table(close={"GONE": [27, 26.94, 26.81] + [None] * 22, "B": [10] * 25})
    run = trade(bars, {"GONE": [1, 1, 1], "B": [-1] * 3}, horizon=21)
    assert fills(run) == [(day(1), "GONE", 371, 26.94), (day(17), "GONE", -371, 26.81)]
    assert run.equity["equity"][-1] == run.equity["cash"][-1] == pytest.approx(10_000 - 371 * 0.13)
    labels = run.intervals.filter(symbol="GONE")["actual"].to_list()
    assert labels == pytest.approx([26.81 / 27 - 1, 26.81 / 26.94 - 1, 0])


@pytest.mark.parametrize("missed", [14, 15, 40])
def test_a_halt_costs_what_the_position_would_have_lost_and_open_labels_take_the_move(missed):
    bars = halted(missed, 5)
    with refused(r"A -95% on"):  # closes alone cannot tell this from a split
        trade(bars, {"A": [1]}, horizon=missed + 4)
    run = trade(bars, {"A": [1]}, horizon=missed + 4, jumps="real")
    assert run.equity["equity"][-1] == pytest.approx(500)
    assert run.intervals["actual"][0] == pytest.approx(-0.95)
    assert run.actions.select("kind", "cash").rows() == [("halt", -9500)] * (missed >= 15)
    check_books(run, bars, bps=0)


@pytest.mark.parametrize("loss", [-0.3, -1.0])
@pytest.mark.parametrize("stated", [True, False])
def test_a_delisting_return_moves_the_last_price_and_the_labels(loss, stated):
    closes = {"A": [100] * 3 + [None] * 20, "B": [10] * 23}
    own = {"delisting_return": {"A": [None, None, loss], "B": [None] * 23}} if stated else {}
    run = trade(table(close=closes, **own), {"A": [1]}, horizon=21, delisting_return=0.5 if stated else loss)
    assert run.equity["equity"][-1] == pytest.approx(10_000 * (1 + loss))
    assert run.intervals["actual"][0] == pytest.approx(loss)


def test_a_delisting_return_is_given_back_if_it_was_a_halt():
    run = trade(halted(20, 90), {"A": [1]}, horizon=25, delisting_return=-0.3)
    assert run.equity["equity"][[16, 17, -1]].to_list() == pytest.approx([10_000, 7000, 9000])
    assert run.intervals["actual"][0] == pytest.approx(-0.1)


def test_a_split_during_a_halt_is_no_loss():
    bars = halted(20, 50, adj_close={"A": [50] * 29, "B": [10] * 29})
    assert trade(bars, {"A": [1]}, horizon=25).equity["equity"][-1] == pytest.approx(10_000)


def test_a_ticker_that_comes_back_after_more_than_a_year_has_no_history(steady_market):
    session, reused = pl.col("timestamp").rank("dense"), pl.col("symbol") == "S00"
    bars = rescaled(steady_market, reused & (session > 400), 0.01).filter(~(reused & session.is_between(120, 400)))
    run = conformal_nt.compare(bars, **QUICK)
    dates = bars["timestamp"].unique().sort()
    again = run.intervals.filter(reused, pl.col("timestamp") >= dates[400])
    assert again["timestamp"].min() == dates[463]  # a new symbol has features after 63 returns
    assert "halt" not in run.actions["kind"]
    assert run.coverage.filter(by="symbol").height == 12
    check_books(run, bars)


@pytest.mark.parametrize("halt", [{"close": [10, None, None, 20]}, {"volume": [5, 0, 0, 5]}])
def test_an_order_waits_for_its_symbols_next_trade_and_delays_no_other(halt):
    columns = {"close": [10, 10, 10, 20], "volume": [5] * 4} | halt
    bars = table(close={"A": [10] * 4, "B": columns["close"]}, volume={"A": [5] * 4, "B": columns["volume"]})
    assert fills(trade(bars, {"A": [1], "B": [1]}, top_k=2, jumps="real")) == [
        (day(1), "A", 500, 10),
        (day(3), "B", 250, 20),
    ]


def test_rows_that_only_repeat_the_last_price_are_missed_sessions():
    bars = table(close={"A": [100] * 23 + [5], "B": [10] * 24}, volume={"A": [9] * 3 + [0] * 20 + [9], "B": [9] * 24})
    run = trade(bars, {"A": [1]}, horizon=23, jumps="real")
    assert fills(run) == [(day(1), "A", 100, 100), (day(17), "A", -100, 100)]
    assert run.equity["equity"][-1] == 500


def test_trading_goes_on_when_a_vendor_stops_reporting_volume(steady_market):
    silent = steady_market.with_columns(
        volume=pl.when(pl.col("timestamp").rank("dense") < 200).then("volume").otherwise(0)
    )
    assert conformal_nt.compare(silent, **QUICK).fills.equals(conformal_nt.compare(steady_market, **QUICK).fills)


@pytest.mark.parametrize("direction", [1, -1])
def test_nothing_trades_in_the_direction_of_a_locked_move(direction):
    prices = [100, 100, *(100 * (1 + 0.1 * direction) ** np.array([1, 2, 2]))]
    highs = [101, 101, prices[2], prices[3], prices[4] + 1]
    columns = {"close": prices, "open": prices, "high": highs, "low": prices, "volume": [1000, 1000, 5, 5, 1000]}
    bars = table(**{name: {"A": values} for name, values in columns.items()})
    bought, sold = (trade(bars, {"A": forecasts}).fills["timestamp"][-1] for forecasts in ([-1, 1], [1, -1]))
    assert (bought, sold) == ((day(4), day(2)) if direction > 0 else (day(2), day(4)))


def test_a_buy_waits_for_the_sale_that_funds_it():
    bars = table(close={"A": [10, 10, None, 10], "B": [20] * 4})
    assert fills(trade(bars, {"A": [1, -1], "B": [-1, 1]}))[1:] == [(day(3), "A", -1000, 10), (day(3), "B", 500, 20)]


def test_a_sale_that_waits_causes_no_stream_of_tiny_purchases():
    bars = table(close={"A": [9.99] * 2 + [None] * 9 + [9.99], "B": 0.9 ** np.arange(12) / 7})
    forecasts = {"A": [1, -1, *[None] * 9, -1], "B": [-1, 1, *[None] * 9, 1]}  # the last keeps the window open
    run = trade(bars, forecasts, cash=10_005, horizon=11, schedule=1, quorum=0, risk_free=0.3)
    assert run.fills.filter(symbol="B")["timestamp"].to_list() == [day(2), day(11)]


def test_the_volume_cap_knows_only_the_volume_before_the_decision():
    def quantities(volumes):
        bars = table(close={"A": [100] * 6}, volume={"A": volumes})
        return trade(bars, {"A": [None, None, 1]}, max_volume_share=0.1).fills["quantity"].to_list()

    assert quantities([100, 400, 9000, 400, 400, 400]) == quantities([100, 400, 9000, 4000, 1, 4000]) == [40, 40, 20]


def test_a_stray_date_is_not_a_session():
    closes = {f"S{number:03}": [10, 10 if number < 2 else None, 11, 12] for number in range(500)}
    run = trade(table(close=closes), {"S000": [1]})
    assert run.equity["timestamp"].to_list() == [day(0), day(2), day(3)]
    assert fills(run) == [(day(2), "S000", 909, 11)]
    assert run.intervals["actual"][0] == pytest.approx(0.1)


def test_when_most_symbols_end_the_dates_of_the_rest_are_sessions():
    closes = {f"S{number:03}": [10, 10] + [11 if number < 2 else None] * 30 for number in range(120)}
    run = trade(table(close=closes), {"S000": [1] * 32}, quorum=0)
    assert run.equity["timestamp"].to_list() == [day(0), day(1), *map(day, range(7, 32))]
    assert run.equity["equity"][-1] == 11_000


def test_a_coins_weekends_among_stocks_count_towards_monday(steady_market):
    stocks = steady_market.select("timestamp", "symbol", "close")
    dates = pl.date_range(stocks["timestamp"].min(), stocks["timestamp"].max(), eager=True)
    walk = np.exp(np.random.default_rng(0).normal(0, 0.03, len(dates)).cumsum())
    both = pl.concat([stocks, pl.DataFrame({"timestamp": dates, "symbol": "COIN", "close": 100 * walk})])
    whole, weekdays = (
        conformal_nt.compare(bars, predictions=favouring(bars, "COIN", "S01"), sizers="equal")
        for bars in (both, both.filter(pl.col("timestamp").dt.weekday() < 6))
    )
    for name in ("intervals", "fills", "equity"):
        assert whole.tables[name].equals(weekdays.tables[name])


def test_a_dividend_on_a_date_that_is_no_session_is_paid_at_the_next():
    bars = table(close={name: [100] * 5 + [98 if name == "A" else 100] for name in "ABC"})
    sunday = pl.DataFrame({"timestamp": day(5) - datetime.timedelta(1), "symbol": "A", "close": 98.0, "dividend": 2.0})
    run = trade(pl.concat([bars, sunday], how="diagonal"), {"A": [1]}, horizon=5)
    assert run.actions.select("timestamp", "cash").rows() == [(day(5), 200)]
