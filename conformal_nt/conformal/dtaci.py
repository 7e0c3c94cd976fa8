"""A level control that finds its own step size."""

import math
from collections import deque

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, grown
from conformal_nt.conformal.levels import LEAST_MISS_RATE
from conformal_nt.conformal.sections import Forecast
from conformal_nt.errors import InputError
from conformal_nt.state import Stateful

GAMMAS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128)
CELLS = 32


class DtAci(Stateful):
    """Dynamically-tuned ACI. Each pool runs one ACI for each step size, and is read at a weighted mean of their miss
    rates. An expert gains weight when its rate has a low pinball loss against the rate that would just have held
    each label.

    Every label is judged against the pool as it stood when the label's interval was issued. That pool is remembered
    at the experts' rates and at 32 points between the lowest and the highest, so their misses are exact and their
    losses nearly so. A session counts once, by the mean over its labels.

    Args:
        gammas: The experts' step sizes.
        span: The number of sessions over which to keep up with the best expert.

    >>> from conformal_nt.conformal import Calibrator
    >>> calibrator = Calibrator(1, 0.8, level=DtAci(), refresh="fold")
    >>> calibrator.seed(np.linspace(0.01, 1, 999))
    >>> for session in range(3):
    ...     intervals = calibrator.issue(Forecast(np.zeros(1)))
    ...     tally = calibrator.resolve(np.array([2.0])) if calibrator.due else None
    >>> round(float(intervals.miss_rate), 4)
    0.1745

    Gibbs and Candès (2024), Conformal Inference for Online Prediction with Arbitrary Distribution Shifts.
    """

    saved = ("miss_rates", "weights", "pending")

    def __init__(self, gammas: tuple[float, ...] = GAMMAS, span: int = 500) -> None:
        if not gammas or min(gammas) <= 0:
            raise InputError(f"gammas must be one or more positive step sizes; the value is {gammas}")
        if span < 1:
            raise InputError(f"span must be at least 1; the value is {span}")
        self.gammas, self.span = np.array(gammas)[:, None], span
        self.miss_rates = np.zeros((len(gammas), 0))  # expert, pool
        self.weights = np.zeros((len(gammas), 0))
        self.pending: deque[Floats] = deque()

    def issue(self, forecast: Forecast, pools: int, target: float) -> tuple[Floats, float]:
        self.miss_rates = grown(self.miss_rates, pools, target)
        self.weights = grown(self.weights, pools, 1 / len(self.gammas))
        self.pending.append(self.miss_rates.copy())
        return (self.weights * self.miss_rates).sum(axis=0), 1.0

    def probes(self) -> Floats:
        starts, size = _cells(self.miss_rates)
        return np.concatenate((self.miss_rates, starts + size / 2))

    def judge(self, missed: Bools, groups: Ints, target: float) -> None:
        issued = self.pending.popleft()
        experts, pools = issued.shape
        labels = np.bincount(groups, minlength=pools)
        cells = (np.arange(len(missed))[:, None] * pools + groups)[missed]
        misses = np.bincount(cells, minlength=len(missed) * pools).reshape(-1, pools)
        taught = labels.nonzero()[0]
        excess = misses[:, taught] / labels[taught] - target
        issued = issued[:, taught]

        # The pinball loss rises with the miss rate by the excess of misses there. Only its differences matter.
        starts, size = _cells(issued)
        losses = (np.clip(issued[:, None] - starts, 0, size) * excess[experts:]).sum(axis=1)
        learning_rate = math.sqrt(3 / self.span * (math.log(experts * self.span) + 2)) / (target * (1 - target))
        weights = self.weights[:, taught] * np.exp(-learning_rate * (losses - losses.min(axis=0)))
        mixing = 1 / (2 * self.span)
        self.weights[:, taught] = (1 - mixing) * weights / weights.sum(axis=0) + mixing / experts
        moved = self.miss_rates[:, taught] - self.gammas * excess[:experts]
        self.miss_rates[:, taught] = moved.clip(LEAST_MISS_RATE, 1 - LEAST_MISS_RATE)

    def resolve(self, actual: Floats, slots: Ints, missed: Bools, bounded: Bools, groups: Ints, target: float) -> None:
        """The experts learn from their own misses, and not from those of their mean."""


def _cells(miss_rates: Floats) -> tuple[Floats, Floats]:
    """The starts and the size of equal cells from each pool's lowest rate to its highest."""
    lowest = miss_rates.min(axis=0)
    size = (miss_rates.max(axis=0) - lowest) / CELLS
    return lowest + np.arange(CELLS)[:, None] * size, size
