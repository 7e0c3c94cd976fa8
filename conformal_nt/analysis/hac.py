"""Errors that allow for overlapping labels."""

import math

import numpy as np
from scipy.special import stdtrit

from conformal_nt.arrays import Floats, Ints


def variance_of_sum(deviations: Floats, lags: int) -> Floats:
    """Newey and West's estimate, with Bartlett weights, for each column of a series that sums to zero.

    It equals the summed squares of all moving sums of `lags + 1` rows, over `lags + 1`.
    """
    padding = np.zeros((lags + 1, *deviations.shape[1:]))
    running = np.concatenate((padding, deviations, padding)).cumsum(0)
    variance: Floats = np.square(running[lags + 1 :] - running[: -lags - 1]).sum(0) / (lags + 1)
    return variance


def variances_of_runs(deviations: Floats, lengths: Ints, lags: int) -> Floats:
    """`variance_of_sum` for each of several series that lie end to end."""
    padded = np.insert(deviations, np.repeat(lengths.cumsum(), lags + 1), 0.0)
    running = np.concatenate((np.zeros(lags + 1), padded)).cumsum()
    squares = np.square(running[lags + 1 :] - running[: -lags - 1])
    variances: Floats = np.add.reduceat(squares, (lengths + lags + 1).cumsum() - (lengths + lags + 1)) / (lags + 1)
    return variances


def slow_wave_test(series: Floats, overlap: int) -> tuple[float, float]:
    """A t-statistic for the mean, and the size that it must pass at 5%, two-sided; NaN if the series is too short.

    The variance comes from the series' slowest cosine waves, each at least six overlaps long. Unlike Newey and West's,
    this statistic has a known distribution in a short sample: Student's, with as many degrees of freedom as waves.

    Lazarus, Lewis, Stock and Watson (2018), HAR Inference: Recommendations for Practice.
    """
    count = len(series)
    waves = int(min(0.4 * count ** (2 / 3), count / (3 * overlap)))
    if waves < 3:
        return math.nan, math.nan
    frequencies = np.arange(1, waves + 1)
    spectrum = np.fft.rfft(series, 2 * count)[1 : waves + 1] * np.exp(-0.5j * np.pi * frequencies / count)
    error = math.sqrt(2 * float(np.mean(spectrum.real**2))) / count
    mean = float(series.mean())
    return mean / error if error > 1e-12 else math.copysign(math.inf, mean), float(student(waves))


def student(degrees: float | Floats) -> Floats:
    """The 97.5% point of Student's t."""
    return np.asarray(stdtrit(degrees, 0.975))
