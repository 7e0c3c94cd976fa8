"""DtACI against a plain version that keeps every pool as it was issued."""

import math

import numpy as np
import pytest

from conformal_nt import InputError
from conformal_nt.conformal import Aci, Calibrator, DtAci, Forecast, preset
from tests.conformal.sessions import run, stacked


def plain_miss_rates(scores, horizon, target):
    gammas = [0.001 * 2**power for power in range(8)]
    eta = math.sqrt(3 / 500) * math.sqrt((math.log(8 * 500) + 2) / ((1 - target) * target) ** 2)
    sigma = 1 / 1000
    rates, weights, pool, issued, used = [target] * 8, [1 / 8] * 8, [], [], []
    for session in range(len(scores)):
        used.append(sum(weight * rate for weight, rate in zip(weights, rates, strict=True)))
        issued.append((rates, np.array(pool)))
        if session < horizon:
            continue
        rates_then, pool_then = issued[session - horizon]
        # A label is held at every miss rate below its beta.
        betas = [(1 + (pool_then >= score).sum()) / (len(pool_then) + 1) for score in scores[session - horizon]]
        losses = [np.mean([target * (beta - rate) - min(0, beta - rate) for beta in betas]) for rate in rates_then]
        misses = [np.mean([rate >= beta - 1e-12 for beta in betas]) for rate in rates_then]
        weights = [weight * math.exp(-eta * loss) for weight, loss in zip(weights, losses, strict=True)]
        weights = [(1 - sigma) * weight / sum(weights) + sigma / 8 for weight in weights]
        steps = [gamma * (target - missed) for gamma, missed in zip(gammas, misses, strict=True)]
        rates = [min(max(rate + step, 0.001), 0.999) for rate, step in zip(rates, steps, strict=True)]
        pool += list(scores[session - horizon])
    return used


def shifting(symbols):
    """Errors whose size falls to a third, and later doubles."""
    return np.random.default_rng(0).normal(0, np.repeat([1, 0.3, 2], 200)[:, None], (600, symbols))


@pytest.mark.parametrize(("horizon", "symbols"), [(1, 1), (5, 4)])
def test_the_miss_rates_are_those_of_the_plain_algorithm(horizon, symbols):
    errors = shifting(symbols)
    issued = run(preset("split", horizon, level="dtaci", curve=False), [Forecast(np.zeros(symbols))] * 600, errors)
    expected = plain_miss_rates(np.abs(errors), horizon, 0.1)
    assert np.ptp(expected) > 0.3
    assert [one.miss_rate for one in issued] == pytest.approx(expected, abs=0.003)


def test_one_expert_is_aci_in_each_pool():
    errors, forecasts = shifting(3)[150:350], [Forecast(np.zeros(3))] * 200
    by_symbol = preset("mondrian", 2).grouping
    one, other = (Calibrator(2, grouping=by_symbol, level=level) for level in (DtAci((0.02,)), Aci(0.02)))
    np.testing.assert_array_equal(stacked(run(one, forecasts, errors)), stacked(run(other, forecasts, errors)))


def test_a_step_that_is_not_positive_is_refused():
    with pytest.raises(InputError, match="gammas must be one or more positive step sizes"):
        DtAci((0.01, 0.0))
