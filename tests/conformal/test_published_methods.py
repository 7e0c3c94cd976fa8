"""The published calibrators, against plain implementations of their definitions, on a simulated panel."""

import numpy as np
import pytest

import conformal_nt
from conformal_nt.conformal import Forecast, preset
from tests.conformal.sessions import run, stacked
from tests.support import published

METHODS = {"split": published.split, "mondrian": published.mondrian, "aci": published.aci, "cqr": published.cqr}


def issued_by(calibrator, panel):
    forecasts = [
        Forecast(panel.prediction[session], q_lower=panel.q_lower[session], q_upper=panel.q_upper[session], fold=fold)
        for session, fold in enumerate(panel.fold.tolist())
    ]
    return run(calibrator, forecasts, panel.actual)


def assert_agree(found, expected):
    """An unbounded interval must be unbounded in both, and a missing one missing in both."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("horizon", "coverage"), [(1, 0.8), (21, 0.9)])
@pytest.mark.parametrize("refresh", ["session", "fold"])
@pytest.mark.parametrize("name", METHODS)
def test_a_preset_issues_the_intervals_of_its_published_method(name, refresh, horizon, coverage):
    panel = published.simulated_panel(horizon)
    expected = METHODS[name](panel, horizon, coverage, refresh)[:2]
    assert_agree(stacked(issued_by(preset(name, horizon, coverage, refresh=refresh), panel)), expected)
    assert np.isfinite(expected).mean() > 0.7


@pytest.mark.parametrize("name", ["split", "aci", "cqr"])
def test_a_fixed_calibration_set_gives_the_published_intervals_for_a_whole_fold(name):
    panel = published.simulated_panel(21)._replace(fold=np.zeros(published.SESSIONS, int))
    scores = np.random.default_rng(1).exponential(0.05, 499)
    calibrator = preset(name, 21, refresh="fold")
    calibrator.seed(scores)
    assert_agree(stacked(issued_by(calibrator, panel)), METHODS[name](panel, 21, 0.9, "fold", seed=scores)[:2])


@pytest.mark.parametrize(("gamma", "reaches_its_floor"), [(0.002, False), (0.05, True)])
def test_the_miss_rate_of_aci_follows_the_published_update(gamma, reaches_its_floor):
    panel = published.simulated_panel(5)
    *_, miss_rates = published.aci(panel, 5, 0.9, gamma=gamma)
    assert_agree([one.miss_rate for one in issued_by(preset("aci", 5, gamma=gamma), panel)], miss_rates)
    assert (miss_rates.min() == 0.001) == reaches_its_floor


@pytest.mark.parametrize("name", METHODS)
def test_calibrate_gives_a_table_of_predictions_the_intervals_of_the_published_method(name):
    panel = published.simulated_panel(5)
    rows = conformal_nt.calibrate(published.as_rows(panel), horizon=5, calibrator=name).intervals
    found = [published.as_table(rows, bound) for bound in ("lower", "upper")]
    assert_agree(found, METHODS[name](panel, 5, 0.9)[:2])
