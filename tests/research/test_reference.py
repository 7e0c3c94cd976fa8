"""Against the published study and the independent checks, on real panels."""

import json
import runpy

import numpy as np
import polars as pl
import pytest

import conformal_nt
from tests.support.errors import refused
from tests.support.ledger import check_books
from tests.support.markets import only, rescaled, with_actions
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared
PANELS = [("etf", 21, 20), ("futures", 5, 10)]
DATA, GOLDEN = SHARED / "data", SHARED / "golden"


def outside_check(script, function):
    return runpy.run_path(str(SHARED / "checks" / script))[function]


@pytest.mark.parametrize(("panel", "horizon", "top_k"), PANELS)
def test_a_study_matches_the_published_widths_weights_returns_and_statistics(panel, horizon, top_k):
    run = conformal_nt.study(
        DATA / panel / "predictions.parquet", horizon=horizon, top_k=top_k, calibrator="mondrian", refresh="fold",
        coverage=0.8, max_weight=1, quorum=0, sessions_per_year=252,
    )  # fmt: skip
    bounded = run.intervals.filter(pl.col("upper").is_finite())
    widths = bounded.join(pl.read_csv(GOLDEN / f"{panel}_widths.csv"), on=["symbol", "fold"], how="full")
    np.testing.assert_allclose(widths["upper"] - widths["lower"], widths["width"], 0, 1e-9, equal_nan=False)

    weights, returns = (pl.read_parquet(GOLDEN / f"{panel}_{part}.parquet") for part in ("weights", "returns"))
    expected = json.loads((GOLDEN / "study.json").read_text())[panel]
    for sizer, figures in expected["sizers"].items():
        held = (
            only(run, "weights", sizer)
            .filter(pl.col("weight") > 0)
            .join(weights, on=["timestamp", "symbol"], how="full")
        )
        np.testing.assert_allclose(held["weight"], held[sizer], 0, 1e-9, equal_nan=False)
        earned = only(run, "returns", sizer).join(returns, on="timestamp", how="full").fill_null(0.0)
        np.testing.assert_allclose(earned["return"], earned[sizer], 0, 1e-9)
        if panel == "etf":  # the futures summary drops three dates on which we hold cash
            assert {name: run.summary["sizers"][sizer][name] for name in figures} == pytest.approx(figures, abs=1e-9)
    assert run.summary["ic"] == pytest.approx(expected["ic"], abs=1e-9)


@pytest.mark.parametrize(("panel", "horizon", "best_score"), [("etf", 21, 0.2384), ("futures", 5, 0.1094)])
def test_the_default_holds_for_every_symbol_and_regime(panel, horizon, best_score):
    predictions, bars = (pl.read_parquet(DATA / panel / f"{name}.parquet") for name in ("predictions", "bars"))
    run = conformal_nt.calibrate(predictions, bars, horizon=horizon, curve=False)
    scores = outside_check("score_intervals.py", "score")(run.intervals, predictions, bars, 0.9)
    assert 89.5 <= scores["coverage"] <= 90.5
    assert scores["regime_gap"] <= 1.0
    assert scores["symbol_gap"] <= 2.5
    assert 88 <= scores["stress_coverage"] <= 95
    assert scores["worst_year"] >= 85
    assert scores["unbounded"] == 0
    assert scores["interval_score"] <= best_score


@pytest.mark.parametrize(("predictions", "split"), [(None, 1), (DATA / "etf/predictions.parquet", 1), (None, 3)])
@pytest.mark.slow
def test_the_etf_books_pass_the_audit(tmp_path, predictions, split):
    before = (pl.col("timestamp") < pl.date(2015, 3, 2)) & (pl.col("symbol") < "M")
    bars = rescaled(pl.read_parquet(DATA / "etf/bars.parquet"), before, split)
    run = conformal_nt.compare(bars, predictions=predictions, out=tmp_path)
    assert ("split" in run.actions["kind"]) == (split > 1)
    assert outside_check("audit_books.py", "audit")(tmp_path, bars) == []


@pytest.mark.parametrize("panel", ["fx", "dax", "brazil"])
@pytest.mark.slow
def test_a_default_comparison_finishes_on_other_markets(panel):
    run = conformal_nt.compare(DATA / panel / "bars.parquet", sizers="inverse-width")
    assert run.equity["equity"].min() > 0
    assert run.fills.height > 1000


@pytest.mark.slow
def test_a_small_coin_account_earns_about_what_a_large_one_does():
    bars = pl.read_parquet(DATA / "crypto/bars.parquet")
    small, large = (conformal_nt.compare(bars, cash=cash, sizers="equal") for cash in (5000, 5e7))
    assert small.equity["equity"][-1] / 5000 == pytest.approx(large.equity["equity"][-1] / 5e7, rel=0.1)
    check_books(small, bars)


@pytest.mark.slow
def test_the_stock_books_agree_and_the_future_changes_nothing():
    bars = pl.read_parquet(DATA / "stocks/bars.parquet")
    whole = conformal_nt.compare(bars)
    check_books(whole, bars)
    assert whole.summary["repairs"]["stray_dates"] == 1
    assert "delisting" in whole.fills["reason"]
    early = pl.col("timestamp") <= pl.date(2015, 6, 30)
    cut = conformal_nt.compare(bars.filter(early))
    for name in ("weights", "fills", "equity"):
        assert cut.tables[name].equals(whole.tables[name].filter(early))
    assert cut.intervals.drop("actual").equals(whole.intervals.drop("actual").filter(early))


@pytest.mark.slow
def test_the_futures_books_agree_and_a_small_account_is_told_what_it_needs():
    bars, contracts = pl.read_parquet(DATA / "futures/bars.parquet"), DATA / "futures/contracts.csv"
    options = {"contracts": contracts, "horizon": 5, "top_k": 10, "sizers": "equal,inverse-width"}
    run = conformal_nt.compare(bars, cash=1e8, **options)
    check_books(run, bars, dict(pl.read_csv(contracts).select("symbol", "multiplier").rows()))
    assert run.weights.filter(timestamp=pl.date(2010, 1, 18)).is_empty()
    with refused(r"whole contracts.*needs --cash [\d,]+"):
        conformal_nt.compare(bars, **options)


@pytest.mark.parametrize(("panel", "horizon", "top_k", "budget"), [("etf", 21, 20, 0.01), ("futures", 5, 10, 0.004)])
@pytest.mark.slow
def test_a_binding_risk_budget_is_breached_as_often_as_stated(panel, horizon, top_k, budget):
    files = (DATA / panel / f"{name}.parquet" for name in ("predictions", "bars"))
    found = conformal_nt.study(*files, horizon=horizon, top_k=top_k, sizers="risk-budget", loss_budget=budget).summary[
        "risk_budget"
    ]
    assert found["binding_share"] >= 0.9
    assert 0.035 <= found["breach_rate"] <= 0.065


@pytest.mark.parametrize("selection", ["long-short", "sign"])
@pytest.mark.slow
def test_the_etf_books_pass_the_audit_with_shorts(tmp_path, selection):
    bars = pl.read_parquet(DATA / "etf/bars.parquet")
    run = conformal_nt.compare(bars, predictions=DATA / "etf/predictions.parquet", selection=selection, out=tmp_path)
    assert run.actions.filter(kind="dividend")["cash"].min() < 0
    assert outside_check("audit_books.py", "audit")(tmp_path, bars) == []


@pytest.mark.slow
def test_the_stock_books_agree_with_shorts_held_across_splits_dividends_and_halts():
    bars = pl.read_parquet(DATA / "stocks/bars.parquet").drop("adj_close", strict=False)
    halt = (pl.col("symbol") < "D") & pl.col("timestamp").is_between(pl.date(2016, 3, 1), pl.date(2016, 4, 8))
    is_session = pl.len().over("timestamp") > 100
    bars, events = with_actions(bars.filter(is_session, ~halt), 0, stated=True, rarity=10)
    run = conformal_nt.compare(bars, selection="long-short", sizers="inverse-width", top_k=30, jumps="real")
    check_books(run, bars, events=events)
    before = run.equity.select("timestamp", before=pl.col("timestamp").shift())
    shorts = run.positions.filter(pl.col("quantity") < 0).select("symbol", before="timestamp")
    on_shorts = run.actions.join(before, "timestamp").join(shorts, ["symbol", "before"])
    assert set(on_shorts["kind"]) == {"split", "dividend", "borrow"}
    covered = run.fills.filter(pl.col("quantity") > 0, reason="delisting")
    assert run.actions.filter(kind="halt").join(covered, "symbol").height > 0


@pytest.mark.parametrize("selection", ["long-short", "sign"])
@pytest.mark.slow
def test_the_futures_books_agree_with_shorts_held_across_rolls(selection):
    bars, contracts = pl.read_parquet(DATA / "futures/bars.parquet"), DATA / "futures/contracts.csv"
    options = {"contracts": contracts, "horizon": 5, "top_k": 8, "sizers": "inverse-width", "cash": 1e9, "gross": 3}
    run = conformal_nt.compare(bars, selection=selection, **options)
    check_books(run, bars, dict(pl.read_csv(contracts).select("symbol", "multiplier").rows()))
    assert run.fills.filter(reason="roll").group_by("timestamp", "symbol").first()["quantity"].max() > 0
    assert run.summary["sizers"]["inverse-width"]["avg_exposure"] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(("selection", "cash"), [("long-short", 5000), ("sign", 1e7)])
@pytest.mark.slow
def test_the_coin_books_agree_with_shorts(selection, cash):
    bars = pl.read_parquet(DATA / "crypto/bars.parquet")
    run = conformal_nt.compare(bars, selection=selection, cash=cash, top_k=8, sizers="equal,inverse-width")
    check_books(run, bars)
    assert run.positions.filter(pl.col("quantity") < 0).height > 1000


@pytest.mark.slow
def test_on_the_etf_panel_a_buffer_cuts_turnover_by_a_quarter():
    files = [DATA / "etf" / f"{name}.parquet" for name in ("bars", "predictions")]
    plain, buffered = (
        conformal_nt.compare(files[0], predictions=files[1], sizers="equal", buffer=buffer).summary["sizers"]["equal"]
        for buffer in (1, 1.5)
    )
    assert buffered["avg_turnover"] <= 0.75 * plain["avg_turnover"]


@pytest.mark.slow
def test_on_the_etf_panel_four_tranches_leave_little_to_the_luck_of_the_start_date():
    predictions, bars = (pl.read_parquet(DATA / "etf" / f"{name}.parquet") for name in ("predictions", "bars"))
    options = {"predictions": predictions, "sizers": "equal", "tranches": 4, "all_starts": False, "curve": False}
    runs = (
        conformal_nt.compare(bars, start=start, **options) for start in predictions["timestamp"].unique().sort()[:5]
    )
    assert np.std([run.summary["sizers"]["equal"]["sharpe"] for run in runs], ddof=1) <= 0.02


@pytest.mark.slow
def test_the_futures_universe_keeps_its_sharpe_ratio_when_cash_earns_interest():
    bars, contracts = DATA / "futures/bars.parquet", DATA / "futures/contracts.csv"
    options = {"contracts": contracts, "horizon": 5, "top_k": 10, "sizers": "equal", "cash": 1e8}
    free, paid = (conformal_nt.compare(bars, risk_free=rate, **options).summary["universe"] for rate in (0, 0.04))
    assert paid["sharpe"] == pytest.approx(free["sharpe"]) == pytest.approx(0.4, abs=0.1)


@pytest.mark.slow
def test_on_the_etf_panel_a_sweep_of_noise_is_luck_and_a_leak_is_called_one(tmp_path):
    given = pl.read_parquet(DATA / "etf/predictions.parquet")
    noise = given.with_columns(prediction=np.random.default_rng(0).normal(0.005, 0.01, given.height))
    leaking = given.with_columns(pl.col("prediction") + 0.1 * pl.col("actual").fill_null(0))
    lucky, leaked = (
        conformal_nt.sweep({"predictions": one, "grid": {"top_k": [10, 20]}}, out=tmp_path, jobs=1)
        for one in (noise, leaking)
    )
    assert "does not stand clear" in lucky.verdict
    assert leaked.verdict.startswith("Probable leakage")
