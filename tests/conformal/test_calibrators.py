import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import conformal_nt
from conformal_nt import InputError
from conformal_nt.conformal import CURVE_LEVELS, PRESETS, TAILS, Aci, Calibrator, Forecast, QuantileScore, preset
from conformal_nt.conformal.contract import check_calibrator
from conformal_nt.conformal.pools import Pools
from tests.conformal.sessions import run
from tests.support.markets import day, noisy_predictions, table
from tests.support.shared import SHARED, needs_shared

ZERO = Forecast(np.zeros(1))


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_keeps_the_contract_with_each_tail(name, tail):
    check_calibrator(lambda: preset(name, 3, 0.85, tail=tail, curve=name == "adaptive"))


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_keeps_the_contract_when_refreshed_by_fold(name):
    check_calibrator(lambda: preset(name, 3, 0.85, refresh="fold", curve=False))


@pytest.mark.parametrize(
    "parts",
    [
        {"score": "scaled", "pools": "group", "window": 120},
        {"pools": "symbol", "level": "tracking", "window": 200},
        {"score": "quantile", "pools": "regime", "level": "aci", "levels": (0.5, 0.95)},
        {"pools": "group", "level": "dtaci", "curve": False},
    ],
)
def test_combined_parts_keep_the_contract(parts):
    check_calibrator(lambda: preset("split", 2, 0.8, **parts))


def test_the_contract_catches_a_calibrator_that_forgets_its_level():
    class Forgetful(Aci):
        saved = ()

    with pytest.raises((AssertionError, IndexError), match=r"saving and loading|index"):
        check_calibrator(lambda: Calibrator(2, level=Forgetful()))


@pytest.mark.parametrize(
    ("n", "coverage", "rank"),
    [(8, 0.9, np.inf), (9, 0.9, 9), (19, 0.9, 18), (99, 0.9, 90), (40, 0.8, 33), (99, 0.55, 55), (149, 0.82, 123)],
)
def test_the_half_width_is_the_score_of_the_conformal_rank(n, coverage, rank):
    seeded = Calibrator(1, coverage)
    seeded.seed(np.arange(1.0, n + 1))
    online = run(Calibrator(1, coverage), [ZERO] * (n + 2), [*range(1, n + 1), np.nan])
    assert seeded.issue(ZERO).upper[0] == online[-1].upper[0] == rank


@given(st.integers(0, 999), st.sampled_from([None, 1, 2, 7, 30]), st.integers(1, 99), st.booleans())
def test_pools_agree_with_sorting_everything(seed, window, percent, grouped):
    rng, pools, history = np.random.default_rng(seed), Pools(window), []
    for session in range(70):
        scores = rng.integers(-5, 20, rng.integers(1, 4 + session // 10)).astype(float)
        groups = rng.integers(0, 1 + session // 25, len(scores)) * grouped
        pools.add(scores, groups if grouped else None)
        history.append((scores, groups))
        table = pools.thresholds(np.array([[0.001], [percent / 100], [0.999]]))
        np.testing.assert_array_equal(table, [pools.thresholds(level) for level in (0.001, percent / 100, 0.999)])
        for group, threshold in enumerate(table[1]):
            kept = sorted(x for values, of in history[-(window or 99) :] for x in values[of == group])
            rank = math.ceil((len(kept) + 1) * Fraction(percent, 100))
            assert threshold == (kept[rank - 1] if rank <= len(kept) else np.inf)


@pytest.mark.parametrize(("pools", "per_session"), [(1, 900), (400, 2)])
def test_many_levels_are_read_at_once_as_they_are_one_by_one_in_large_or_many_pools(pools, per_session):
    rng, kept, levels = np.random.default_rng(0), Pools(), np.array(CURVE_LEVELS)
    for _ in range(60):
        kept.add(rng.normal(size=pools * per_session), np.arange(pools).repeat(per_session))
        np.testing.assert_array_equal(kept.thresholds(levels[:, None]), [kept.thresholds(level) for level in levels])


def test_a_label_is_judged_against_the_interval_that_was_issued_for_it():
    calibrator = preset("aci", 1, 0.8, refresh="fold", gamma=0.1)
    calibrator.seed(np.arange(1.0, 10.0))
    issued = run(calibrator, [ZERO] * 7, [8.5, 8.5, 8.5, 1, 1, 1, 1])
    assert [one.miss_rate for one in issued] == pytest.approx([0.2, 0.2, 0.12, 0.04, 0.06, 0.08, 0.1])
    assert [one.upper[0] for one in issued] == [8, 8, 9, np.inf, np.inf, np.inf, 9]


def test_the_queue_refuses_a_label_that_is_early_or_skipped():
    calibrator = Calibrator(2)
    calibrator.issue(ZERO)
    with pytest.raises(InputError, match="no label is due"):
        calibrator.resolve(np.zeros(1))
    calibrator.issue(ZERO)
    calibrator.issue(ZERO)
    with pytest.raises(InputError, match="resolve the labels"):
        calibrator.issue(ZERO)


@pytest.mark.parametrize("calibrator", ["aci", "mondrian-aci", "adaptive"])
def test_a_huge_residual_first_matters_a_horizon_and_one_session_later(steady_market, calibrator):
    predictions = noisy_predictions(steady_market)
    sessions = predictions["timestamp"].unique().sort()
    predictions = predictions.filter(pl.col("timestamp") != sessions[302])  # a holiday inside the window
    shocked = predictions.with_columns(actual=pl.when(timestamp=sessions[300]).then(9.0).otherwise("actual"))
    plain, changed = (
        conformal_nt.calibrate(frame, horizon=5, calibrator=calibrator).intervals for frame in (predictions, shocked)
    )
    assert plain.filter(plain["upper"] != changed["upper"])["timestamp"].min() == sessions[300 + 5 + 1 + 1]


def test_crossed_quantiles_are_swapped_and_an_empty_interval_collapses_and_both_are_counted():
    def issue(low, high, correction):
        calibrator = Calibrator(1, score=QuantileScore())
        calibrator.seed(np.full(20, correction))
        intervals = calibrator.issue(Forecast(np.array([0.01]), q_lower=np.array([low]), q_upper=np.array([high])))
        return intervals.lower[0], intervals.upper[0], intervals.crossed

    assert issue(0.02, 0.01, 0.0) == (0.01, 0.02, 1)
    assert issue(-0.01, 0.01, -0.02) == (0.0, 0.0, 1)


def test_crossed_bounds_never_give_a_negative_or_enormous_weight(steady_market):
    predictions = noisy_predictions(steady_market).with_columns(q_lower=-0.3, q_upper=0.3)
    narrow = (
        pl.when(symbol="S03").then(0.01).otherwise("q_lower"),
        pl.when(symbol="S03").then(-0.01).otherwise("q_upper"),
    )
    result = conformal_nt.study(
        predictions.with_columns(q_lower=narrow[0], q_upper=narrow[1]), horizon=5, top_k=6, calibrator="cqr"
    )
    assert result.summary["repairs"]["crossed_bounds_repaired"] > 400
    assert result.weights["weight"].is_between(0, 0.5).all()
    assert "S03" not in result.weights["symbol"]


def test_a_short_history_is_unbounded_is_reported_and_changes_no_other_symbol():
    actual = np.random.default_rng(0).normal(0, 0.02, 205).tolist()
    first = {"A": 0, "B": 200, "C": 204}
    frame = table(
        prediction={symbol: [None] * start + [0.01] * (205 - start) for symbol, start in first.items()},
        actual=dict.fromkeys(first, actual),
    )
    options = {"horizon": 1, "calibrator": "mondrian"}
    together, alone = conformal_nt.study(frame, **options), conformal_nt.study(frame.filter(symbol="A"), **options)
    assert together.intervals.filter(symbol="A").equals(alone.intervals)
    assert together.intervals.filter(pl.col("symbol") != "A")["upper"].is_infinite().all()
    assert together.summary["repairs"]["unbounded_intervals"] == 6
    assert together.weights["symbol"].unique().to_list() == ["A"]
    with pytest.raises(InputError, match="nothing traded: no interval was bounded"):
        conformal_nt.study(frame.filter(pl.col("timestamp") >= day(200)), **options)


def test_regimes_come_from_the_users_series_as_it_stood_at_the_decision(steady_market):
    predictions = noisy_predictions(steady_market)
    stormy = (pl.col("timestamp").rank("dense") // 30) % 2
    series = predictions.select("timestamp", value=10.0 + 20 * stormy).unique()
    predictions = predictions.with_columns(actual=pl.col("actual") * (1 + 4 * stormy))
    intervals = conformal_nt.calibrate(predictions, horizon=5, calibrator="regime", regime=series).intervals
    late = (
        intervals.join(series, on="timestamp")
        .tail(2400)
        .group_by("value")
        .agg(w=(pl.col("upper") - pl.col("lower")).mean())
    )
    calm, storm = late.sort("value")["w"]
    assert storm > 3 * calm


def test_the_users_groups_each_get_their_own_pool(steady_market):
    groups = pl.DataFrame({"symbol": steady_market["symbol"].unique().sort(), "sector": ["a", "b", "c"] * 4})
    intervals = conformal_nt.calibrate(
        noisy_predictions(steady_market), horizon=5, calibrator="split", pools="group", groups=groups
    ).intervals
    last = (
        intervals.tail(12)
        .join(groups, on="symbol")
        .select("sector", width=(pl.col("upper") - pl.col("lower")).round(9))
    )
    assert last.unique().height == last["width"].n_unique() == 3


def test_a_saved_state_is_refused_by_a_different_calibrator_and_junk_is_refused():
    with pytest.raises(InputError, match="another calibrator"):
        preset("aci", 5).load_bytes(preset("aci", 21).to_bytes())
    with pytest.raises(InputError, match="another calibrator"):
        preset("aci", 5).load_bytes(preset("aci", 5, tail="lower").to_bytes())
    with pytest.raises(InputError, match="not a state saved"):
        preset("aci", 5).load_bytes(b"\x80\x04K\x01.")


@needs_shared
@pytest.mark.parametrize("name", ["split", "aci", "cqr"])
def test_the_fold_of_2020_matches_the_published_intervals(name):
    given, fold = (pl.read_parquet(SHARED / f"golden/fold2020_{part}.parquet") for part in ("calibration", "intervals"))
    low, high = ("q_lower", "q_upper") if name == "cqr" else ("prediction", "prediction")
    calibrator = preset(name, 21, refresh="fold")
    calibrator.seed(np.maximum(given[low] - given["actual"], given["actual"] - given[high]).to_numpy())
    column = {name: fold.sort("timestamp", "symbol")[name].to_numpy().reshape(252, 60) for name in fold.columns[2:]}
    forecasts = [
        Forecast(p, None, a, b)
        for p, a, b in zip(column["prediction"], column["q_lower"], column["q_upper"], strict=True)
    ]
    issued = run(calibrator, forecasts, column["actual"])
    np.testing.assert_allclose([one.lower for one in issued], column[f"{name}_lower"], 0, 1e-9)
    np.testing.assert_allclose([one.upper for one in issued], column[f"{name}_upper"], 0, 1e-9)
    if name == "aci":
        np.testing.assert_allclose([one.miss_rate for one in issued], column["aci_alpha"][:, 0], 0, 1e-9)
