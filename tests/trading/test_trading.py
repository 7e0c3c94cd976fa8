"""Market events through the real engine."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conformal_nt
from conformal_nt import InputError
from tests.support.errors import refused
from tests.support.ledger import check_books
from tests.support.markets import QUICK, as_futures, day, fills, noisy_predictions, only, table, trade


def test_an_order_fills_at_the_next_open():
    run = trade(table(close={"A": [100, 120]}, open={"A": [100, 110]}), {"A": [1]})
    assert fills(run) == [(day(1), "A", 90, 110.0)]
    assert run.weights.select("timestamp", "weight").rows() == [(day(0), 1.0)]


def test_without_opens_an_order_fills_at_the_next_close():
    assert fills(trade(table(close={"A": [100, 125]}), {"A": [1]})) == [(day(1), "A", 80, 125.0)]


def test_the_order_of_rows_changes_nothing(market, comparison):
    shuffled = conformal_nt.compare(market.sample(fraction=1, shuffle=True, seed=1), **QUICK)
    assert shuffled.fills.equals(comparison.fills)


@pytest.mark.parametrize(("opening", "bought"), [(50, 197), (55, 179)])
def test_a_full_rotation_sells_first_and_buys_from_the_proceeds_net_of_fees(opening, bought):
    bars = table(close={"A": [100] * 3, "B": [50, 50, opening]}, open={"A": [100] * 3, "B": [50, 50, opening]})
    run = trade(bars, {"A": [1, -1], "B": [-1, 1]}, cost_bps=50)
    assert fills(run) == [(day(1), "A", 99, 100), (day(2), "A", -99, 100), (day(2), "B", bought, opening)]
    spent = run.fills.select((pl.col("quantity") * pl.col("price") + pl.col("fee")).sum()).item()
    assert 0 <= run.equity["cash"][-1] == pytest.approx(10_000 - spent) != 10_000


def test_equity_follows_every_close():
    bars = table(close={"A": [100, 101, 110, 120, 123]}, open={"A": [100, 100.5, 105, 115, 122.5]})
    run = trade(bars, {"A": [1, 1, 1, -1]}, schedule=3, max_weight=0.905)
    assert fills(run) == [(day(1), "A", 90, 100.5), (day(4), "A", -90, 122.5)]
    assert run.equity["equity"].to_list() == [10_000, 955 + 90 * 101, 955 + 90 * 110, 955 + 90 * 120, 11_980]


def test_an_independent_ledger_agrees_through_listings_and_delistings(market, comparison):
    check_books(comparison, market)
    assert comparison.summary["repairs"]["delistings"] > 0


@settings(max_examples=8)
@given(st.integers(0, 999), st.booleans())
def test_the_books_agree_on_random_markets_with_holes(seed, futures):
    bars, rng = conformal_nt.simulate_bars(6, 220, seed=seed, churn=0.4), np.random.default_rng(seed)
    predictions = noisy_predictions(bars, seed=seed).drop("actual")
    bars = bars.filter(rng.random(bars.height) > 0.1)
    bars = bars.with_columns(open=pl.when(pl.Series(rng.random(bars.height) > 0.1)).then("open"))
    bars, contracts = as_futures(bars) if futures else (bars, None)
    options = {"horizon": 2, "top_k": 2, "quorum": 0.5, "drop_unmatched": True, "sizers": "equal,score", "cash": 1e7}
    run = conformal_nt.compare(bars, predictions=predictions, contracts=contracts, **options)
    check_books(run, bars, futures and dict(contracts.rows()))


@pytest.mark.parametrize(
    "options", [{}, {"calibrator": "cqr", "model": "gbm"}, {"calibrator": "regime", "schedule": "weekly"}]
)
def test_the_future_changes_no_forecast_interval_weight_or_order(market, options):
    options = QUICK | options | {"sizers": "inverse-width,inverse-vol,relative-width,risk-budget", "jumps": "real"}
    early = pl.col("timestamp") <= market["timestamp"][market.height * 2 // 3]
    other = conformal_nt.simulate_bars(17, 420, seed=9).filter(~early)
    whole, changed, cut = (
        conformal_nt.compare(bars, **options)
        for bars in (market, pl.concat([market.filter(early), other]), market.filter(early))
    )
    for name in ("intervals", "weights", "fills", "equity"):
        expected = whole.tables[name].filter(early).drop("actual", strict=False)
        assert expected.height > 20
        for run in (changed, cut):
            assert run.tables[name].filter(early).drop("actual", strict=False).equals(expected)


def test_a_shock_reaches_the_engines_intervals_only_once_its_first_label_resolves(steady_market):
    sessions = steady_market["timestamp"].unique().sort()
    shocked = steady_market.with_columns(
        close=pl.col("close") * pl.when(pl.col("timestamp") >= sessions[305]).then(3).otherwise(1)
    )
    features = noisy_predictions(steady_market).select("timestamp", "symbol", noise="prediction")
    options = QUICK | {
        "features": features,
        "refit_every": 1,
        "calibrator": "aci",
        "schedule": "weekly",
        "sizers": "equal",
    }
    plain, changed = (conformal_nt.compare(bars, **options).intervals for bars in (steady_market, shocked))
    assert plain.filter(plain["actual"] != changed["actual"])["timestamp"].min() == sessions[300]
    for column in ("prediction", "upper"):
        assert plain.filter(plain[column] != changed[column])["timestamp"].min() == sessions[306]


@pytest.mark.parametrize("sizer", ["equal", "inverse-vol"])
def test_a_sizer_alone_gets_the_same_dates_and_results(market, comparison, sizer):
    alone = conformal_nt.compare(market, sizers=[sizer], all_starts=False, **QUICK)
    for name in ("intervals", "weights", "fills", "equity"):
        assert alone.tables[name].equals(only(comparison, name, sizer))


def test_a_run_in_which_nothing_trades_says_why(market):
    bars = table(close={"A": [100, 101, 102]})
    with pytest.raises(InputError, match="no forecast was made in 3 sessions"):
        conformal_nt.compare(bars)
    with pytest.raises(InputError, match="positive forecast"):
        trade(bars, {"A": [-1, -1, -1]})
    with pytest.raises(InputError, match="buys not one size step"):
        trade(bars, {"A": [1, 1, 1]}, cash=40, size_step=1)
    with pytest.raises(InputError, match="no session from 2030-01-01"):
        conformal_nt.compare(market, start="2030-01-01", **QUICK)


@pytest.mark.parametrize("column", [{"adj_close": {"A": [50] * 4}}, {"split_factor": {"A": [1, 1, 2, 1]}}])
def test_a_split_is_no_loss(column):
    run = trade(table(close={"A": [100, 100, 50, 50]}, **column), {"A": [1] * 4})
    assert run.equity["equity"].to_list() == [10_000] * 4
    assert run.intervals["actual"].to_list() == [0, 0, 0, None]


def test_odd_prices_and_volumes_skip_no_bar_and_send_no_empty_order():
    closes = {"PENNY": [0.0371] * 3, "ODD": [89.03] * 3, "DEAR": [8000] * 3}
    bars = table(close=closes, high=closes | {"ODD": [89.025] * 3}, volume=dict.fromkeys(closes, [0.24] * 3))
    run = trade(bars, dict.fromkeys(closes, (1,)), top_k=3, size_step=1)
    assert sorted(fills(run)) == [(day(1), "ODD", 37, 89.03), (day(1), "PENNY", 89_847, 0.0371)]
    assert run.equity["equity"].to_list() == pytest.approx([10_000] * 3)


def test_a_rebalance_waits_for_a_quorum_and_later_dates_stay():
    closes = {f"F{number:02}": [10, 10, 10 if number < 2 else None, 10, 10, 10] for number in range(23)}
    run = trade(table(close=closes), {symbol: [rank + 1] * 6 for rank, symbol in enumerate(closes)}, horizon=2)
    assert run.weights.select("timestamp", "symbol").rows() == [(day(session), "F22") for session in (0, 3, 4)]


def test_a_negative_futures_price_keeps_profit_and_returns_right():
    closes = [20, 18.27, -37.63, 10.01, 11]
    contracts = pl.DataFrame({"symbol": ["CL"], "multiplier": [1000]})
    run = trade(table(close={"CL": closes}), {"CL": [1] * 5}, contracts=contracts, cash=1e7, schedule=9, gross=0.2)
    assert fills(run) == [(day(1), "CL", 109, 18.27)]
    assert run.equity["equity"].to_list()[1:] == pytest.approx(
        [1e7 + 109_000 * (close - 18.27) for close in closes[1:]]
    )
    assert run.intervals["actual"][1:3].to_list() == pytest.approx([-55.9 / 18.27, 47.64 / 37.63])


def test_futures_trade_at_a_negative_price_and_pay_for_each_roll():
    bars = table(close={"F": [100, 100, 105, 105]}, backadj_close={"F": [-3, -3, -2, -2]}, contract={"F": [1, 1, 2, 2]})
    contracts = pl.DataFrame({"symbol": ["F"], "multiplier": [10]})
    run = trade(bars, {"F": [1]}, contracts=contracts, cash=100_000, cost_bps=10, cost_per_unit=2)
    assert run.fills.select("quantity", "fee", "reason").rows() == [
        (100, 300, "rebalance"),
        (-100, 305, "roll"),
        (100, 305, "roll"),
    ]
    assert run.equity["equity"][-1] == 100_000 + 1000 - 910
    assert trade(bars.drop("contract"), {"F": [1]}, contracts=contracts, cash=100_000).fills.height == 3
    with refused("pass --contracts"):
        trade(bars, {"F": [1]})


def test_month_end_predictions_set_the_schedule_and_never_sell_to_cash(steady_market):
    month_ends = steady_market.group_by(pl.col("timestamp").dt.month_start().alias("month")).agg(
        pl.col("timestamp").max()
    )["timestamp"]
    predictions = noisy_predictions(steady_market, 21).filter(pl.col("timestamp").is_in(month_ends.implode()))
    for job in (
        lambda: conformal_nt.compare(steady_market, predictions=predictions, top_k=3),
        lambda: conformal_nt.study(predictions, steady_market, top_k=3),
    ):
        run = job()
        decided = run.weights["timestamp"].unique().sort()
        assert decided.equals(predictions["timestamp"].unique().sort().tail(len(decided)))
        assert len(decided) > 17
        assert run.exposure["gross"].min() > 0.99  # whole shares leave a little cash
    assert run.summary["periods_per_year"] == pytest.approx(12, abs=0.1)


def test_late_predictions_delay_one_rebalance_and_sell_nothing():
    run = trade(table(close={"A": [10] * 7}), {"A": [1, 1, None, 1, 1, 1, 1]}, horizon=2)
    assert run.weights["timestamp"].to_list() == [day(0), day(3), day(4), day(6)]
    assert run.fills["quantity"].to_list() == [1000]


def test_per_share_fees_and_the_volume_cap_count_quoted_shares():
    bars = table(close={"A": [100] * 4}, adj_close={"A": [25] * 4}, volume={"A": [300] * 4})
    run = trade(
        bars, {"A": [1]}, max_weight=0.7, max_volume_share=0.1, cost_per_unit=0.05, min_fee=1, half_spread_bps=10
    )
    assert run.fills.select("quantity", "fee").rows() == [(30, 1.5 + 3), (30, 1.5 + 3), (10, 1 + 1)]


def test_a_band_skips_small_changes_but_never_an_exit():
    bars, prediction = table(close={"A": [10, 10, 11, 11], "B": [10] * 4}), {"A": [1, 1, -1], "B": [1, 1, -1]}
    assert trade(bars, prediction, top_k=2).fills.height == 6
    assert trade(bars, prediction, top_k=2, band=0.05).fills["quantity"].abs().to_list() == [500] * 4


@pytest.mark.parametrize(("schedule", "period"), [("weekly", "1w"), ("monthly", "1mo")])
def test_calendar_schedules_decide_at_each_periods_first_session(steady_market, schedule, period):
    run = conformal_nt.compare(steady_market, schedule=schedule, start="2001-01-01", sizers="equal", **QUICK)
    firsts = (
        steady_market.filter(pl.col("timestamp").dt.year() == 2001)
        .group_by(pl.col("timestamp").dt.truncate(period).alias("p"))
        .agg(pl.col("timestamp").min())
    )
    assert set(run.weights["timestamp"]) <= set(firsts["timestamp"])
    assert run.weights["timestamp"].n_unique() > 0.8 * firsts.height


@pytest.mark.parametrize("rate", [0.365, "36.5%", pl.DataFrame({"date": [day(-3), day(5)], "rate": [36.5, 0.1]})])
def test_idle_cash_earns_the_rate_that_was_known_and_can_be_spent(rate):
    run = trade(table(close={"A": [1] * 6}), {"A": [-1, -1, -1, -1, 1]}, risk_free=rate)
    assert run.equity["interest"].to_list() == [0, 10, 10.01, 10.02, 10.03, 30.12]
    assert run.fills["quantity"].to_list() == [10_070]


def test_a_seven_day_market_is_annualised_by_its_own_sessions(steady_market):
    daily = steady_market.with_columns(timestamp=pl.col("timestamp").rank("dense").cast(pl.Int32).cast(pl.Date))
    run = conformal_nt.compare(daily, sizers="equal", **QUICK)
    returns = run.equity["equity"].pct_change().drop_nulls()
    assert run.summary["sizers"]["equal"]["sharpe"] == pytest.approx(returns.mean() / returns.std() * 365.25**0.5)


def test_leverage_is_used_only_when_asked_for(steady_market):
    options = QUICK | {"sizers": "risk-budget", "loss_budget": 0.2}
    assert conformal_nt.compare(steady_market, **options).equity["cash"].min() >= 0
    levered = conformal_nt.compare(steady_market, max_leverage=1.5, **options).equity
    assert -0.7 < (levered["cash"] / levered["equity"]).min() < -0.4


def test_odd_symbols_and_dates_before_1970_trade_like_any_others(market, comparison):
    names = {"S00": "S00*", "S01": "S0?", "S02": "S0@é/.-1-DAY"}
    moved = market.with_columns(pl.col("symbol").replace(names), pl.col("timestamp").dt.offset_by("-2080w"))
    run = conformal_nt.compare(moved, **QUICK)
    assert run.equity["equity"].to_list() == pytest.approx(comparison.equity["equity"].to_list())
    assert run.equity["timestamp"].equals(comparison.equity["timestamp"].dt.offset_by("-2080w"))
