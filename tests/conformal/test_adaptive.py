"""The default calibrator, on markets that are built to trouble it."""

import numpy as np
import pytest

from conformal_nt import InputError
from conformal_nt.conformal import BySymbol, Calibrator, Forecast, QuantileScore, preset
from conformal_nt.conformal.histogram import Histogram
from tests.conformal.sessions import forecasts_of, labels_of, run, stacked


def walk(sessions, symbols, size=0.01):
    return np.random.default_rng(0).normal(0, size, (sessions, symbols))


def noise_like(returns):
    return np.random.default_rng(1).normal(0.002, 0.003, returns.shape)


def adaptive_on(returns, horizon, has_bars=True, predictions=None, labels=None, **given):
    """The lower bounds, the upper bounds and the labels."""
    labels = labels_of(returns, horizon) if labels is None else labels
    predictions = noise_like(returns) if predictions is None else predictions
    forecasts = forecasts_of(predictions, returns if has_bars else None, **given)
    return *stacked(run(preset("adaptive", horizon, curve=False), forecasts, labels)), labels


def widths_on(returns, horizon, **given):
    lower, upper, _ = adaptive_on(returns, horizon, **given)
    return upper - lower


def test_widths_answer_a_tripling_of_volatility_within_a_week():
    returns = walk(520, 20)
    returns[500:] *= 3
    widths = widths_on(returns, horizon=21)
    assert widths[504].mean() > 1.4 * widths[499].mean()


def test_wide_ranges_widen_intervals_that_closes_alone_would_not():
    returns = walk(410, 8)
    ranges = np.abs(returns) + 0.008
    ranges[400:] *= 3
    ranges[:, 0] = np.nan  # this symbol has no highs or lows
    widths = widths_on(returns, 5, ranges=ranges)
    assert widths[405, 1:].mean() > 1.4 * widths[399, 1:].mean()
    assert np.isfinite(widths[20:]).all()


@pytest.mark.parametrize("has_bars", [True, False])
def test_a_cash_like_fund_and_a_frozen_quote_are_covered(has_bars):
    returns = walk(2500, 12)
    returns[:, 0] = 1e-4 + returns[:, 0] / 500
    returns[300:, 1] = 0
    lower, upper, labels = (part[400:-5] for part in adaptive_on(returns, 5, has_bars))
    hits, widths = (lower <= labels) & (labels <= upper), upper - lower
    assert hits[:, 0].mean() == pytest.approx(0.9, abs=0.035)
    assert hits[:, 1].mean() >= 0.9
    assert (widths > 0).all()
    assert widths[:, 1].min() > 0.5 * widths[:, 2:].min()


@pytest.mark.parametrize("factor", [1.4, 0.75])
def test_coverage_returns_within_months_when_all_errors_change_size_and_the_bars_do_not(factor):
    # Volatility sees nothing, the long pool hardly moves, and no symbol differs: only the panel's feedback can answer.
    returns = walk(1000, 100)
    labels = labels_of(returns, 1)
    labels[800:] *= factor
    lower, upper, _ = adaptive_on(returns, 1, labels=labels)
    hits = (lower <= labels) & (labels <= upper)
    assert abs(hits[800:810].mean() - 0.9) > 0.05
    assert hits[900:-1].mean() == pytest.approx(0.9, abs=0.025)


def test_a_market_in_which_nothing_moves_is_still_bounded_and_covered():
    lower, upper, labels = (part[30:-2] for part in adaptive_on(np.zeros((80, 3)), 2))
    assert ((lower <= labels) & (labels <= upper)).all()
    assert np.isfinite(upper - lower).all()


def test_a_new_listing_starts_with_a_width_like_the_others():
    returns = walk(320, 12)
    returns[:300, -1] = np.nan
    widths = widths_on(returns, horizon=5, labels=labels_of(returns, 5) + 0 * returns)
    assert widths[299:, -1] / widths[299:, :-1].mean(1) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("has_bars", [True, False])
def test_one_symbol_alone_is_covered(has_bars):
    lower, upper, labels = (part[300:-5] for part in adaptive_on(walk(2500, 1), 5, has_bars))
    assert ((lower <= labels) & (labels <= upper)).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("session", [1, 300])
def test_a_hundredfold_tick_is_forgotten_within_half_a_year(session):
    returns = walk(430, 12)
    ticked = returns.copy()
    ticked[session : session + 2, 0] = 99.0, -0.99
    plain, shocked = (widths_on(one, 5, ranges=2 * np.abs(one))[session + 126] for one in (returns, ticked))
    assert shocked == pytest.approx(plain, rel=0.15)


def test_bars_before_the_first_forecast_bound_the_first_interval_and_get_none_themselves():
    returns = walk(310, 10)
    predictions = noise_like(returns)
    predictions[:300] = predictions[:, 0] = np.nan
    lower, upper, _ = adaptive_on(returns, 5, predictions=predictions)
    assert (np.isnan(lower) == np.isnan(predictions)).all()
    assert (np.isnan(upper) == np.isnan(predictions)).all()
    assert (upper - lower)[300, 1:].mean() == pytest.approx(2 * 1.645 * 0.01 * 5**0.5, rel=0.1)


def test_once_forecasts_begin_only_their_own_labels_teach():
    returns = walk(200, 6)
    predictions, labels = noise_like(returns), labels_of(returns, 2)
    predictions[:, 0] = predictions[100:150] = np.nan
    wild = np.where(np.isnan(predictions), 5.0, labels)
    plain, changed = (widths_on(returns, 2, predictions=predictions, labels=one) for one in (labels, wild))
    np.testing.assert_array_equal(plain, changed)


def test_only_futures_have_bounds_below_a_total_loss():
    returns = walk(400, 10, size=0.2)
    coins, futures = (adaptive_on(returns, 21, floored=floored)[0] for floored in (True, False))
    assert coins[60:].min() == -1
    assert futures[60:].min() < -1
    assert (coins[:22] == -np.inf).all()  # no scores yet, so no bound


def test_skewed_outcomes_miss_equally_on_each_side():
    returns = 0.01 * (np.random.default_rng(0).exponential(size=(1200, 20)) - 1)
    lower, upper, labels = (part[200:-1] for part in adaptive_on(returns, 1))
    assert [(labels < lower).mean(), (labels > upper).mean()] == pytest.approx([0.05, 0.05], abs=0.01)


def test_a_few_months_of_rising_prices_do_not_tilt_the_first_intervals():
    returns = walk(120, 20) + 0.004
    lower, upper, _ = (part[22:] for part in adaptive_on(returns, 21, predictions=np.zeros(returns.shape)))
    assert (lower < 0).all()
    assert np.median(upper / -lower) == pytest.approx(1, abs=0.35)


def test_the_centre_follows_a_skilful_forecast_and_not_a_worthless_one():
    returns = walk(800, 20)
    labels = np.nan_to_num(labels_of(returns, 2))
    skilful = 0.8 * (labels + np.random.default_rng(2).normal(0, 0.007, labels.shape))
    found = {}
    for name, predictions in {"skilful": skilful, "worthless": skilful[::-1]}.items():
        lower, upper, _ = (part[400:-2].ravel() for part in adaptive_on(returns, 2, predictions=predictions))
        outcomes = labels[400:-2].ravel()
        assert ((lower <= outcomes) & (outcomes <= upper)).mean() == pytest.approx(0.9, abs=0.015)
        found[name] = np.polyfit(predictions[400:-2].ravel(), (lower + upper) / 2, 1)[0], (upper - lower).mean()
    assert [found["skilful"][0], found["worthless"][0]] == pytest.approx([1, 0], abs=0.1)
    assert found["skilful"][1] < 0.55 * found["worthless"][1]


def test_slots_that_are_dead_or_not_yet_listed_change_no_interval():
    returns = walk(150, 5)
    predictions, labels = noise_like(returns), labels_of(returns, 3)
    expected = stacked(run(preset("adaptive", 3), forecasts_of(predictions, returns), labels))

    def padded(table):
        return [np.append(row, np.full(session, np.nan)) for session, row in enumerate(table)]

    issued = run(preset("adaptive", 3), forecasts_of(padded(predictions), padded(returns)), padded(labels))
    np.testing.assert_allclose([one.upper[:5] for one in issued], expected[1], 1e-12)


def test_the_state_does_not_grow_with_history():
    calibrator, returns, sizes = preset("adaptive", 5), walk(600, 10), []
    for _ in range(4):
        run(calibrator, forecasts_of(noise_like(returns), returns), 2 * returns[::-1])
        sizes.append(len(calibrator.to_bytes()))
    assert sizes[-1] < 1.05 * sizes[0]


@pytest.mark.parametrize("count", [19, 200, 20_000])
def test_a_histogram_is_wider_than_the_exact_ranks_by_at_most_a_bin(count):
    scores, histogram = np.sort(np.random.default_rng(0).standard_t(3, count)), Histogram()
    histogram.add(scores)
    rank = int(np.ceil((count + 1) * 0.95 - 1e-9))
    limits = histogram.central(0.9)
    assert 1 <= limits.least / scores[-rank] < 1.006
    assert 1 <= limits.most / scores[rank - 1] < 1.006
    assert histogram.thresholds(0.95) == pytest.approx(limits.most)
    assert histogram.thresholds(1 - 0.9 / (count + 1)) == np.inf


def test_a_histogram_forgets_at_the_rate_of_its_memory():
    histogram = Histogram(memory=50)
    for score in [5.0] * 500 + [1.0] * 50:
        histogram.add(np.full(100, score))
        histogram.thresholds(0.5)
    old_share = np.exp(-1)
    assert histogram.thresholds(np.array([0.97 - old_share, 1.03 - old_share])) == pytest.approx([1, 5], rel=0.02)


def test_a_seed_of_absolute_scores_bounds_both_sides_of_a_histogram():
    calibrator = Calibrator(1, 0.8, histogram=True)
    calibrator.seed(np.linspace(0, 1, 1000))
    intervals = calibrator.issue(Forecast(np.zeros(1)))
    assert [*intervals.lower, *intervals.upper] == pytest.approx([-0.8, 0.8], abs=0.005)


@pytest.mark.parametrize(
    ("parts", "message"), [({"grouping": BySymbol()}, "one pool"), ({"score": QuantileScore()}, "one centre")]
)
def test_a_histogram_refuses_parts_that_it_cannot_serve(parts, message):
    with pytest.raises(InputError, match=message):
        Calibrator(1, histogram=True, **parts).issue(forecasts_of(np.zeros((1, 2)))[0])
