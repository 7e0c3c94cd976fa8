import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skfolio.optimization import InverseVolatility, MeanRisk

import conformal_nt
from conformal_nt import RunError
from conformal_nt.sizing import SIZERS
from conformal_nt.sizing.limits import Limits
from conformal_nt.testing import check_sizer
from tests.support.markets import QUICK, favouring, noisy_predictions, only


class Halves:
    def weights(self, basket):
        return 0.5 ** np.arange(1, len(basket) + 1)


@pytest.mark.parametrize("sizer", [*SIZERS, Halves(), InverseVolatility(), "tests.sizing.test_sizers:Halves"])
def test_every_sizer_keeps_the_contract(sizer):
    check_sizer(sizer)


def test_the_contract_catches_a_sizer_with_a_memory_that_it_does_not_save():
    class Tiring:
        calls = 0

        def weights(self, basket):
            self.calls += 1
            return np.full(len(basket), 0.2 / self.calls)

    with pytest.raises(AssertionError, match="saving and loading"):
        check_sizer(Tiring())


@given(st.lists(st.sampled_from([0.0, 0.01, 0.1, 0.3, 1.0, 5.0]), min_size=1, max_size=9), st.floats(0.05, 1))
def test_the_cap_hands_the_excess_to_the_others_and_then_to_cash(raw, cap):
    expected = np.array(raw) / max(sum(raw), 1)
    for _ in raw:
        excess, expected = np.maximum(expected - cap, 0).sum(), np.minimum(expected, cap)
        free = expected * (expected < cap)
        expected += excess * free / (free.sum() or 1)
    np.testing.assert_allclose(
        Limits(1, max_weight=cap).applied(np.array(raw), listed=1), np.minimum(expected, cap), atol=1e-9
    )


def optimised(bars, **parameters):
    options = {"horizon": 21, "top_k": 4, "max_weight": 1, "all_starts": False, "start": "2000-09-01"}
    return conformal_nt.study(
        favouring(bars, "S00", "S01", "S02", "S03"), bars, sizers=[MeanRisk(**parameters)], **options
    )


def test_an_optimiser_knows_the_symbols_and_keeps_its_budget(steady_market):
    groups = {"S00": ["old"], "S01": ["old"], "S02": ["new"], "S03": ["new"], "S09": ["absent"]}
    limits = {
        "max_weights": {"S03": 0.05, "S09": 0.1},
        "groups": groups,
        "linear_constraints": ["old <= 0.1", "absent <= 0.2"],
    }
    weights = optimised(steady_market, budget=0.5, **limits).weights.pivot("symbol", index="timestamp", values="weight")
    np.testing.assert_allclose(weights.drop("timestamp").sum_horizontal(), 0.5, atol=1e-6)
    assert (weights["S00"] + weights["S01"]).max() < 0.1 + 1e-6
    assert weights["S03"].max() < 0.05 + 1e-6


@pytest.mark.parametrize("raises", [True, False])
def test_a_solver_that_fails_gives_equal_weights_and_the_verdict_says_so(steady_market, raises):
    run = optimised(steady_market, min_return=1.0, raise_on_failure=raises)
    assert run.weights["weight"].unique().to_list() == [0.25]
    assert run.verdict.startswith(f"An optimiser found no solution at {run.weights.height // 4} rebalance(s)")


def test_the_default_cap_is_three_equal_weights(steady_market):
    run = conformal_nt.study(noisy_predictions(steady_market), horizon=5, top_k=10, sizers=[Halves()])
    assert run.weights["weight"].max() == pytest.approx(0.3)


def test_each_rule_gives_the_weights_of_its_definition(steady_market):
    sizers = "equal,inverse-width,score,inverse-vol,relative-width"
    run = conformal_nt.study(
        noisy_predictions(steady_market), steady_market, horizon=5, top_k=4, max_weight=1, max_leverage=3, sizers=sizers
    )
    date = run.weights["timestamp"].max()
    daily = steady_market.with_columns(change=pl.col("close").pct_change().over("symbol")).filter(
        pl.col("timestamp") <= date
    )
    volatility = daily.group_by("symbol").agg(volatility=pl.col("change").tail(63).std())
    issued = run.intervals.filter(pl.col("timestamp") <= date, pl.col("upper").is_finite())
    median = (issued["upper"] - issued["lower"]).median()
    raw = {
        "equal": 1 + 0 * pl.col("width"),
        "inverse-width": 1 / pl.col("width"),
        "score": pl.col("prediction"),
        "inverse-vol": 1 / pl.col("volatility"),
    }
    rules = {name: rule / rule.sum() for name, rule in raw.items()} | {
        "relative-width": (median / pl.col("width")).clip(0, 3) / 4
    }
    for sizer, rule in rules.items():
        basket = only(run, "weights", sizer).filter(pl.col("weight") > 0, timestamp=date).join(volatility, on="symbol")
        np.testing.assert_allclose(basket["weight"], basket.select(rule).to_series(), 1e-9)


def test_a_frozen_quote_does_not_take_over_the_portfolio(steady_market):
    frozen = pl.when(symbol="S00").then(pl.col("close").first().over("symbol")).otherwise("close")
    bars = steady_market.select("timestamp", "symbol", close=frozen)
    predictions = noisy_predictions(bars).with_columns(
        prediction=pl.when(symbol="S00").then(0.02).otherwise("prediction")
    )
    run = conformal_nt.compare(bars, predictions=predictions, start="2000-03-01", horizon=5, top_k=3)
    assert run.weights.filter(pl.col("sizer") != "score", symbol="S00")["weight"].max() <= 0.5 + 1e-9
    assert run.summary["repairs"]["sizer_inputs_set_to_median"] > 0


def test_a_pooled_width_makes_inverse_width_equal_weight_and_the_run_says_so(steady_market):
    run = conformal_nt.study(noisy_predictions(steady_market), horizon=5, calibrator="split")
    np.testing.assert_allclose(only(run, "weights", "equal")["weight"], only(run, "weights", "inverse-width")["weight"])
    assert any("inverse-width is equal weight" in note for note in run.summary["notes"])


def test_a_risk_budget_is_kept_on_a_simulated_market_and_uses_no_leverage():
    bars = conformal_nt.simulate_bars(10, 2500, seed=8, churn=0)
    run = conformal_nt.study(
        noisy_predictions(bars, 2), bars, horizon=2, top_k=4, sizers="risk-budget", loss_budget=0.004
    )
    assert run.summary["risk_budget"]["breach_rate"] == pytest.approx(0.05, abs=0.01)
    assert run.weights.group_by("timestamp").agg(pl.col("weight").sum())["weight"].max() <= 1 + 1e-9


@pytest.mark.parametrize("weights", [[-0.1, 0.5, 0.5], [np.nan] * 3, [1.0]])
def test_impossible_weights_stop_the_run_and_name_the_sizer(market, weights):
    class Broken:
        def weights(self, basket):
            return weights

    with pytest.raises(RunError, match=r"the sizer Broken must give \d finite weights"):
        conformal_nt.compare(market, sizers=[Broken()], **QUICK)
