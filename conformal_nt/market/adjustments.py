"""Splits and dividends, from what a bar states and from the steps in its adjustment factor, `adj_close / close`."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, grown
from conformal_nt.state import Stateful

LEAST_SPLIT = 1.25  # an unstated step in the factor that is smaller is a dividend
VISIBLE_SPLIT, VISIBLE_DIVIDEND = 1.1, 0.08  # a smaller one cannot be told from an ordinary night's move
LEAST_INVERTED = 1.5  # no night's move makes a split of this size look like its inverse
LEAST_STEP = 2e-5
LARGEST_NOISE, NOISE_MARGIN, NOISE_DECAY = 0.02, 3.0, 0.97


class Settlement(NamedTuple):
    split: float
    """New units for each old one."""
    dividend: float
    """Cash for each old unit."""
    correction: float
    """What the adjusted close's growth has to be multiplied by, where it leaves an action out or counts it twice."""


def settle(
    previous: float,
    opening: float,
    close: float,
    step: float,
    split: float,
    dividend: float,
    *,
    is_stated: bool = False,
) -> Settlement:
    """The actions of one bar, each counted exactly once.

    `step` is the ratio of today's factor to the one before, and `is_stated` says that it comes from a stated return.
    `split` and `dividend` are what the bar states, or 1 and 0. They are applied whatever the price did, unless one is
    large and the open moved by under a third of it: then the prices include it already. Without an open, `opening` is
    the close.

    >>> settle(previous=100, opening=50.5, close=51, step=1, split=2, dividend=0)
    Settlement(split=2, dividend=0.0, correction=2.0)
    >>> settle(previous=50, opening=50.5, close=51, step=1, split=2, dividend=0)
    Settlement(split=1.0, dividend=0.0, correction=1.0)
    """
    ratio = in_step = 1.0
    night = previous / opening
    if split != 1:
        in_step = _nearest((1.0, split, 1 / split), step)  # some vendors write old units for new
        ratio = _stated_split(split, in_step, night)
    if in_step == 1 and not 1 / LEAST_SPLIT <= step <= LEAST_SPLIT and dividend < 0.1 * previous:
        in_step = _as_simple_fraction(step)
        # Where the quoted price did not move, two downloads have been joined, or the adjusted close is a bad tick.
        if ratio == 1 and (is_stated or _shows(night, step)):
            ratio = in_step
    correction, step, before = ratio / in_step, step / in_step, previous / ratio

    paid = before * (1 - 1 / step) if abs(step - 1) > LEAST_STEP else 0.0
    if dividend and paid > dividend / 2:
        # The stated amount is exact, unless the factor shows that it is on another scale or not the only one.
        paid = dividend if abs(paid - dividend) < dividend / 4 else paid
    elif dividend and (dividend < VISIBLE_DIVIDEND * before or abs(before - opening) >= dividend / 3):
        paid, correction = paid + dividend, correction * (1 + dividend / close)
    return Settlement(ratio, paid * ratio, correction)


class Steps(NamedTuple):
    factor: Floats
    size: Floats
    """The factor over what it was when its last step was booked."""
    due: Bools
    """Where that is beyond rounding noise."""
    noise: Floats


class Factors(Stateful):
    """Tells a step in each symbol's factor from the rounding of its prices.

    A dividend only ever raises the factor, so its recent falls measure the noise. What is too small to book is not
    lost: it counts towards the next step.
    """

    saved = ("last", "booked", "noise")

    def __init__(self) -> None:
        self.last = np.zeros(0)
        self.booked = np.zeros(0)
        self.noise = np.zeros(0)

    def make_room(self, size: int) -> None:
        self.last, self.booked = grown(self.last, size, np.nan), grown(self.booked, size, np.nan)
        self.noise = grown(self.noise, size, 0.0)

    def steps(self, slots: Ints, factor: Floats) -> Steps:
        fall = 1 - factor / self.last.take(slots)
        noise = np.fmax(NOISE_DECAY * self.noise.take(slots), fall * (fall < LARGEST_NOISE))
        size = factor / self.booked.take(slots)
        is_noise = np.abs(size - 1) <= NOISE_MARGIN * noise + LEAST_STEP
        return Steps(factor, size, ~is_noise, noise)  # a first bar's size is NaN, and so is due

    def advance(self, slots: Ints, steps: Steps, booked_rows: list[int]) -> None:
        self.last[slots], self.noise[slots] = steps.factor, steps.noise
        for row in booked_rows:
            self.booked[slots[row]] = steps.factor[row]


def _stated_split(split: float, in_step: float, night: float) -> float:
    """The new units for each old one. `night` is the last close over the open, and `in_step` what the factor shows."""
    size = max(split, 1 / split)
    if size >= VISIBLE_SPLIT and not _shows(night, split):
        return 1.0
    if in_step != 1:
        return in_step
    is_inverted = size >= LEAST_INVERTED and not _shows(night * split, split)
    return 1 / split if is_inverted else split


def _shows(move: float, ratio: float) -> bool:
    """Whether `move` is at least a third of `ratio`, in either direction."""
    return abs(math.log(move)) >= abs(math.log(ratio)) / 3


def _nearest(ratios: tuple[float, ...], seen: float) -> float:
    return min(ratios, key=lambda ratio: abs(math.log(seen / ratio)))


def _as_simple_fraction(ratio: float) -> float:
    """3 for 2.9999998, which would otherwise turn 100 shares into 299 and some cash."""
    simple = float(Fraction(max(ratio, 1 / ratio)).limit_denominator(10))
    simple = simple if ratio > 1 else 1 / simple
    return simple if abs(ratio / simple - 1) < 1e-3 else ratio
