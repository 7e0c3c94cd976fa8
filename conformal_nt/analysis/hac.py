"""Variances that allow for overlapping labels."""

import numpy as np

from conformal_nt.arrays import Floats


def variance_of_sum(deviations: Floats, lags: int) -> Floats:
    """Newey and West's estimate, with Bartlett weights, for each column of a series that sums to zero.

    It equals the summed squares of all moving sums of `lags + 1` rows, over `lags + 1`.
    """
    padding = np.zeros((lags + 1, *deviations.shape[1:]))
    running = np.concatenate((padding, deviations, padding)).cumsum(0)
    variance: Floats = np.square(running[lags + 1 :] - running[: -lags - 1]).sum(0) / (lags + 1)
    return variance
