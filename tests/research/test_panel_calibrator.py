"""`PanelCalibrator` against `calibrate`, which sees the whole history at once."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import conformal_nt
from conformal_nt import InputError, PanelCalibrator
from conformal_nt.conformal import Calibrator
from tests.support.markets import as_futures, noisy_predictions

BARS = conformal_nt.simulate_bars(10, 260, seed=1, churn=0.5)
PREDICTIONS = noisy_predictions(BARS, 3)
FORECASTS = BARS.select("timestamp", "symbol", prediction=np.random.default_rng(0).normal(0, 0.003, BARS.height))
DATES = BARS["timestamp"].unique().sort().to_list()
GROUPS = {symbol: "AB"[number % 2] for number, symbol in enumerate(sorted(set(BARS["symbol"])))}


def between(table, first, last):
    return table.filter(pl.col("timestamp").is_between(DATES[first], DATES[last]))


def fitted(last=100, **params):
    return PanelCalibrator(3, **params).fit(between(FORECASTS, 0, last), between(BARS, 0, last))


def assert_same(found, expected):
    assert found.height
    assert_frame_equal(found, expected.select(found.columns), rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"tail": "lower", "levels": (0.8, 0.95)},
        {"calibrator": "mondrian-aci"},
        {"calibrator": "cqr", "min_train": 30, "refit_every": 50},
        {"calibrator": "split", "refresh": "fold", "pools": "group", "groups": GROUPS},
        {"prediction_kind": "score", "min_train": 30},
    ],
    ids=str,
)
def test_updates_through_saved_files_give_the_numbers_of_calibrate(params, tmp_path):
    calibrator = fitted(**params)
    found = [calibrator.intervals_.drop("actual", "fold")]
    for first, last in [(101, 101), (102, 102), (103, 180), (181, 181), (182, 259)]:
        calibrator.save(tmp_path / "saved.npz")
        calibrator = PanelCalibrator.load(tmp_path / "saved.npz")
        found.append(calibrator.update(between(FORECASTS, first, last), between(BARS, first, last)))
    groups = {"groups": pl.DataFrame({"symbol": GROUPS.keys(), "group": GROUPS.values()})} if "groups" in params else {}
    assert_same(pl.concat(found), conformal_nt.calibrate(FORECASTS, BARS, horizon=3, **params | groups).intervals)


@pytest.mark.parametrize("bars", [None, BARS, as_futures(BARS)[0]], ids=["no bars", "stocks", "futures"])
def test_a_fit_gives_the_table_of_calibrate(bars):
    predictions = between(PREDICTIONS, 40, 256)
    expected = conformal_nt.calibrate(predictions, bars, horizon=3).intervals
    assert_same(PanelCalibrator(3).fit(predictions, bars).intervals_, expected)


def test_without_bars_each_label_is_needed_only_once_it_has_matured():
    known = pl.when(pl.col("timestamp") <= DATES[97]).then("actual")
    calibrator = PanelCalibrator(3).fit(between(PREDICTIONS, 0, 100).with_columns(known))
    found = []
    for today in range(101, 130):
        forecasts, labels = between(PREDICTIONS, today, today).drop("actual"), between(PREDICTIONS, 0, today - 3)
        with pytest.raises(InputError, match=f"labels of {DATES[today - 3]} have matured"):
            calibrator.update(forecasts)
        found.append(calibrator.update(forecasts, actual=labels))
    assert_same(pl.concat(found), between(conformal_nt.calibrate(PREDICTIONS, horizon=3).intervals, 101, 129))


def test_a_vendor_that_restates_its_adjusted_closes_changes_nothing():
    def as_of(today):  # a dividend of 3% on session 103 lowers every earlier adjusted close, once it has happened
        factor = pl.when(pl.col("timestamp") < DATES[103], today >= 103).then(0.97).otherwise(1.0)
        return between(BARS, 0, today).with_columns(adj_close=pl.col("close") * factor)

    calibrator = PanelCalibrator(3).fit(between(FORECASTS, 0, 100), as_of(100))
    found = [
        calibrator.update(between(FORECASTS, day, day), between(as_of(day), day - 2, day)) for day in range(101, 112)
    ]
    expected = conformal_nt.calibrate(between(FORECASTS, 0, 111), as_of(111), horizon=3).intervals
    assert_same(pl.concat(found), between(expected, 101, 111))


def test_a_session_without_forecasts_and_a_symbol_without_a_bar_are_taken_in():
    bars = BARS.filter((pl.col("timestamp") != DATES[102]) | (pl.col("symbol") != "S00"))
    calibrator = fitted()
    assert calibrator.update(None, between(bars, 101, 101)).is_empty()
    found = calibrator.update(between(FORECASTS, 102, 102), between(bars, 102, 102))
    expected = conformal_nt.calibrate(FORECASTS.filter(pl.col("timestamp") != DATES[101]), bars, horizon=3).intervals
    assert_same(found, between(expected, 102, 102))
    assert "S00" not in found["symbol"]


def test_pandas_in_gives_pandas_out_with_the_same_index():
    def indexed(table):
        return table.to_pandas().set_index(["timestamp", "symbol"])

    calibrator = PanelCalibrator(3).fit(between(FORECASTS, 0, 100).to_pandas(), indexed(between(BARS, 0, 100)))
    today = indexed(between(FORECASTS, 101, 101))["prediction"]
    found = calibrator.update(today, indexed(between(BARS, 101, 101)))
    assert found.index.equals(today.index)
    assert list(found["lower"]) == list(fitted(101).intervals_["lower"][-len(today) :])
    assert list(calibrator.intervals_)[:2] == ["timestamp", "symbol"]


def test_a_refused_update_teaches_nothing():
    calibrator, forecasts, bars = fitted(), between(FORECASTS, 101, 101), between(BARS, 101, 101)
    split = bars.select("timestamp", "symbol", pl.col("close") / pl.when(symbol="S00").then(4).otherwise(1))
    refusals = {
        "dates must come in order, but the predictions": (between(FORECASTS, 100, 101), bars),
        "dates must come in order, but the bars": (forecasts, between(BARS, 99, 99)),
        "fitted with bars": (forecasts, None),
        "match no bar.*drop_unmatched=True": (forecasts.with_columns(pl.col("symbol").replace("S00", "X")), bars),
        'S00 -7.*jumps="splits"': (forecasts, split),
    }
    for message, tables in refusals.items():
        with pytest.raises(InputError, match=message):
            calibrator.update(*tables)
    assert_same(calibrator.update(forecasts, bars), between(fitted(101).intervals_, 101, 101))
    assert calibrator.last_date_ == DATES[101]


def test_it_follows_the_conventions_of_scikit_learn():
    calibrator = clone(fitted(levels=[0.5])).set_params(coverage=2)
    assert calibrator.get_params()["levels"] == [0.5]
    with pytest.raises(NotFittedError, match="not fitted"):
        calibrator.update(FORECASTS, BARS)
    with pytest.raises(InputError, match=r"^`coverage`: .* the value is 2"):
        calibrator.fit(FORECASTS, BARS)


def test_a_file_holds_no_code_and_replaces_no_other_file(tmp_path):
    calibrator, path = fitted(calibrator=Calibrator(3)), tmp_path / "saved"
    path.write_text("notes")
    with pytest.raises(InputError, match="not a saved PanelCalibrator"):
        calibrator.save(path)
    calibrator.save(path := tmp_path / "other")
    with pytest.raises(InputError, match="passed again: calibrator"):
        PanelCalibrator.load(path)
    today = between(FORECASTS, 101, 101), between(BARS, 101, 101)
    assert_same(PanelCalibrator.load(path, calibrator=Calibrator(3)).update(*today), calibrator.update(*today))


@pytest.mark.parametrize("has_bars", [True, False])
def test_an_update_refuses_the_predictions_that_a_fit_refuses(has_bars):
    def rows(first, last, table=PREDICTIONS):
        return between(table, first, last), between(BARS, first, last) if has_bars else None

    scores = PREDICTIONS.with_columns(prediction=50.0)
    one_date = pl.concat([between(PREDICTIONS, 0, 100), between(scores, 101, 101)])
    calibrator = PanelCalibrator(3).fit(*rows(0, 100))
    for call, tables in [
        (calibrator.update, rows(101, 101, scores)),
        (PanelCalibrator(3).fit, rows(0, 101, scores)),
        (PanelCalibrator(3).fit, rows(0, 101, one_date)),
        (lambda *given: conformal_nt.calibrate(*given, horizon=3), rows(0, 101, one_date)),
    ]:
        with pytest.raises(InputError, match="predictions are typically 50 in size"):
            call(*tables)
    assert calibrator.update(*rows(101, 101)).height


def test_weekly_bars_need_a_horizon_even_if_it_is_the_default_number():
    weekly, forecasts = (table.filter(pl.col("timestamp").dt.weekday() == 5) for table in (BARS, FORECASTS))
    assert clone(PanelCalibrator(horizon=21)).fit(forecasts, weekly).intervals_.height
    with pytest.raises(InputError, match="bars are 7 days apart"):
        clone(PanelCalibrator()).fit(forecasts, weekly)


def test_a_jump_at_a_split_ratio_stops_an_update_even_among_other_jumps():
    """In a history, such a jump is suspect only where most jumps are at one."""
    moves = {"S00": 0.5, "S01": 0.58, "S02": 1.75}
    steady = conformal_nt.simulate_bars(3, 102, churn=0).select("timestamp", "symbol", "close")
    steady = steady.with_columns(symbol="S0" + pl.col("symbol").str.slice(1), close=100 + pl.col("close") / 1000)
    forecasts = steady.select("timestamp", "symbol", prediction=0.0)
    jumped = between(steady, 101, 101).with_columns(pl.col("close") * pl.col("symbol").replace_strict(moves))
    calibrator = PanelCalibrator(3).fit(between(forecasts, 0, 100), between(steady, 0, 100))
    with pytest.raises(InputError, match=r"1 jump\(s\) are real: S00 -50%"):
        calibrator.update(between(forecasts, 101, 101), jumped)
