"""One-sided bounds, extra levels, and the calibration curve."""

import numpy as np
import pytest

from conformal_nt import InputError
from conformal_nt.conformal import CURVE_LEVELS, PRESETS, TAILS, Calibrator, Forecast, Tracking, preset
from tests.conformal.sessions import forecasts_of, labels_of, run, stacked


@pytest.fixture(scope="module")
def troubled():
    """Forecasts and labels with a warm start, holes, a frozen quote, a storm and an outcome under the floor."""
    rng = np.random.default_rng(0)
    returns, predictions = rng.normal(0, [[[0.01]], [[0.003]]], (2, 130, 6))
    returns[40:, 0] = 0
    returns[90:] *= 4
    labels = labels_of(returns, 2)
    predictions[:8] = predictions[rng.random(predictions.shape) < 0.05] = np.nan
    labels[rng.random(labels.shape) < 0.05] = np.nan
    labels[100, 1:3] = -1.5
    return forecasts_of(predictions, returns, floored=True), labels


@pytest.mark.parametrize(("tail", "bounds"), [("lower", (-3, np.inf)), ("upper", (-np.inf, 5)), ("both", (-5, 5))])
def test_one_tail_ranks_the_errors_on_its_own_side(tail, bounds):
    errors = [-4, -3, -2, -1, 1, 2, 3, 5, 6]
    last = run(Calibrator(1, 0.8, tail=tail), [Forecast(np.zeros(1))] * 11, [*errors, np.nan])[-1]
    assert (*last.lower, *last.upper) == bounds
    assert last.width == 2 * min(np.abs(bounds))


@pytest.mark.parametrize("errors", [np.linspace(-1, 1, 19), np.linspace(5, 6, 19), np.zeros(19)])
def test_a_bound_at_or_beyond_its_forecast_still_has_a_width_to_size_by(errors):
    last = run(Calibrator(1, 0.5, tail="lower"), [Forecast(np.zeros(1))] * 21, [*errors, np.nan])[-1]
    assert last.lower >= 0
    assert 0.5 < last.width < np.inf


def test_the_open_side_of_an_upper_bound_is_the_floor_where_there_is_one(troubled):
    lower, upper = stacked(run(preset("adaptive", 2, tail="upper"), *troubled))
    assert set(lower[np.isfinite(upper)]) == {-1}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("parts", [*({"name": name} for name in PRESETS), {"name": "adaptive", "level": "dtaci"}])
def test_extra_levels_are_nested_change_nothing_and_hold_what_the_curve_counts(troubled, parts, tail):
    forecasts, labels = troubled
    tallies = []
    issued = run(preset(horizon=2, tail=tail, levels=CURVE_LEVELS, **parts), forecasts, labels, tallies)
    alone = run(preset(horizon=2, tail=tail, curve=False, **parts), forecasts, labels)
    np.testing.assert_array_equal([one[:3] for one in issued], [one[:3] for one in alone])

    lower, upper = np.array([list(one.levels.values()) for one in issued]).transpose(2, 1, 0, 3)
    np.testing.assert_array_equal([lower[CURVE_LEVELS.index(0.9)], upper[CURVE_LEVELS.index(0.9)]], stacked(issued))
    assert not (lower[1:] > lower[:-1]).any()
    assert not (upper[1:] < upper[:-1]).any()

    judged = np.isfinite(upper if tail == "upper" else lower) & np.isfinite(labels)
    hits = judged & (lower <= labels) & (labels <= upper)
    nothing = np.zeros((2, len(CURVE_LEVELS)))
    counted = np.array([tally or nothing for tally in tallies]).transpose(1, 2, 0)
    np.testing.assert_array_equal(counted, [one.sum(axis=2)[:, : len(tallies)] for one in (judged, hits)])
    assert hits.sum() > 2000


@pytest.mark.parametrize(("misses", "excess"), [(10, 0.9), (1, 0.0), (0, -0.1)])
def test_tracking_moves_the_widths_of_another_regime_by_the_share_of_the_panel_that_missed(misses, excess):
    tracking, slots, zeros = Tracking(horizon=1), np.arange(10), np.zeros(10)
    tracking.issue(Forecast(zeros, regime=10.0), pools=1, target=0.1)
    tracking.resolve(zeros, slots, missed=slots < misses, bounded=slots >= 0, groups=0 * slots, target=0.1)
    # A new regime has no correction yet, and the symbols' corrections add up to nothing: the panel's is what is left.
    _, stretch = tracking.issue(Forecast(zeros, regime=40.0), pools=1, target=0.1)
    assert np.log(stretch).mean() == pytest.approx(0.045 * excess)  # the step that docs/intervals.md states


@pytest.mark.parametrize("name", ["adaptive", "split", "aci"])
def test_the_curve_follows_the_diagonal_on_exchangeable_data(name):
    returns, tallies = np.random.default_rng(0).normal(0, 0.01, (700, 30)), []
    run(preset(name, 1), forecasts_of(np.zeros(returns.shape), returns), labels_of(returns, 1), tallies)
    judged, hits = np.sum([tally for tally in tallies if tally], axis=0)
    assert hits / judged == pytest.approx(CURVE_LEVELS, abs=0.01)


def test_a_saved_calibrator_goes_on_with_other_levels_and_counts_the_labels_in_its_queue(troubled):
    forecasts, labels = troubled
    first, second, expected = preset("adaptive", 2), preset("adaptive", 2, levels=(0.5,)), []
    run(preset("adaptive", 2), forecasts, labels, expected)
    run(first, forecasts[:60], labels)
    second.load_bytes(first.to_bytes())
    assert list(second.issue(forecasts[60]).levels) == [0.5]
    np.testing.assert_array_equal(second.resolve(labels[58]), expected[58])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tail": "left"}, "tail must be 'both', 'lower' or 'upper'; the value is 'left'"),
        ({"levels": (0.8, 95)}, r"levels must lie between 0 and 1; the value is \(0.8, 95.0\)"),
        ({"window": -1}, "window must not be negative"),
    ],
)
def test_an_impossible_option_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        preset("adaptive", 5, **options)
