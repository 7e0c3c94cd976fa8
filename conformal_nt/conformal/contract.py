"""The contract that every calibrator keeps. Run it on your own; a breach is an `AssertionError`."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from conformal_nt.arrays import Floats, Ints, known
from conformal_nt.conformal.calibrator import Calibrator
from conformal_nt.conformal.sections import Forecast

SYMBOLS, SESSIONS = 12, 900
FIRST_FORECAST, WARM_UP = 20, 200


def check_calibrator(make: Callable[[], Calibrator]) -> None:
    """Assert that a calibrator keeps the rules, on a simulated panel.

    The future changes nothing, nor does the order of symbols; saving and loading equals an unbroken run; a symbol
    without a forecast has no bounds; extra levels are nested; a one-sided bound has a positive width; and on
    exchangeable data the coverage is the target's, to within two points.

    Args:
        make: Builds a fresh calibrator.

    >>> check_calibrator(lambda: Calibrator(horizon=2, coverage=0.8, tail="lower", curve=False))
    """
    rng, half, calibrator = np.random.default_rng(0), SESSIONS // 2, make()
    returns, noise, errors = rng.normal(0, 0.01, (3, SESSIONS, SYMBOLS))
    predictions, actual = noise / 10, 2 * errors
    predictions[:FIRST_FORECAST] = predictions[:50, -1] = predictions[rng.random(predictions.shape) < 0.02] = np.nan
    levels = sorted({calibrator.coverage, *calibrator.levels})

    def run(outcomes: Floats, order: Ints, sessions: int = SESSIONS, restart_every: int = SESSIONS) -> Floats:
        """The width, then the lower and the upper bound at each level, each by session and symbol."""
        running, issued = make(), []
        for session in range(sessions):
            if (session + 1) % restart_every == 0:
                saved, running = running.to_bytes(), make()
                running.load_bytes(saved)
            centre, today = predictions[session, order], returns[session, order]
            forecast = Forecast(
                centre, today, centre - 0.02, centre + 0.03,
                groups=order % 3, fold=session // 50, true_range=np.abs(today) + 0.008, floored=True,
            )  # fmt: skip
            intervals = running.issue(forecast)
            bounds = {**intervals.levels, running.coverage: (intervals.lower, intervals.upper)}
            issued.append([intervals.width, *(bound for level in levels for bound in bounds[level])])
            if running.due:
                running.resolve(outcomes[session - running.horizon, order])
        return np.array(issued).transpose(1, 0, 2)

    in_order, shuffled = np.arange(SYMBOLS), rng.permutation(SYMBOLS)
    whole = run(actual, in_order)
    shocked = np.where(np.arange(SESSIONS)[:, None] >= half, 50 * actual, actual)
    unaware = min(half + calibrator.horizon + 1, SESSIONS)
    assert_array_equal(run(shocked, in_order, unaware), whole[:, :unaware], "a label was used before it resolved")
    reordered = run(actual, shuffled, half)
    assert_allclose(reordered, whole[:, :half, shuffled], 1e-9, 1e-12, err_msg="the order of symbols matters")
    assert_array_equal(run(actual, in_order, restart_every=97), whole, "saving and loading changed the intervals")

    has_forecast = known(predictions)
    assert (known(whole) == has_forecast).all(), "bounds must be NaN where there is no forecast, and only there"
    width, *bounds = whole[:, has_forecast]
    lowers, uppers = bounds[::2], bounds[1::2]
    for outer, inner in pairwise([*lowers[::-1], *uppers]):
        assert (outer <= inner).all(), "the bounds are crossed, or the levels are not nested"
    lower, upper = lowers[levels.index(calibrator.coverage)], uppers[levels.index(calibrator.coverage)]
    if calibrator.tail != "both":
        bounded = np.isfinite(lower if calibrator.tail == "lower" else upper)
        assert (np.isfinite(width) == bounded).all(), "the width must be finite where the bound is, and only there"
        assert (width > 0).all(), "a one-sided bound has no width"
    outcome, warm = actual[has_forecast], has_forecast.nonzero()[0] >= WARM_UP
    covered = ((lower <= outcome) & (outcome <= upper))[warm].mean()
    assert abs(covered - calibrator.coverage) < 0.02, f"coverage on exchangeable data is {covered:.3f}"
