"""Every figure describes the window, and what traded in it."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import conformal_nt
from conformal_nt import InputError
from tests.support.markets import (
    QUICK,
    as_futures,
    every_option,
    in_window,
    noisy_predictions,
    only,
    signed_predictions,
    table,
    trade,
)

PLAIN = {"horizon": 5, "top_k": 3, "sizers": "equal", "all_starts": False, "curve": False}
JOBS = [conformal_nt.compare, conformal_nt.study]


@pytest.fixture(scope="module")
def bars():
    return conformal_nt.simulate_bars(12, 200, seed=4, churn=0)


def sessions(bars):
    return bars["timestamp"].unique().sort()


@pytest.fixture(scope="module")
def neutral(steady_market):
    options = {"selection": "long-short", "gross": 2, "borrow_bps": 300, "risk_free": 0.03, "benchmark": "S05"}
    return conformal_nt.compare(
        steady_market, predictions=signed_predictions(steady_market), **PLAIN | options | {"sizers": "score"}
    )


@pytest.mark.parametrize("job", JOBS)
def test_skill_from_before_the_start_is_not_certified(steady_market, job):
    start = sessions(steady_market)[300]
    skilled, noise = (noisy_predictions(steady_market, skill=skill) for skill in (0.025, 0))
    predictions = pl.concat([skilled.filter(pl.col("timestamp") < start), noise.filter(pl.col("timestamp") >= start)])
    whole, late = (job(bars=steady_market, predictions=predictions, start=one, **PLAIN) for one in (None, start))
    assert (whole.summary["signal"]["finding"], late.summary["signal"]["finding"]) == ("skill", "none")
    assert late.summary["ic"]["dates"] == 195
    assert late.calibrators["labels"].item() == 195 * 12
    assert late.summary["window"]["first"] == str(start)


@pytest.mark.parametrize("role", ["predictions", "features"])
def test_forecasts_that_end_early_end_the_window_one_holding_period_later(bars, role):
    dates, given = sessions(bars), signed_predictions(bars)
    given = given.filter(pl.col("timestamp") <= dates[150])
    options = QUICK | PLAIN | {role: given if role == "predictions" else given.rename({"prediction": "signal"})}
    whole, cut = (
        conformal_nt.compare(one, **options) for one in (bars, bars.filter(pl.col("timestamp") <= dates[155]))
    )
    assert whole.summary["window"]["last"] == str(dates[155])
    assert whole.performance.equals(cut.performance)
    assert any("The forecasts end on" in note for note in whole.summary["notes"])


@pytest.mark.parametrize("job", JOBS)
def test_nothing_after_the_end_is_in_any_figure(bars, job):
    end, predictions = sessions(bars)[172], noisy_predictions(bars)
    early = bars.filter(pl.col("timestamp") <= end)
    ended = job(bars=bars, predictions=predictions, end=end, **PLAIN)
    cut = job(bars=early, predictions=predictions.filter(pl.col("timestamp") <= end).drop("actual"), **PLAIN)
    assert ended.summary["window"] == cut.summary["window"]
    assert ended.summary["window"]["last"] == str(end)
    for name in ("signal", "universe"):
        assert ended.summary[name] == pytest.approx(cut.summary[name])
    assert ended.summary["sizers"]["equal"]["net"] == pytest.approx(cut.summary["sizers"]["equal"]["net"])
    assert ended.calibrators["labels"].equals(cut.calibrators["labels"])


def test_turnover_is_that_of_the_fills_and_falls_with_them_under_a_band(bars):
    options = PLAIN | {"top_k": 12, "selection": "rank", "sizers": "inverse-width"}
    found = []
    for band in (0, 0.1):
        run = conformal_nt.compare(bars, predictions=signed_predictions(bars), band=band, **options)
        before = run.equity.select("timestamp", before=pl.col("equity").shift())
        shares = run.fills.join(before, "timestamp").select(
            pl.col("quantity").abs() * pl.col("price") / pl.col("before")
        )
        rebalances = run.weights.filter(pl.col("timestamp") < before["timestamp"].max())["timestamp"].n_unique()
        found.append(run.summary["sizers"]["inverse-width"]["avg_turnover"])
        assert found[-1] == pytest.approx(shares.sum().item() / 2 / rebalances)
    assert found[1] < found[0] / 2


def test_a_position_that_is_never_bought_is_not_exposure():
    run = trade(table(close={"A": [10] * 4, "DEAR": [9000] * 4}), {"A": [1], "DEAR": [1]}, top_k=2, size_step=1)
    figures = run.summary["sizers"]["equal"]
    assert [figures[name] for name in ("avg_exposure", "largest_weight", "effective_names")] == [0.5, 0.5, 1]


def test_futures_at_a_gross_of_three_show_it(bars):
    futures, contracts = as_futures(bars)
    run = conformal_nt.compare(
        futures,
        predictions=signed_predictions(futures),
        contracts=contracts,
        selection="sign",
        gross=3,
        cash=1e7,
        **PLAIN,
    )
    assert run.summary["sizers"]["equal"]["avg_exposure"] == pytest.approx(3, abs=0.03)


def test_a_study_keeps_to_the_schedule_and_refuses_what_it_cannot_honour(bars):
    options = PLAIN | {"bars": bars, "predictions": signed_predictions(bars), "schedule": "monthly"}
    assert conformal_nt.study(**options).weights.equals(conformal_nt.compare(**options).weights)
    for option in ("min_fee", "band", "maintenance_margin"):
        with pytest.raises(InputError, match=f"`{option}` has no effect on `study`"):
            conformal_nt.study(**options, **{option: 0.1})


def test_labels_of_another_horizon_and_a_label_among_the_features_are_refused(steady_market):
    predictions = noisy_predictions(steady_market)
    with pytest.raises(InputError, match="pass horizon=5"):
        conformal_nt.study(predictions)
    with pytest.raises(InputError, match="actual"):
        conformal_nt.compare(steady_market, features=predictions.rename({"prediction": "signal"}), **QUICK)


@pytest.mark.parametrize("job", JOBS)
def test_the_futures_universe_earns_interest_and_keeps_its_sharpe_ratio_as_the_sizers_do(bars, job):
    futures, contracts = as_futures(bars)
    options = PLAIN | {"bars": futures, "contracts": contracts, "predictions": signed_predictions(futures), "cash": 1e7}
    free, paid = (job(risk_free=rate, **options).summary for rate in (0, 0.04))
    assert paid["universe"]["sharpe"] == pytest.approx(free["universe"]["sharpe"])
    assert 1 + paid["universe"]["ann_return"] == pytest.approx((1 + free["universe"]["ann_return"]) * 1.04, abs=0.003)
    assert paid["sizers"]["equal"]["sharpe"] == pytest.approx(free["sizers"]["equal"]["sharpe"], abs=0.01)


def test_a_book_that_holds_the_whole_universe_equally_is_the_benchmark(bars):
    options = PLAIN | {"top_k": 12, "selection": "rank", "cost_bps": 20, "cash": 1e9}
    closes = bars.with_columns(open=pl.col("close").shift().over("symbol")).drop("high", "low")
    for job in JOBS:
        figures = job(bars=closes, predictions=signed_predictions(closes), **options).summary["sizers"]["equal"]["net"]
        assert (figures["beta"], figures["alpha"], figures["tracking_error"]) == pytest.approx((1, 0, 0), abs=3e-4)


def test_alpha_beta_and_the_ratios_are_those_of_a_regression_on_the_equity_table(neutral, steady_market):
    daily = neutral.equity.join(steady_market.filter(symbol="S05"), "timestamp", maintain_order="left").select(
        own=pl.col("equity").pct_change(),
        index=pl.col("close").pct_change(),
        free=pl.col("timestamp").diff().dt.total_days() * 0.03 / 365,
    )
    own, index, free = daily.drop_nulls().to_numpy().T
    year, figures = neutral.summary["periods_per_year"], neutral.summary["sizers"]["score"]
    intercept, slope = sm.OLS(own - free, sm.add_constant(index - free)).fit().params
    active, value = sm.OLS(own - index, np.ones(len(own))).fit(), neutral.equity["equity"]
    expected = {
        "alpha": intercept * year,
        "beta": slope,
        "tracking_error": (active.scale * year) ** 0.5,
        "information_ratio": active.tvalues[0] * (year / len(own)) ** 0.5,
        "sharpe": (own - free).mean() / (own - free).std(ddof=1) * year**0.5,
        "sortino": (own - free).mean() / np.sqrt(np.mean((own - free).clip(max=0) ** 2)) * year**0.5,
        "ann_return": (value[-1] / value[0]) ** (year / len(own)) - 1,
        "max_drawdown": (value / value.cum_max()).min() - 1,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_each_sides_return_and_the_cost_of_borrowing_are_those_of_the_tables(neutral, steady_market):
    figures, year = neutral.summary["sizers"]["score"], neutral.summary["periods_per_year"]
    daily = neutral.equity.select(
        "timestamp", "interest", change=pl.col("equity").diff(), before=pl.col("equity").shift()
    )

    def yearly(frame, money):
        return (
            frame.join(daily, "timestamp").select((money / pl.col("before")).sum()).item() * year / (daily.height - 1)
        )

    after = pl.col("quantity").cum_sum().over("symbol")
    short_fills = neutral.fills.filter((after < 0) | (after - pl.col("quantity") < 0))
    shorts = neutral.positions.filter(pl.col("quantity") < 0).join(steady_market, ["timestamp", "symbol"])
    owed = shorts.group_by("timestamp").agg(owed=pl.col("quantity").dot("close"))
    owed = daily.select("timestamp").join(owed, "timestamp", "left").sort("timestamp").fill_null(0)
    borrowing = yearly(neutral.actions.filter(kind="borrow"), -pl.col("cash"))
    short_side = (
        yearly(owed.with_columns(pl.col("owed").diff()), pl.col("owed"))
        - yearly(short_fills, pl.col("quantity") * pl.col("price") + pl.col("fee"))
        - borrowing
    )
    assert figures["ann_borrow_cost"] == pytest.approx(borrowing) == pytest.approx(0.03, abs=0.001)
    assert figures["short_return"] == pytest.approx(short_side)
    total = yearly(daily.select("timestamp"), pl.col("change") - pl.col("interest"))
    assert figures["long_return"] + figures["short_return"] == pytest.approx(total)


def test_exposure_and_each_sides_losing_tail_are_those_of_the_tables(neutral):
    by_date = neutral.positions.group_by("timestamp").agg(gross=pl.col("weight").abs().sum(), net=pl.sum("weight"))
    figures = neutral.summary["sizers"]["score"]
    assert (figures["avg_exposure"], figures["avg_net_exposure"]) == pytest.approx(by_date.mean().row(0)[1:])
    judged = in_window(neutral, neutral.intervals).drop_nulls("actual").join(neutral.weights, ["timestamp", "symbol"])
    expected = [
        judged.filter(pl.col("weight") > 0).select((pl.col("actual") >= pl.col("lower")).mean()).item(),
        judged.filter(pl.col("weight") < 0).select((pl.col("actual") <= pl.col("upper")).mean()).item(),
    ]
    assert neutral.coverage.filter(by="losing tail")["coverage"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("job", JOBS)
def test_at_its_capacity_impact_takes_half_of_a_books_return(bars, job):
    options = PLAIN | {
        "bars": bars,
        "predictions": noisy_predictions(bars, skill=0.01),
        "cost_bps": 0,
    }
    options |= {"gross": 0.1, "selection": "long-short"}  # so that the account stays near its first size
    free = job(**options).summary["sizers"]["equal"]
    large = job(impact=1, cash=free["capacity"], **options).summary["sizers"]["equal"]
    assert large["net"]["ann_return"] == pytest.approx(free["net"]["ann_return"] / 2, rel=0.05)
    assert large["capacity"] == pytest.approx(free["capacity"], rel=0.05)


def test_with_every_option_on_a_study_and_a_sweep_agree_with_the_engine(bars, tmp_path):
    closes = bars.with_columns(open=pl.col("close").shift().over("symbol")).drop("high", "low")
    options = PLAIN | every_option(closes, tmp_path) | {"bars": closes, "predictions": signed_predictions(closes)}
    runs = {job.__name__: job(**options) for job in JOBS}
    tested, study = (run.summary["sizers"]["equal"] for run in runs.values())
    assert runs["study"].weights.equals(runs["compare"].weights)
    assert study["net"]["ann_return"] == pytest.approx(tested["net"]["ann_return"], abs=0.005)
    for name in ("avg_turnover", "avg_exposure", "ann_cost", "ann_borrow_cost"):
        assert study[name] == pytest.approx(tested[name], rel=0.08), name
    swept = conformal_nt.sweep(options | {"grid": {"mode": list(runs)}}, out=tmp_path / "sweep", jobs=1)
    assert dict(swept.cells.select("cell", "sharpe").rows()) == pytest.approx(
        {f"mode={name}": run.summary["sizers"]["equal"]["net"]["sharpe"] for name, run in runs.items()}
    )


def test_weekly_predictions_of_a_months_return_are_scored_by_start_date_as_they_were_held(steady_market):
    closes = steady_market.with_columns(open=pl.col("close").shift().over("symbol")).drop("high", "low")
    weekly = noisy_predictions(closes, 21, skill=0.02).drop("actual").filter(pl.col("timestamp").dt.weekday() == 5)
    run = conformal_nt.compare(closes, predictions=weekly, top_k=3, sizers="equal")
    assert only(run, "starts", "equal")["sharpe"].item() == pytest.approx(run.summary["sizers"]["equal"]["sharpe"], 0.2)


@pytest.mark.parametrize(("skill", "finding"), [(-0.012, "reversed"), (0.012, "skill"), (0.1, "leakage")])
def test_the_sentence_on_ic_names_what_was_found(steady_market, skill, finding):
    run = conformal_nt.calibrate(noisy_predictions(steady_market, skill=skill), horizon=5, curve=False)
    assert run.summary["signal"]["finding"] == finding


def test_the_worst_year_and_symbol_are_the_worst_of_the_table_that_are_large_enough(comparison):
    figures = comparison.summary["calibrators"]["adaptive"]
    for kind in ("year", "symbol"):
        groups = comparison.coverage.filter(by=kind)
        worst = groups.filter("counted").sort("coverage").select("group", "coverage").row(0)
        assert (figures[f"worst_{kind}_name"], figures[f"worst_{kind}"]) == worst
        assert figures[f"{kind}s_too_small"] == groups.height - groups["counted"].sum()


def test_the_window_ends_one_holding_period_after_the_last_forecast(steady_market):
    dates = steady_market["timestamp"].unique().sort()
    predictions = noisy_predictions(steady_market, 10).filter(pl.col("timestamp") <= dates[200])
    for schedule, sessions in ((None, 10), (3, 3), (15, 15)):
        run = conformal_nt.compare(steady_market, predictions=predictions, horizon=10, schedule=schedule, top_k=3)
        assert run.summary["window"]["last"] == str(dates[200 + sessions])
