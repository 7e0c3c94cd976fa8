"""Calibrators that an earlier release saved go on."""

import numpy as np
import pytest

from conformal_nt.conformal import Forecast, preset
from tests.support.released import FORMAT_1


def continued(name):
    """The bounds that the saved calibrator goes on to issue, and those that it issued in its own release."""
    given, calibrator, issued = np.load(FORMAT_1 / "calibrators.npz"), preset(name, 3), []
    calibrator.load_bytes((FORMAT_1 / f"calibrator-{name}.npz").read_bytes())
    for session in range(100, 130):
        centre = given["prediction"][session]
        intervals = calibrator.issue(Forecast(centre, given["returns"][session], centre - 0.02, centre + 0.03))
        issued.append((intervals.lower, intervals.upper))
        calibrator.resolve(given["actual"][session - 3])
    return np.array(issued), given[name]


@pytest.mark.parametrize("name", ["adaptive", "split", "mondrian", "aci", "mondrian-aci", "regime", "cqr"])
def test_a_calibrator_of_format_1_issues_what_it_would_have(name):
    np.testing.assert_allclose(*continued(name), rtol=1e-12)
