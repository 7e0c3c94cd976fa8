"""Small runs of `benchmarks.honesty`, with limits that allow for how few they are."""

import numpy as np
import pytest
from scipy import fft, stats

from conformal_nt.analysis.hac import slow_wave_test
from tests.support import simulations


def test_persistent_noise_seldom_ranks_returns_although_its_published_t_often_says_so():
    claimed, published = simulations.noise_ranks_returns(300, 3, 21, 63)
    assert claimed <= 0.045 < published


def test_yearly_error_bars_hold_the_true_coverage():
    assert simulations.yearly_bars_hold(100, 5, 0.4) >= 0.92


def test_a_sweep_of_noise_seldom_claims_skill():
    assert simulations.sweep_claims_skill(100, 5, 3) <= 0.05


def test_the_smallest_gap_that_a_sample_could_have_shown_is_found_about_four_times_in_five():
    assert simulations.false_winners_and_power(50, 3, 1)[2] == pytest.approx(0.8, abs=0.12)


def test_the_test_of_the_ic_is_students_on_the_slowest_cosine_waves():
    series = np.random.default_rng(0).normal(0.1, 1, 1260)
    waves = fft.dct(series, norm="ortho")[1:21]
    t, needed = slow_wave_test(series, 21)
    assert t == pytest.approx(series.mean() / np.sqrt(np.mean(waves**2) / 1260))
    assert needed == pytest.approx(stats.t.ppf(0.975, 20), abs=1e-3)
