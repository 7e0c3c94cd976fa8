"""The limits that every sizer's weights pass through."""

import numpy as np

from conformal_nt.arrays import Floats


def constrained(weights: Floats, max_weight: float, max_leverage: float = 1.0) -> Floats:
    """Scale the sum down to `max_leverage`, then cap each weight. The excess goes to the others, then to cash.

    >>> constrained(np.array([0.7, 0.2, 0.1]), 0.4)
    array([0.4, 0.4, 0.2])
    """
    values = sorted(weights.tolist())  # a basket is short, and numpy's reductions cost more than they save
    total = sum(values)
    if values and not (values[0] >= 0 and total < np.inf):
        raise ValueError("weights must be finite, and none negative")
    if total > max_leverage + 1e-12:
        return constrained(weights * (max_leverage / total), max_weight, max_leverage)
    cap = max_weight * total if total > 1 + 1e-12 else max_weight
    if not values or values[-1] <= cap:
        return weights
    # Fill from the top: once the largest weight still free fits under the cap, so do the rest.
    room, boost = total, 1.0
    while values and values[-1] > 0:
        boost = room / sum(values)
        if values.pop() * boost <= cap:
            break
        room -= cap
    return np.minimum(weights * boost, cap)
