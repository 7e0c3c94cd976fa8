"""How much a whole book moves in a session, from today's weights on the last four years of returns.

Replaying the weights carries the correlations without ever estimating a matrix of them.
"""

from functools import lru_cache

import numpy as np

from conformal_nt.arrays import Floats, Ints
from conformal_nt.forecast.history import MEMORY, History

SPANS = np.array([[5.0], [21.0], [252.0]])
DOWNSIDE = 0.25  # falls raise volatility more than rises
MOST_USUAL_MOVES = 20

_AGES = np.arange(MEMORY)[::-1]
_DECAYS = (1 - 1 / SPANS) ** _AGES
_TOTALS = _DECAYS[:, ::-1].cumsum(axis=1)


@lru_cache(maxsize=1)
def _kernel(sessions: int) -> Floats:
    """The mean of the three exponential averages, as one weight for each of the last sessions."""
    kernel: Floats = (1 / (3 * _TOTALS[:, sessions - 1])) @ _DECAYS[:, MEMORY - sessions :]
    return kernel


def scale_of(replayed: Floats) -> Floats:
    """For each row of returns, oldest first, the size of move to expect next."""
    sessions = replayed.shape[-1]
    sizes = np.abs(replayed)
    sizes -= DOWNSIDE * replayed
    # One extreme return, true or not, must not steer the scale for years.
    np.minimum(sizes, MOST_USUAL_MOVES / sessions * np.add.reduce(sizes, axis=-1, keepdims=True), out=sizes)
    scale: Floats = np.vecdot(sizes, _kernel(sessions))
    return scale


def book_scale(history: History, slots: Ints, weights: Floats) -> float:
    return float(scale_of(history.replayed(slots, weights)))


def shares_of_scale(history: History, slots: Ints, weights: Floats) -> Floats:
    """Each position's part of the scale. They sum to 1, and a hedge's is negative."""
    own = history.replayed(slots, np.diag(weights))
    parts: Floats = own @ ((np.sign(own.sum(axis=0)) - DOWNSIDE) * _kernel(own.shape[1]))
    return parts / parts.sum() if parts.sum() else parts
