import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import conformal_nt
from conformal_nt.analysis.hac import variance_of_sum
from conformal_nt.analysis.performance import Periods, sharpe
from conformal_nt.analysis.significance import compare_sizers, verdict
from tests.support.markets import QUICK, as_futures, in_window, noisy_predictions, only

SIZERS = ["equal", "inverse-width", "score", "inverse-vol"]


def periods(seed, count=200, edge=0.0, per_horizon=1):
    """Four correlated, fat-tailed, volatility-clustered series with one true Sharpe ratio, unless `edge` is given."""
    rng = np.random.default_rng(seed)
    volatility = np.exp(np.convolve(rng.normal(size=count + 19), np.ones(20), "valid") / 12)[:, None]
    returns = 0.005 + 0.03 * volatility * (rng.standard_t(5, (count, 1)) + 0.3 * rng.standard_t(5, (count, 4)))
    returns = returns * [1, 0.8, 1.2, 0.8] + [0, edge, 0, 0]
    zeros, traded = np.zeros(count), np.tile([0.5, 1.5, 0.5, 0.5], (count, 1))
    return Periods(np.arange(count), SIZERS, returns, 0 * returns, traded, zeros, zeros, 12.0, per_horizon)


def judge(sample, flipped=False):
    ratios = sharpe(sample.excess, 12)
    table = compare_sizers(sample, pl.DataFrame({"sharpe": [*ratios, *(-ratios if flipped else ratios)]}))
    return table, verdict(table, sample)


def test_with_no_true_difference_a_winner_is_named_in_about_one_run_in_twenty_or_fewer():
    claims = ["beats" in judge(periods(seed, 120))[1] for seed in range(150)]
    assert np.mean(claims) <= 0.07


def test_a_difference_that_lasts_for_a_horizon_is_not_counted_once_a_day():
    def sample(seed):
        rng, zeros = np.random.default_rng(seed), np.zeros(1260)
        market = rng.normal(0.0004, 0.01, (1260, 1))
        lasting = rng.normal(0, 0.001, (60, 2)).repeat(21, axis=0)
        returns = market + lasting
        return Periods(np.arange(1260), SIZERS[:2], returns, 0 * returns, 0 * returns, zeros, zeros, 252.0, 21)

    assert np.mean([judge(sample(seed))[0]["p_value"][0] <= 0.05 for seed in range(40)]) <= 0.15


def test_a_planted_difference_is_found():
    assert all("inverse-width beats equal" in judge(periods(seed, edge=0.008))[1] for seed in range(10))


def test_no_winner_is_named_unless_the_sign_holds_from_every_start():
    assert judge(periods(0, edge=0.008), flipped=True)[0]["winner"].is_null().all()
    assert "changes sign with the start date." in judge(periods(0, edge=0.008), flipped=True)[1]


def test_the_lead_is_gone_at_the_break_even_cost():
    sample = periods(0, edge=0.008)
    bps = judge(sample)[0].filter(sizer="inverse-width", baseline="equal")["break_even_bps"].item()
    ratios = sharpe(sample.gross - bps / 1e4 * sample.traded, 12)
    assert ratios[1] == pytest.approx(ratios[0], abs=0.005)


def test_a_short_run_gets_no_verdict():
    assert "too few for a test" in judge(periods(0, 200, edge=0.05, per_horizon=21))[1]


def test_a_real_edge_of_one_sizer_is_found_end_to_end():
    bars = conformal_nt.simulate_bars(20, 900, seed=2, churn=0)
    run = conformal_nt.study(noisy_predictions(bars, skill=0.05), bars, horizon=5, top_k=15)
    assert "score beats equal" in run.verdict
    assert run.comparisons.filter(sizer="score", baseline="equal").select("starts_ahead", "starts").row(0) == (5, 5)


def test_the_variance_is_newey_and_wests():
    series = np.convolve(np.random.default_rng(0).normal(size=300), np.ones(5))
    fit = sm.OLS(series, np.ones(len(series))).fit(cov_type="HAC", cov_kwds={"maxlags": 7, "use_correction": False})
    assert variance_of_sum(series - series.mean(), 7) ** 0.5 / len(series) == pytest.approx(fit.bse[0])


def test_each_start_date_equals_a_study_that_starts_there(steady_market):
    predictions, sessions = noisy_predictions(steady_market), steady_market["timestamp"].unique().sort()
    runs = [
        conformal_nt.study(predictions, horizon=5, top_k=4, start=sessions[40 + start], risk_free=0.03)
        for start in (0, 3)
    ]
    for start, run in zip((0, 3), runs, strict=True):
        expected = [figures["net"]["sharpe"] for figures in run.summary["sizers"].values()]
        assert runs[0].starts.filter(start=start)["sharpe"].to_list() == pytest.approx(expected)


def test_a_study_pays_costs_on_every_change_of_weight(steady_market):
    run = conformal_nt.study(noisy_predictions(steady_market), horizon=5, top_k=4, cost_bps=10)
    wide = (
        only(run, "weights", "score")
        .pivot("symbol", index="timestamp", values="weight")
        .fill_null(0)
        .drop("timestamp")
        .to_numpy()
    )
    returns = only(run, "returns", "score")
    np.testing.assert_allclose(
        returns["return"] - returns["net_return"], np.abs(np.diff(wide, axis=0, prepend=0)).sum(1) / 1000, atol=1e-15
    )


def test_coverage_by_group_is_what_the_intervals_table_shows(comparison):
    judged = comparison.intervals.filter(pl.col("upper").is_finite()).drop_nulls("actual")
    hit = pl.col("actual").is_between("lower", "upper").mean()
    for by, key in (("symbol", pl.col("symbol")), ("year", pl.col("timestamp").dt.year()), ("fold", pl.col("fold"))):
        expected = dict(judged.group_by(key.cast(pl.String)).agg(hit).rows())
        assert dict(comparison.coverage.filter(by=by).select("group", "coverage").rows()) == pytest.approx(expected)
    basket = judged.join(comparison.weights.filter(pl.col("weight") > 0), on=["timestamp", "symbol"], how="semi")
    assert comparison.coverage.filter(by="basket")["coverage"].item() == pytest.approx(basket.select(hit).item())
    shortfall = (pl.col("lower") - pl.col("actual")).clip(0) + (pl.col("actual") - pl.col("upper")).clip(0)
    score = judged.select((pl.col("upper") - pl.col("lower") + 20 * shortfall).mean()).item()
    assert comparison.summary["calibrators"]["adaptive"]["interval_score"] == pytest.approx(score)


def test_copies_of_one_symbol_do_not_shrink_the_error_bar(steady_market):
    one = noisy_predictions(steady_market).filter(symbol="S00")
    many = pl.concat(one.with_columns(symbol=pl.lit(f"C{number}")) for number in range(20))
    errors = [
        conformal_nt.calibrate(frame, horizon=5, calibrator="mondrian", curve=False).calibrators["error"][0]
        for frame in (one, many)
    ]
    assert errors[0] == pytest.approx(errors[1])
    assert errors[0] > 1.96 * (0.09 / one.height) ** 0.5


def test_calibrators_side_by_side_and_the_curve_equal_runs_of_their_own(steady_market):
    predictions = noisy_predictions(steady_market)
    together = conformal_nt.calibrate(predictions, steady_market, horizon=5, versus="aci")
    options = {"calibrator": "aci", "levels": [0.8], "curve": False, "start": together.summary["window"]["first"]}
    alone = conformal_nt.calibrate(predictions, steady_market, horizon=5, **options)
    judged = in_window(alone, alone.intervals).filter(pl.col("upper_80").is_finite()).drop_nulls("actual")
    assert together.calibrators["calibrator"].to_list() == ["adaptive", "aci"]
    assert together.curve.height == 18
    assert together.calibrators["coverage"][1] == alone.calibrators["coverage"].item()
    assert together.curve.filter(calibrator="aci", target=0.8)["coverage"].item() == pytest.approx(
        judged.select(pl.col("actual").is_between("lower_80", "upper_80").mean()).item()
    )


def test_gross_returns_are_about_those_of_a_free_run(market, comparison):
    free = conformal_nt.compare(market, cost_bps=0, **QUICK).summary["sizers"]["equal"]
    paid = comparison.summary["sizers"]["equal"]
    assert paid["gross"]["ann_return"] == pytest.approx(free["ann_return"], abs=0.001)
    assert paid["ann_return"] < free["ann_return"] - 0.002


def test_a_futures_study_earns_interest_on_all_its_cash_with_or_without_contracts(steady_market):
    bars, contracts = as_futures(steady_market)
    predictions, options = noisy_predictions(steady_market).drop("actual"), {"horizon": 5, "risk_free": 0.05}
    named = conformal_nt.study(predictions, bars, contracts=contracts, **options)
    assert conformal_nt.study(predictions, bars, **options).returns.equals(named.returns)
