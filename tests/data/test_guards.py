import numpy as np
import polars as pl
import pytest

import conformal_nt
from tests.support.errors import refused
from tests.support.markets import noisy_predictions, write_registry

PREDICTION, ACTUAL = pl.col("prediction"), pl.col("actual")
SCORES = {
    "ranks": PREDICTION.rank().over("timestamp"),
    "z-scores": (PREDICTION - PREDICTION.mean()) / PREDICTION.std(),
    "per cents": 100 * PREDICTION,
}


@pytest.fixture(scope="module")
def predictions(steady_market):
    return noisy_predictions(steady_market)


@pytest.mark.parametrize("score", SCORES.values(), ids=SCORES)
def test_scores_are_refused_as_returns_with_or_without_bars(steady_market, predictions, score):
    scores = predictions.with_columns(prediction=score)
    with refused("--prediction-kind score"):
        conformal_nt.calibrate(scores, horizon=5)
    with refused("--prediction-kind score"):
        conformal_nt.compare(steady_market, predictions=scores.drop("actual"), horizon=5)


def test_scores_map_to_returns_in_their_own_order_whatever_their_unit(steady_market):
    skilled = noisy_predictions(steady_market, skill=0.02)
    options = {"horizon": 5, "prediction_kind": "score", "min_train": 30, "curve": False}
    first, *others = (
        conformal_nt.calibrate(skilled.with_columns(prediction=score), **options) for score in SCORES.values()
    )
    assert all(other.intervals.equals(first.intervals) for other in others)
    last = first.intervals.tail(12)["prediction"]
    assert np.array_equal(last.arg_sort(), skilled.tail(12)["prediction"].arg_sort())
    assert 0.001 < last.std() < 0.02
    assert first.summary["calibrators"]["adaptive"]["coverage"] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("change", "horizon", "message"),
    [
        ({}, 21, "matches a horizon of 5: pass --horizon 5"),
        ({}, 4, "pass --horizon 5"),
        ({"actual": 100 * ACTUAL}, 5, "it is in per cent"),
        ({"actual": ACTUAL.shuffle(0)}, 5, "no other horizon or unit explains it"),
        ({"symbol": pl.col("symbol").replace("S01", "NOPE")}, 5, r"1 symbol\(s\) match no bar .*NOPE"),
        ({"timestamp": pl.col("timestamp") + pl.duration(days=1)}, 5, r"date\(s\) match no bar .*2000-01-08"),
    ],
)
def test_predictions_that_do_not_fit_the_bars_are_refused_with_the_cause(
    steady_market, predictions, change, horizon, message
):
    with refused(message):
        conformal_nt.compare(steady_market, predictions=predictions.with_columns(**change), horizon=horizon)


def test_unmatched_predictions_can_be_dropped_and_are_counted(steady_market, predictions):
    run = conformal_nt.study(
        predictions, steady_market.filter(pl.col("symbol") != "S01"), horizon=5, drop_unmatched=True
    )
    assert run.summary["repairs"]["predictions.unmatched_rows_dropped"] == 495
    holed = conformal_nt.study(predictions, steady_market.with_row_index().filter(pl.col("index") != 900), horizon=5)
    assert holed.summary["repairs"]["predictions_without_a_bar"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topk": 3}, "--topk is not an option; did you mean --top-k"),
        ({"coverage": 90}, r"--coverage: expected `float` < 1.*90"),
        ({"refresh": "daily"}, "--refresh: expected one of session, fold"),
        ({"calibrator": "magic"}, "--calibrator: expected one of adaptive"),
        ({"sizers": "equal,equal"}, "each needs its own name"),
        ({"sizers": "nowhere:Sizer"}, "cannot load 'nowhere:Sizer'"),
        ({"risk_free": 4}, "a fraction such as 0.04"),
        ({"risk_free": pl.DataFrame({"date": ["2000-01-03"], "rate": [0.25]})}, "pass --risk-free-unit"),
        ({"pools": "group"}, "needs --groups"),
    ],
)
def test_a_bad_option_is_named_with_its_rule(steady_market, options, message):
    with refused(message):
        conformal_nt.compare(steady_market, **options)


def test_a_sizer_that_needs_bars_says_so(predictions):
    with refused("pass --bars"):
        conformal_nt.study(predictions, horizon=5, sizers="inverse-vol")


def test_without_bars_labels_longer_than_the_horizon_are_refused(steady_market):
    with refused("pass --horizon 42"):
        conformal_nt.calibrate(noisy_predictions(steady_market, horizon=42))


def test_a_run_logs_newest_first_folds_run_in_time_order_and_the_choice_is_disclosed(tmp_path, predictions):
    fold = (pl.col("timestamp").rank("dense") // 100).cast(pl.Int64)
    (tmp_path / "predictions/p").mkdir(parents=True)
    predictions.select(
        pl.col("timestamp").cast(pl.Datetime), product="symbol", y_score=PREDICTION, y_true=ACTUAL, fold_id=4 - fold
    ).write_parquet(tmp_path / "predictions/p/predictions.parquet")
    write_registry(tmp_path, {"p": "fwd_ret_5d"})
    options = {"horizon": 5, "calibrator": "mondrian", "refresh": "fold"}
    logged = conformal_nt.study(tmp_path, label="fwd_ret_5d", **options)
    assert logged.weights.equals(conformal_nt.study(predictions.with_columns(fold=fold), **options).weights)
    assert "conditional" in logged.html()
