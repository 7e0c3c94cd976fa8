"""The loss bound, against a plain rewrite of its recipe and against the tests' textbook forms."""

import math
import runpy
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import conformal_nt
from conformal_nt import InputError
from conformal_nt.analysis.risk_backtest import christoffersen, kupiec, traffic_light
from conformal_nt.bounds.loss_bound import Close, LossBound
from conformal_nt.bounds.replay import BoundReplay
from conformal_nt.cli import main
from conformal_nt.forecast.history import History
from tests.support.markets import QUICK
from tests.support.shared import SHARED, needs_shared

BARS = conformal_nt.simulate_bars(8, 1500, seed=2, churn=0)
CLOSES = BARS.pivot("symbol", index="timestamp", values="close")
DATES, SYMBOLS = CLOSES["timestamp"], CLOSES.columns[1:]
RETURNS = np.nan_to_num(CLOSES.select(pl.exclude("timestamp").pct_change()).to_numpy())
FIRST, EVERY = 300, 20
TARGETS = np.random.default_rng(0).normal(0.05, 0.15, ((len(DATES) - FIRST) // EVERY, len(SYMBOLS)))
WIDE = pl.DataFrame(TARGETS, SYMBOLS).insert_column(0, DATES[FIRST::EVERY])
LONG = WIDE.unpivot(index="timestamp", variable_name="symbol", value_name="weight")


@pytest.fixture(scope="module")
def run():
    return conformal_nt.risk(LONG, BARS)


def plain_scale(past):
    sizes, ages = np.abs(past) - 0.25 * past, np.arange(len(past))[::-1]
    sizes = np.minimum(sizes, 20 * sizes.mean())
    return np.mean([np.average(sizes, weights=(1 - 1 / span) ** ages) for span in (5, 21, 252)])


@pytest.mark.parametrize("level", [0.95, 0.99])
def test_the_bound_is_that_of_the_recipe_written_plainly(run, level):
    rate, correction, scores, outcomes, expected = 1 - level, 0.0, [], [], []
    for today, weights in enumerate(TARGETS.repeat(EVERY, axis=0)[:-1], FIRST):
        scale = plain_scale(RETURNS[max(today - 999, 0) : today + 1] @ weights)
        pool = sorted(scores[-1260:])
        tail = pool[math.ceil((len(pool) + 1) * level - 1e-9) - 1 :] or [math.inf]
        stretch = math.exp(correction)
        var, loss = tail[0] * scale * stretch, -RETURNS[today + 1] @ weights
        expected.append((var, np.mean(tail) * scale * stretch, loss))
        if outcomes:  # yesterday's bound has just been judged, and affects tomorrow's
            score, earlier_var, earlier_loss = outcomes.pop()
            scores.append(score)
            if earlier_var < math.inf:
                step = 0.005 * ((earlier_loss > earlier_var) - rate) / math.sqrt(rate * level)
                correction = float(np.clip(correction + step, -0.5, 0.5))
        outcomes.append((loss / scale / stretch, var, loss))
    found = run.risk.filter(level=level).select("var", "es", "loss").to_numpy()
    np.testing.assert_allclose(found[260:-1], expected[260:], rtol=1e-9)
    assert (
        found[:250, 0] >= np.nan_to_num(expected, posinf=0)[:250, 0] - 1e-12
    ).all()  # the market's start only widens


def test_the_future_changes_no_earlier_bound(run):
    cut = DATES[900]
    later = pl.col("timestamp") > cut
    bars = BARS.with_columns(
        pl.when(later)
        .then(pl.col("open", "high", "low", "close") ** 1.01)
        .otherwise(pl.col("open", "high", "low", "close"))
    )
    other = conformal_nt.risk(LONG.with_columns(pl.when(later).then(-pl.col("weight")).otherwise("weight")), bars)
    assert_frame_equal(*(one.risk.filter(~later).drop("loss") for one in (other, run)), check_exact=True)
    assert_frame_equal(conformal_nt.risk(LONG, BARS, end=cut).risk.drop("loss"), run.risk.filter(~later).drop("loss"))


def test_wide_pandas_and_several_books_give_the_same_bounds(run):
    indexed = LONG.to_pandas().set_index(["timestamp", "symbol"])["weight"].rename("w")
    for weights in (WIDE.to_pandas().set_index("timestamp"), indexed):
        assert_frame_equal(conformal_nt.risk(weights, BARS).risk, run.risk)
    doubled = WIDE.with_columns(pl.col(SYMBOLS) * 2, sizer=pl.lit("doubled"))
    both = conformal_nt.risk(pl.concat([WIDE.with_columns(sizer=pl.lit("book")), doubled]), BARS)
    assert_frame_equal(both.risk.filter(sizer="book"), run.risk)
    np.testing.assert_allclose(both.risk.filter(sizer="doubled")["var"], 2 * run.risk["var"])


def test_a_runs_bound_is_that_of_its_own_positions(steady_market):
    run = conformal_nt.compare(steady_market, selection="long-short", **QUICK)
    again = conformal_nt.risk(run.positions.drop("quantity"), steady_market).risk
    assert again["var"].count() > again.height / 2
    order = ("timestamp", "sizer", "level")
    assert_frame_equal(again.sort(order), run.risk.filter(pl.col("timestamp") >= again["timestamp"][0]).sort(order))


def test_before_it_has_enough_scores_it_says_so():
    short = conformal_nt.risk(WIDE[:1].with_columns(timestamp=DATES[0]), BARS, end=DATES[35])
    assert short.risk["var"].count() == 0
    assert "no record yet" in short.verdict


def test_weights_dated_on_a_weekend_start_at_the_next_close():
    monday = next(date for date in DATES[400:] if date.weekday() == 0)
    weights = WIDE[:1].with_columns(timestamp=pl.lit(monday).dt.offset_by("-1d"))
    assert conformal_nt.risk(weights, BARS, end=DATES[420]).summary["window"]["first"] == str(monday)


def test_a_hedge_has_a_negative_share_of_the_bound():
    bars = pl.concat([BARS, BARS.filter(symbol="S0").with_columns(symbol=pl.lit("TWIN"))])
    weights = pl.DataFrame({"timestamp": DATES[FIRST], "symbol": ["S0", "TWIN", "Cash"], "weight": [1.0, -0.2, 0.2]})
    shares = conformal_nt.risk(weights, bars, end=DATES[500]).risk_shares
    assert dict(shares.select("symbol", "share").rows()) == pytest.approx({"S0": 1.25, "TWIN": -0.25})


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (LONG.with_columns(pl.col("weight") * 100), {}, "shares of equity"),
        (LONG.with_columns(pl.col("symbol").replace("S1", "XYZ")), {}, "no bars .* XYZ"),
        (pl.concat([LONG, LONG[:1]]), {}, "duplicate keys"),
        (LONG.with_columns(pl.col("weight").shift()), {}, "needs a weight"),
        (LONG.with_columns(pl.col("timestamp").dt.offset_by("20y")), {}, "after the last bar"),
        (LONG, {"top_k": 3}, "`top_k` has no effect on `risk`"),
    ],
)
def test_weights_that_would_give_a_wrong_bound_are_refused(weights, options, message):
    with pytest.raises(InputError, match=message):
        conformal_nt.risk(weights, BARS, **options)


def test_the_command_writes_a_folder_that_opens(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    WIDE.write_csv("weights.csv", separator=";")
    BARS.write_parquet("bars.parquet")
    monkeypatch.setattr(sys, "argv", ["conformal-nt", "risk", "weights.csv", "--bars", "bars.parquet", "--out", "out"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    assert "loss bound" in capsys.readouterr().out
    assert_frame_equal(conformal_nt.read_run("out").risk, run.risk)


def test_the_coverage_tests_are_the_likelihood_ratio_tests_of_scipy():
    breached = np.random.default_rng(1).random(900) < 0.08
    count = int(breached.sum())
    unconditional = stats.power_divergence([count, 900 - count], [45, 855], lambda_="log-likelihood")
    pairs = stats.contingency.crosstab(breached[:-1], breached[1:]).count
    independence = stats.chi2_contingency(pairs, correction=False, lambda_="log-likelihood")
    assert (kupiec(count, 900, 0.05), christoffersen(breached)) == pytest.approx((unconditional[1], independence[1]))
    zones = [traffic_light(np.arange(250) < breaches, 0.01) for breaches in (4, 5, 9, 10)]
    assert zones == ["green", "yellow", "yellow", "red"]


@pytest.mark.parametrize("selection", ["rank", "long-short"])
def test_a_volatility_target_is_realised(selection):
    options = {"sizers": ["equal"], "target_vol": 0.08, "max_leverage": 3, "all_starts": False} | QUICK
    equity = conformal_nt.compare(BARS, selection=selection, **options).equity["equity"]
    assert 0.07 < equity.pct_change().std() * 261**0.5 < 0.09


@needs_shared
@pytest.mark.parametrize(("panel", "kind"), [("etf", "long-short"), ("crypto", "long"), ("stocks", "min-variance")])
def test_the_bound_holds_on_real_books(panel, kind):
    check, path = runpy.run_path(str(SHARED / "checks/score_risk.py")), SHARED / "data" / panel / "bars.parquet"
    weights = check["book"](kind, bars := pl.read_parquet(path))
    scores = check["score"](conformal_nt.risk(weights, path).risk, weights, bars)
    assert 4.6 <= scores[0.95]["breach_rate"] <= 5.4
    assert 0.7 <= scores[0.99]["breach_rate"] <= 1.3


def bounds_in_blocks(block, first_held):
    bound, weights = LossBound(2, [0.95, 0.99]), np.random.default_rng(3).normal(0, 0.2, (len(RETURNS), 2, 3))
    bound.block = block
    replay = BoundReplay(bound, History())
    for day, returns in enumerate(RETURNS[:1300]):
        replay.add_returns(np.arange(len(SYMBOLS)), returns, returns.mean())
        slots = (np.arange(3) + day // 40) % len(SYMBOLS)
        replay.add_close(Close(day, [(slots, own) for own in weights[day]] if day >= first_held else ()))
    return [np.array(field) for field in zip(*replay.take_bounds(), strict=True)]


def test_blocks_of_any_length_give_the_bounds_of_one_session_at_a_time():
    one_by_one = bounds_in_blocks(1, first_held=150)
    for block in (37, 1300):
        for found, expected in zip(bounds_in_blocks(block, first_held=150), one_by_one, strict=True):
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_a_young_books_shortfall_is_as_far_beyond_its_bound_as_the_markets():
    """Up to 198 scores a book's own 99% tail is one score, so its own shortfall would equal its bound."""
    bound, returns = LossBound(1, [0.99]), np.random.default_rng(0).normal(0, 0.01, (2, 700))
    returns[0, 560] = -0.08  # a loss that takes the book's own bound past the market's shortfall
    closes = [Close(day, [(np.array([0]), np.array([1.0]))] if day >= 500 else ()) for day in range(700)]
    young = bound.advance(closes, returns, returns[1])[610:690]
    assert all(one.es > 1.01 * one.var for one in young)
