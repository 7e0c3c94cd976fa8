"""The limits that every sizer's weights pass through."""

import numpy as np

from conformal_nt.arrays import Floats, Ints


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


def within_group_caps(
    sizes: Floats, groups: Ints, sides: Ints, max_group: float, max_weight: float, *, balanced: bool
) -> Floats:
    """Cap each group's summed size. The excess goes to the same side's other symbols, up to their caps, then to cash.

    In a `balanced` book, what one side loses to cash the other loses too.

    >>> within_group_caps(np.full(4, 0.25), np.array([0, 0, 0, 1]), np.ones(4), 0.6, 1.0, balanced=False)
    array([0.2, 0.2, 0.2, 0.4])
    """
    capped, free = sizes.copy(), sizes > 0
    members = [member for side in (1, -1) if sizes[member := sides == side].any()]
    while True:
        over_own_cap = capped > max_weight * (1 + 1e-12)
        capped[over_own_cap] = max_weight
        totals = np.bincount(groups, capped).take(groups)
        over = totals > max_group * (1 + 1e-12)
        if not (over.any() or over_own_cap.any()):
            break
        capped[over] *= max_group / totals[over]
        free &= ~(over | over_own_cap)
        for member in members:
            if (takers := member & free).any():
                capped[takers] *= 1 + (sizes[member].sum() - capped[member].sum()) / capped[takers].sum()
    if balanced and members:
        kept = [capped[member].sum() / sizes[member].sum() for member in members]
        for member, share in zip(members, kept, strict=True):
            capped[member] *= min(kept) / share
    return capped
