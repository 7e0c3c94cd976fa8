"""Calibrators that an earlier release saved go on."""

import numpy as np
import pytest

from conformal_nt import InputError
from conformal_nt.conformal import Aci, BySymbol, Calibrator, Forecast, ScaledScore, Tracking, preset
from conformal_nt.state import pack, unpack
from tests.support.released import FORMAT_1


def saved(name):
    return (FORMAT_1 / f"calibrator-{name}.npz").read_bytes()


def continued(calibrator, state):
    """The bounds that a calibrator goes on to issue from a state saved after 100 sessions."""
    given, issued = np.load(FORMAT_1 / "calibrators.npz"), []
    calibrator.load_bytes(state)
    for session in range(100, 130):
        centre = given["prediction"][session]
        intervals = calibrator.issue(Forecast(centre, given["returns"][session], centre - 0.02, centre + 0.03))
        issued.append((intervals.lower, intervals.upper))
        calibrator.resolve(given["actual"][session - 3])
    return np.array(issued)


def released(name):
    """The bounds that it went on to issue in its own release."""
    return np.load(FORMAT_1 / "calibrators.npz")[name]


def assert_like_the_released_default(bounds):
    ratios = bounds / released("adaptive")
    assert 0.6 < ratios.min() <= ratios.max() < 1.5
    assert ratios.mean() == pytest.approx(1, abs=0.1)


def remixed(parts="ScaledScore Pooled Tracking", window=756, refresh="session", **fields):
    """The saved default, as format 1 would have written it with other options."""
    recipe = f"{parts}, horizon 3, coverage 0.9, window {window}, refresh {refresh}"
    return pack(unpack(saved("adaptive")) | {"recipe": recipe} | fields)


def default_scores():
    ring = unpack(saved("adaptive"))["pools"]["ring"]
    return np.sort(ring[np.isfinite(ring)])


@pytest.mark.parametrize("name", ["split", "mondrian", "aci", "mondrian-aci", "regime", "cqr"])
def test_a_published_calibrator_of_format_1_issues_what_it_would_have(name):
    np.testing.assert_allclose(continued(preset(name, 3), saved(name)), released(name), rtol=1e-12)


@pytest.mark.parametrize(
    "calibrator",
    [
        preset("adaptive", 3),
        preset("adaptive", 3, window=756),
        Calibrator(3, score=ScaledScore(3), level=Tracking(3), window=756),
    ],
    ids=["the preset", "with its old window", "by hand"],
)
def test_the_default_of_format_1_goes_on_at_once_with_intervals_like_its_own(calibrator):
    assert_like_the_released_default(continued(calibrator, saved("adaptive")))


def test_a_migrated_default_saves_and_loads_again():
    first, second = preset("adaptive", 3), preset("adaptive", 3)
    first.load_bytes(saved("adaptive"))
    np.testing.assert_array_equal(continued(second, first.to_bytes()), continued(first, saved("adaptive")))


def test_a_scaled_score_with_other_pools_and_another_level_goes_on():
    by_symbol = unpack(saved("adaptive"))["pools"]
    by_symbol |= {"ring": by_symbol["ring"].repeat(4, axis=0), "counts": by_symbol["counts"].repeat(4)}
    state = remixed("ScaledScore BySymbol Aci", pools=by_symbol, level={"miss_rates": np.full(4, 0.1)})
    calibrator = Calibrator(3, score=ScaledScore(3), grouping=BySymbol(), level=Aci(0.001), window=756)
    assert_like_the_released_default(continued(calibrator, state))


@pytest.mark.parametrize("name", ["adaptive", "split"])
def test_a_scaled_score_with_an_expanding_pool_goes_on(name):
    settled = np.concatenate(([-np.inf], default_scores(), [np.inf]))[None]
    pools = {"ring": np.full((1, 32, 4), np.inf), "counts": np.array([settled.size - 2]), "cursor": 0}
    state = remixed("ScaledScore Pooled Fixed", window=None, pools=pools | {"settled": settled}, level={})
    assert_like_the_released_default(continued(preset(name, 3, score="scaled", level="fixed", window=0), state))


def test_scores_that_were_waiting_for_a_fold_join_both_tails():
    empty = {"ring": np.full((1, 756, 1), np.inf), "counts": np.zeros(1, np.int64), "cursor": 0}
    calibrator = preset("adaptive", 3, refresh="fold")
    calibrator.load_bytes(remixed(refresh="fold", pools=empty, held=[(default_scores(), None)]))
    intervals = calibrator.issue(Forecast(np.zeros(4), np.full(4, 0.01), fold=1))
    assert intervals.upper == pytest.approx(released("adaptive")[0, 1], rel=0.3)
    assert intervals.lower == pytest.approx(-intervals.upper, rel=0.01)


@pytest.mark.parametrize("options", [{"tail": "lower"}, {"window": 500}, {"level": "fixed"}])
def test_a_state_of_format_1_is_refused_by_another_calibrator(options):
    with pytest.raises(InputError, match="another calibrator"):
        preset("adaptive", 3, **options).load_bytes(saved("adaptive"))
