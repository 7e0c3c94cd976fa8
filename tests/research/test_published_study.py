"""The published sizing study, against a plain implementation of it, on a simulated panel."""

from typing import NamedTuple

import numpy as np
import pytest

import conformal_nt
from tests.support import published

COVERAGE, TOP_K = 0.8, 6
each_sizer = pytest.mark.parametrize("sizer", ["equal", "inverse-width", "score"])


class Study(NamedTuple):
    """The package's run, and what the plain implementation starts from."""

    run: conformal_nt.Run
    panel: published.Panel
    horizon: int
    widths: np.ndarray
    rebalances: np.ndarray

    def weights(self, sizer):
        return published.weights(self.panel, self.widths, self.rebalances, TOP_K, sizer)

    def returns(self, sizer):
        return published.period_returns(self.panel, self.rebalances, self.weights(sizer))


# The IC's lags come from the number of dates at the short horizon, and from the labels' overlap at the long one.
@pytest.fixture(scope="module", params=[3, 10], ids="horizon {}".format)
def study(request):
    horizon = request.param
    panel = published.simulated_panel(horizon)
    # The published study has no cap on weights, no quorum and no costs.
    run = conformal_nt.study(
        published.as_rows(panel), horizon=horizon, top_k=TOP_K, calibrator="mondrian", refresh="fold",
        coverage=COVERAGE, max_weight=1, quorum=0, cost_bps=0, sessions_per_year=published.SESSIONS_PER_YEAR,
    )  # fmt: skip
    lower, upper = published.mondrian(panel, horizon, COVERAGE, "fold")
    return Study(run, panel, horizon, upper - lower, published.rebalances(panel, horizon))


def test_each_symbol_has_the_published_width_in_each_fold_and_none_in_the_first(study):
    widths = published.as_table(study.run.intervals, "upper") - published.as_table(study.run.intervals, "lower")
    np.testing.assert_allclose(widths, study.widths, rtol=0, atol=1e-9)
    assert not np.isfinite(widths[study.panel.fold == 0]).any()


@each_sizer
def test_a_sizer_holds_the_published_weights_on_the_published_dates(study, sizer):
    found = np.nan_to_num(published.as_table(study.run.weights.filter(sizer=sizer), "weight"))
    expected = np.zeros(found.shape)
    expected[study.rebalances] = study.weights(sizer)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
    members = set(np.count_nonzero(study.weights(sizer), axis=1))
    assert members > {0, TOP_K}, "the panel must have full baskets, partial ones and dates in cash"


@each_sizer
def test_a_period_earns_the_sum_of_its_weights_times_their_labels(study, sizer):
    found = study.run.returns.filter(sizer=sizer)
    assert found["timestamp"].to_list() == published.DATES[study.rebalances].tolist()
    np.testing.assert_allclose(found["return"], study.returns(sizer), rtol=0, atol=1e-9)


@each_sizer
def test_the_summary_has_the_published_statistics(study, sizer):
    expected = published.statistics(study.returns(sizer), study.weights(sizer), study.horizon)
    found = study.run.summary["sizers"][sizer]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_the_summary_has_the_published_ic_and_its_newey_west_t(study):
    expected = published.information_coefficient(study.panel, study.horizon)
    assert study.run.summary["ic"] == pytest.approx(expected, abs=1e-9)
    assert expected["dates"] < published.SESSIONS, "the panel must have dates with too few symbols"
