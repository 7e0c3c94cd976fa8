"""Real units at quoted prices: steps, splits, dividends, and the books that they leave."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conformal_nt
from conformal_nt import InputError, RunError
from conformal_nt.engine.venues import VenueAccount
from conformal_nt.trading.ledger import Ledger
from tests.support.ledger import check_books
from tests.support.markets import QUICK, day, fills, noisy_predictions, rescaled, table, trade, with_actions


def actions(run):
    return run.actions.select("timestamp", "kind", "quantity", "cash").rows()


@settings(max_examples=25)
@given(
    seed=st.integers(0, 9999),
    cash=st.sampled_from([300, 5_000, 590_335, 1e8]),
    step=st.sampled_from([None, None, 1, 0.001, 1e-8, 100]),
    stated=st.booleans(),
)
def test_the_engine_the_ledger_and_an_oracle_agree_at_any_price_cash_step_split_and_dividend(seed, cash, step, stated):
    """A run raises if the engine's books differ from its ledger."""
    bars, rng = conformal_nt.simulate_bars(6, 90, seed=seed, churn=0.3), np.random.default_rng(seed)
    predictions = noisy_predictions(bars, 2, seed).drop("actual")
    levels = dict(zip(bars["symbol"].unique().sort(), [1e-9, 1e6, *10 ** rng.uniform(-9, 6, 4)], strict=True))
    first = pl.col("close").first().over("symbol")
    bars = rescaled(bars, pl.lit(True), pl.col("symbol").replace_strict(levels) / first)
    bars, events = with_actions(bars.filter(rng.random(bars.height) > 0.05), seed, stated)
    options = {"horizon": 2, "top_k": 3, "quorum": 0.5, "drop_unmatched": True, "sizers": "equal,score"}
    run = conformal_nt.compare(bars, predictions=predictions, cash=cash, size_step=step, **options)
    check_books(run, bars, events=events)
    assert run.equity["cash"].min() > -1e-6
    if step:
        steps = run.positions["quantity"] / step
        assert ((steps - steps.round()).abs() <= 1e-15 * steps.abs() + 1e-6).all()


@pytest.mark.parametrize("error", [{"fee": 0.01}, {"quantity": 1, "price": 0}], ids=["a cent", "a share"])
def test_a_ledger_that_drifts_from_the_engine_stops_the_run(monkeypatch, error):
    honest = Ledger.fill

    def fill(self, symbol, quantity, price, fee):
        honest(self, symbol, quantity, price, fee + error.get("fee", 0))
        honest(self, symbol, Decimal(error.get("quantity", 0)), 0.0, 0.0)

    monkeypatch.setattr(Ledger, "fill", fill)
    with pytest.raises(RunError, match=r"the engine's .* differs from the ledger's"):
        trade(table(close={"A": [10, 10, 10]}), {"A": [1]})


def test_the_engine_holds_the_units_that_a_split_gave_before_they_are_sold(monkeypatch):
    held, honest = [], VenueAccount.reconcile

    def reconcile(self, cache):
        held.extend(position.signed_qty for position in cache.positions_open(self.venue))
        honest(self, cache)

    monkeypatch.setattr(VenueAccount, "reconcile", reconcile)
    bars = table(close={"A": [100, 100, 50, 50], "B": [10] * 4}, adj_close={"A": [50] * 4, "B": [10] * 4})
    trade(bars, {"A": [1, 1, 1], "B": [-1, -1, 1]}, top_k=2)
    assert sorted(held) == pytest.approx([100, 500])


def test_a_quantity_that_the_engines_float_falls_short_of_is_still_whole():
    run = trade(table(close={"A": [10, 10, 10]}), {"A": [1]}, cash=590_335)
    assert fills(run) == [(day(1), "A", 59_033, 10)]
    assert run.equity["cash"][-1] == 5


def test_a_sale_of_one_unit_is_sent():
    run = trade(table(close={"A": [100, 100, 102.1], "B": [100] * 3}), {"A": [1, 1], "B": [1, 1]}, top_k=2, size_step=1)
    assert fills(run)[2:] == [(day(2), "A", -1, 102.1)]


@pytest.mark.parametrize("constant", [1e5, 1e-7])
def test_the_level_of_an_adjusted_close_changes_no_order_and_no_equity(steady_market, constant):
    bars, _ = with_actions(steady_market, 0, stated=False)
    moved = bars.with_columns(pl.col("adj_close") * pl.when(symbol="S01").then(constant).otherwise(1))
    plain, scaled = (conformal_nt.compare(one, sizers="equal", **QUICK) for one in (bars, moved))
    assert "S01" in plain.fills["symbol"]
    assert scaled.fills.equals(plain.fills)
    assert scaled.equity.equals(plain.equity)


def test_earlier_splits_do_not_make_a_share_too_dear_to_buy():
    bars = table(close={"A": [48_000, 100, 100, 100]}, split={"A": [1, 480, 1, 1]})
    assert fills(trade(bars, {"A": [None, 1]})) == [(day(2), "A", 100, 100)]


@pytest.mark.parametrize("column", [{"adj_close": {"A": [50] * 4}}, {"split_factor": {"A": [1, 1, 1.5, 1]}}])
def test_a_split_multiplies_the_units_and_pays_the_fraction(column):
    run = trade(table(close={"A": [90, 90, 60, 60]}, **column), {"A": [1]})
    assert actions(run) == [(day(2), "split", 55, 30)]
    assert run.positions["quantity"].to_list() == [111, 166, 166]
    assert run.equity["equity"].to_list() == [10_000] * 4


def test_a_split_is_booked_before_the_open_at_which_the_position_is_sold():
    prices = {"A": [100, 100, 25]}
    run = trade(table(close=prices, open=prices, split={"A": [1, 1, 4]}), {"A": [1, -1]})
    assert fills(run) == [(day(1), "A", 100, 100), (day(2), "A", -400, 25)]


def test_an_order_that_is_being_worked_follows_a_split():
    bars = table(close={"A": [100, 100, 50, 50]}, split={"A": [1, 1, 2, 1]}, volume={"A": [400, 400, 800, 800]})
    assert trade(bars, {"A": [1]}, max_volume_share=0.1).fills["quantity"].to_list() == [40, 80, 40]


@pytest.mark.parametrize("column", [{"adj_close": {"A": [98, 98, 98, 98]}}, {"dividend": {"A": [0, 0, 2, 0]}}])
def test_a_dividend_is_paid_in_cash_on_the_position_carried_in(column):
    bars = table(close={"A": [100, 100, 98, 98]}, **column)
    assert actions(trade(bars, {"A": [1]})) == [(day(2), "dividend", 0, 200)]
    assert actions(trade(bars, {"A": [None, 1]})) == []


def test_an_adjusted_close_in_cents_pays_its_dividends_and_not_its_rounding(steady_market):
    quarter = (pl.col("timestamp").rank("dense") // 63).cast(pl.Float64)
    bars = rescaled(steady_market.filter(symbol="S00"), pl.lit(True), 20 / pl.col("close").first())
    exact = bars.with_columns(adj_close=pl.col("close") * 0.6 * 1.01**quarter)
    runs = [
        trade(one.with_columns(timestamp=pl.Series([day(n) for n in range(500)])), {"S00": [1]}, cash=1e6)
        for one in (exact, exact.with_columns(pl.col("adj_close").round(2)))
    ]
    assert runs[0].actions.height == 7
    assert runs[1].actions.height <= 10
    assert runs[1].actions["cash"].sum() == pytest.approx(runs[0].actions["cash"].sum(), rel=0.02)


def test_a_fund_that_accrues_too_little_to_book_each_day_loses_none_of_it():
    run = trade(
        table(close={"A": [100] * 201}, adj_close={"A": 100 * 1.000004 ** np.arange(201)}), {"A": [1]}, cash=1e6
    )
    assert run.actions.height < 50
    assert run.actions["cash"].sum() == pytest.approx(796, abs=25)


def test_a_small_account_buys_a_fraction_of_a_coin_and_says_so():
    run = trade(table(close={"BTC": [60_000] * 3}), {"BTC": [1]})
    assert fills(run) == [(day(1), "BTC", 0.166, 60_000)]
    assert any("Fractions of a unit were traded in BTC" in note for note in run.summary["notes"])


def test_a_given_step_that_misses_the_targets_leads_the_verdict():
    bars = table(close={"A": [3000] * 3})
    assert trade(bars, {"A": [1]}, size_step=1).verdict.startswith("The size steps are too coarse")
    assert "10.0% of equity" in trade(bars, {"A": [1]}, size_step=1).verdict
    assert "coarse" not in trade(bars, {"A": [1]}, size_step=0.01).verdict


def test_each_symbol_keeps_to_its_own_lot_and_least_notional():
    terms = pl.DataFrame({"symbol": ["A", "B", "C"], "Lot size": [100, None, None], "min_notional": [None, 5000, None]})
    bars = table(close={name: [7] * 3 for name in "ABC"})
    run = trade(bars, dict.fromkeys("ABC", (1,)), top_k=3, instruments=terms, size_step=0.5)
    assert fills(run) == [(day(1), "A", 400, 7), (day(1), "C", 476, 7)]


def test_futures_refuse_a_fractional_step():
    contracts = pl.DataFrame({"symbol": ["F"], "multiplier": [10]})
    with pytest.raises(InputError, match="whole contracts"):
        trade(table(close={"F": [5, 5]}), {"F": [1]}, contracts=contracts, size_step=0.1)


def test_a_roll_is_paid_only_on_the_contracts_that_were_carried_into_its_day():
    prices = {"F": [100, 100, 100, 100], "G": [100] * 4}
    bars = table(close=prices, open=prices, contract={"F": [1, 1, 2, 2], "G": [1] * 4})
    contracts = pl.DataFrame({"symbol": ["F", "G"], "multiplier": [1, 1]})
    run = trade(bars, {"F": [1, 1], "G": [1, -1]}, contracts=contracts, top_k=2)
    assert run.fills.filter(symbol="F").select("quantity", "reason").rows() == [
        (50, "rebalance"),
        (50, "rebalance"),
        (-50, "roll"),
        (50, "roll"),
    ]


def test_a_price_that_the_engine_cannot_hold_is_refused():
    with pytest.raises(InputError, match=r"A on 2020-01-07\): the close must lie between"):
        trade(table(close={"A": [1, 1e15]}), {"A": [1]})


def test_a_futures_book_that_is_all_but_lost_goes_on_without_blaming_the_cash():
    prices = {"F": [100, 100, 0.1, 0.1, 0.1], "G": [1000] * 5}
    contracts = pl.DataFrame({"symbol": ["F", "G"], "multiplier": [1, 1]})
    forecasts = {"F": [1, None, -1, None], "G": [-1, None, 1, None]}
    run = trade(table(close=prices, open=prices), forecasts, contracts=contracts, cash=1e5, jumps="real", horizon=2)
    assert run.equity["equity"][-1] == 100
    assert run.fills["symbol"].to_list() == ["F", "F"]
