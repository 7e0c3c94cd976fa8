"""A cap that keeps one extreme value, true or not, from steering a model."""

from collections.abc import Callable

import numpy as np

from conformal_nt.arrays import Floats
from conformal_nt.state import Stateful

USUAL_SIZES = 10.0
SPAN = 63


class Cap(Stateful):
    """Clips each cross-section at ten times the mean size of those before it.

    >>> Cap().applied(np.array([0.01, -0.01, 99.0]))
    array([ 0.01, -0.01,  0.1 ])
    """

    saved = ("usual", "sessions")

    def __init__(self) -> None:
        self.usual = 0.0
        self.sessions = 0

    def applied(self, values: Floats, own_sizes: Callable[[], Floats] | None = None) -> Floats:
        """`values` are all known. `own_sizes` gives what is usual for each, where that may be more."""
        if not len(values):
            return values
        sizes = np.abs(values)
        if sizes.max() > USUAL_SIZES * self.usual:
            # When most of the panel moves like this, it is the market that has changed.
            middle = float(np.median(sizes))
            self.usual = self.usual or middle or float(sizes.mean())
            usual = max(self.usual, middle if len(values) > 2 else 0.0)
            limit = USUAL_SIZES * np.fmax(usual, own_sizes() if own_sizes else 0.0)
            values, sizes = np.clip(values, -limit, limit), np.minimum(sizes, limit)
        self.sessions = min(self.sessions + 1, SPAN)
        self.usual += (float(sizes.sum()) / len(sizes) - self.usual) / self.sessions
        return values
