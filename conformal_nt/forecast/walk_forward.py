"""Forecasts from a model that only ever sees resolved labels."""

from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.forecast.cap import Cap
from conformal_nt.state import Stateful, record


class Learner(Protocol):
    """Features come as one row per feature and one column per symbol."""

    outputs: int
    allows_missing: bool

    def add(self, features: Floats, labels: Floats) -> None: ...

    def fit(self) -> None: ...

    def predict(self, features: Floats) -> Floats:
        """One row per output."""


@record("unlabelled rows")
class Unlabelled(NamedTuple):
    features: Floats
    slots: Ints


class WalkForward(Stateful):
    """Queues each session's features until their labels resolve, and refits as the training set grows.

    The first fit waits for `min_train` sessions of labels. The next comes when they have doubled, or `refit_every`
    sessions later if that is sooner. A label is capped at ten times the usual size before it trains anything.
    """

    saved = ("learner", "pending", "resolved", "next_fit", "fits", "cap")

    def __init__(self, learner: Learner, min_train: int, refit_every: int) -> None:
        self.learner = learner
        self.refit_every = refit_every
        self.pending: deque[Unlabelled] = deque()
        self.resolved = 0
        self.next_fit = min_train
        self.fits = 0
        self.cap = Cap()

    def issue(self, features: Floats, present: Bools) -> Floats:
        """Today's forecasts, one row per output, NaN before the first fit or where features are missing."""
        if self.resolved >= self.next_fit:
            self.learner.fit()
            self.fits += 1
            self.next_fit = self.resolved + min(self.resolved, self.refit_every)
        given = known(features)
        slots = (present & (given.any(0) if self.learner.allows_missing else given.all(0))).nonzero()[0]
        rows = features.take(slots, axis=1)
        self.pending.append(Unlabelled(rows, slots))
        forecasts = np.full((self.learner.outputs, len(present)), np.nan)
        if self.fits and len(slots):
            forecasts[:, slots] = self.learner.predict(rows)
        return forecasts

    def resolve(self, actual: Floats) -> None:
        """Take the labels of the oldest session in the queue."""
        rows, slots = self.pending.popleft()
        labels = actual.take(slots)
        labelled = known(labels)
        count = np.count_nonzero(labelled)
        if count < len(labels):
            rows, labels = rows[:, labelled], labels[labelled]
        if count:
            self.learner.add(rows, self.cap.applied(labels))
        # Sparse input still counts sessions, so that month-end scores do not wait 126 months for a fit.
        if count or self.resolved:
            self.resolved += 1
