"""Short positions through the real engine: what they earn, what they pay, and how they end."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conformal_nt
from tests.support.errors import refused
from tests.support.ledger import check_books
from tests.support.markets import (
    QUICK,
    as_futures,
    day,
    every_option,
    fills,
    rescaled,
    signed_predictions,
    table,
    trade,
    with_actions,
)


def short(bars, prediction=None, **options):
    return trade(bars, prediction or {"A": [-1]}, **{"selection": "sign", "borrow_bps": 0} | options)


def test_a_short_earns_the_fall():
    run = short(table(close={"A": [100, 100, 90, 80]}))
    assert fills(run) == [(day(1), "A", -100, 100)]
    assert run.equity.select("cash", "equity").rows()[1:] == [(20_000, 10_000), (20_000, 11_000), (20_000, 12_000)]
    assert run.positions["weight"].to_list() == pytest.approx([-1, -9 / 11, -8 / 12])


def test_the_borrow_fee_is_on_the_value_at_the_previous_close_for_each_calendar_day():
    run = short(table(close={"A": [100, 100, 110, 110, 120, 90]}), borrow_bps=365)
    assert run.actions["timestamp"].to_list() == [day(2), day(3), day(4), day(5)]
    assert run.actions["cash"].to_list() == pytest.approx([-1, -1.1, -1.1, -3 * 1.2])


def test_a_short_pays_the_dividend_and_the_fraction_of_a_split():
    run = short(table(close={"A": [90, 90, 88, 60]}, dividend={"A": [0, 0, 2, 0]}, split={"A": [1, 1, 1, 1.5]}))
    assert run.actions.select("kind", "quantity", "cash").rows() == [("dividend", 0, -222), ("split", -55, -29.33)]
    assert run.equity["equity"][2] == 10_000


@pytest.mark.parametrize("missed", [14, 15, 40])
def test_a_short_loses_the_rise_across_a_halt(missed):
    closes = [100] * 3 + [None] * missed + [130] * 3
    bars = table(close={"A": closes, "B": [10] * len(closes)})
    run = short(bars, horizon=missed + 4)
    assert run.equity["equity"][-1] == 7000
    check_books(run, bars, bps=0, borrow_bps=0)


def test_a_flip_closes_before_it_opens_and_ends_at_its_target():
    run = short(table(close={"A": [100] * 4}), {"A": [1, -1, 1]})
    assert run.fills["quantity"].to_list() == [100, -100, -100, 100, 100]


def test_a_band_never_keeps_a_position_on_the_wrong_side():
    run = short(table(close={"A": [100] * 3}), {"A": [1, -1]}, max_weight=0.02, band=0.05)
    assert run.positions["quantity"].to_list() == [2, -2]


def test_a_remnant_that_is_worth_less_than_the_least_fee_does_not_block_a_short():
    bars = table(close={"A": [100, 100, 27, 27]})
    run = short(bars, {"A": [1, -1]}, max_weight=0.01, min_fee=60, size_step=1)
    assert run.positions["quantity"].to_list() == [1, -3, -3]


@pytest.mark.parametrize("gross", [0.5, 1, 3])
def test_a_neutral_book_holds_half_of_the_gross_on_each_side(gross):
    bars = table(close={"A": [10] * 3, "B": [20] * 3, "C": [5] * 3})
    run = trade(bars, {"A": [3], "B": [1], "C": [2]}, selection="long-short", gross=gross, borrow_bps=0)
    assert dict(run.positions.select("symbol", "weight").rows()) == pytest.approx(
        {"A": gross / 2, "B": -gross / 2}, abs=0.0021
    )


def test_borrowed_cash_pays_the_risk_free_rate():
    run = trade(table(close={"A": [1] * 3}), {"A": [1]}, gross=2, risk_free=0.365)
    assert run.equity["interest"].to_list() == pytest.approx([0, 10, -10.01], abs=0.01)


def test_a_book_under_its_margin_is_closed_at_the_next_open_and_trades_again_later():
    bars = table(close={"A": [100, 100, 159, 161, 150, 150, 150]}, open={"A": [100, 100, 150, 160, 155, 150, 150]})
    run = short(bars, {"A": [-1] * 7}, schedule=5)
    assert run.fills.select("timestamp", "quantity", "price", "reason").rows() == [
        (day(1), -100, 100, "rebalance"),
        (day(4), 100, 155, "margin"),
        (day(6), -30, 150, "rebalance"),
    ]
    assert run.verdict.startswith(f"A margin call closed the book of equal 1 time(s), first after {day(3)}.")
    assert "margin" not in short(bars, {"A": [-1] * 7}, schedule=5, maintenance_margin=0.2).fills["reason"]


def test_a_gross_that_the_margin_would_close_at_once_is_refused():
    with refused("--gross 4 leaves less equity than --maintenance-margin"):
        short(table(close={"A": [100] * 3}), gross=4)


@pytest.fixture(scope="module")
def squeeze(steady_market):
    """S00 is always the only short, and quadruples overnight."""
    late = pl.col("timestamp") >= steady_market["timestamp"].unique().sort()[400]
    bars = rescaled(steady_market, late & (pl.col("symbol") == "S00"), 4)
    prediction = pl.when(symbol="S00").then(-0.01).when(symbol="S01").then(0.01).otherwise(0.0)
    options = {"horizon": 5, "top_k": 1, "selection": "long-short", "jumps": "real", "sizers": "equal,score"}
    return bars, bars.select("timestamp", "symbol", prediction=prediction), options


@pytest.mark.parametrize("job", ["compare", "study"])
def test_a_short_that_quadruples_overnight_ends_as_ruin_and_not_as_a_sharpe_ratio(squeeze, job):
    bars, predictions, options = squeeze
    run = getattr(conformal_nt, job)(bars=bars, predictions=predictions, **options)
    figures = run.summary["sizers"]["equal"]
    assert run.verdict.startswith("Ruin: equal lost all of its equity")
    assert figures["ruined"]
    assert figures["net"]["total_return"] == figures["net"]["max_drawdown"] == pytest.approx(-1)
    for name in ("sharpe", "sortino", "alpha", "information_ratio", "long_return", "short_return", "capacity"):
        assert figures[name] is None or math.isnan(figures[name]), name
    assert run.starts["sharpe"].fill_nan(None).is_null().all()
    assert run.growth.filter(sizer="equal")["value"][-1] == pytest.approx(0)
    if job == "compare":
        assert run.fills["timestamp"].max() == bars["timestamp"].unique().sort()[401]
        check_books(run, bars)


def test_a_ruined_trial_has_no_sharpe_ratio_at_any_cost(squeeze, tmp_path):
    bars, predictions, options = squeeze
    grid = options | {"mode": "study", "bars": bars, "predictions": predictions, "gross": 2}
    grid |= {
        "predictions": signed_predictions(bars).update(predictions.filter(symbol="S00"), on=["timestamp", "symbol"])
    }
    run = conformal_nt.sweep(grid | {"grid": {"cost_bps": [20, 0, 50]}}, out=tmp_path, jobs=1)
    assert run.cells["sharpe"].is_null().all()
    assert "Ruin" in run.verdict


def test_impact_is_volatility_times_the_root_of_the_share_of_usual_volume(steady_market):
    options = {"horizon": 5, "top_k": 2, "selection": "sign", "sizers": "equal", "start": "2001-01-02", "cost_bps": 0}
    run = conformal_nt.compare(steady_market, predictions=signed_predictions(steady_market), impact=0.7, **options)
    known = steady_market.select(
        "symbol",
        timestamp=pl.col("timestamp").shift(-1).over("symbol"),
        usual=pl.col("volume").rolling_median(21).over("symbol"),
        volatility=pl.col("close").pct_change().rolling_std(63).over("symbol"),
    )
    paid = run.fills.join(known, on=["timestamp", "symbol"])
    due = 0.7 * paid["volatility"] * (paid["quantity"].abs() / paid["usual"]).sqrt() * paid["value"]
    assert paid.height == run.fills.height > 100
    np.testing.assert_allclose(paid["fee"], due, 0, 0.00501)


@settings(max_examples=12)
@given(st.integers(0, 9999), st.sampled_from(["long-short", "sign"]), st.booleans(), st.sampled_from([1, 2]))
def test_an_oracle_agrees_with_shorts_held_across_splits_dividends_holes_and_halts(seed, selection, stated, tranches):
    bars, rng = conformal_nt.simulate_bars(8, 130, seed=seed, churn=0.3), np.random.default_rng(seed)
    halt = pl.col("timestamp").rank("dense").is_between(60, 80) & pl.col("symbol").is_in(["S1", "S2", "S3"])
    bars, events = with_actions(bars.filter(~halt).filter(pl.int_range(pl.len()).shuffle(seed) % 20 > 0), seed, stated)
    fees = dict(zip(bars["symbol"].unique().sort(), rng.choice([0, 50, 3000], 8).tolist(), strict=True))
    run = conformal_nt.compare(
        bars, predictions=signed_predictions(bars, seed), selection=selection, tranches=tranches, gross=1.5,
        instruments=pl.DataFrame({"symbol": list(fees), "borrow_bps": list(fees.values())}), risk_free=0.05,
        horizon=4, top_k=3, quorum=0.4, sizers="equal,score", cash=float(rng.choice([3000, 1e7])),
    )  # fmt: skip
    check_books(run, bars, events=events, borrow_bps=fees)
    assert run.actions.filter(kind="dividend")["cash"].min() < 0


@pytest.mark.parametrize("selection", ["long-short", "sign"])
def test_an_oracle_agrees_with_short_futures_held_across_rolls(market, selection):
    bars, contracts = as_futures(market)
    options = {"contracts": contracts, "selection": selection, "gross": 3, "cash": 1e7, "sizers": "inverse-width"}
    run = conformal_nt.compare(bars, predictions=signed_predictions(bars), horizon=5, top_k=3, **options)
    check_books(run, bars, dict(contracts.rows()))
    assert run.fills.filter(reason="roll").group_by("timestamp", "symbol").first()["quantity"].max() > 0
    assert "borrow" not in run.actions["kind"]


def test_with_every_option_on_the_future_changes_no_forecast_weight_order_or_fee(market, tmp_path):
    other = conformal_nt.simulate_bars(12, 420, seed=9)
    options = QUICK | every_option(market, tmp_path) | {"max_volume_share": 0.002, "band": 0.005, "min_fee": 1}
    options |= {"sizers": "score,inverse-vol,relative-width", "jumps": "real"}
    early = pl.col("timestamp") <= market["timestamp"][market.height * 2 // 3]
    whole = conformal_nt.compare(market, **options)
    joined_later = pl.read_csv(options["universe"], try_parse_dates=True).filter(
        pl.col("start") <= market.filter(early)["timestamp"].max()
    )
    changed = conformal_nt.compare(pl.concat([market.filter(early), other.filter(~early)]), **options)
    cut = conformal_nt.compare(market.filter(early), **options | {"universe": joined_later})
    for name in ("intervals", "weights", "fills", "actions", "positions", "equity"):
        expected = whole.tables[name].filter(early).drop("actual", strict=False)
        assert expected.height > 100
        for run in (changed, cut):
            assert run.tables[name].filter(early).drop("actual", strict=False).equals(expected), name
