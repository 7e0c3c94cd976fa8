"""A paired block bootstrap of differences in Sharpe ratios."""

from typing import NamedTuple

import numpy as np

from conformal_nt.arrays import Floats

REPLICATES = 1999
LEVEL = 0.05
POWER = 0.8


class Differences(NamedTuple):
    """Per period, not annualised. The margins and p-values hold for all the pairs at once."""

    difference: Floats
    margin: Floats
    detectable: Floats
    """The true difference that the test would find four times in five."""
    p_value: Floats
    p_value_alone: Floats


def sharpe_differences(excess: Floats, pairs: list[tuple[int, int]], block: int) -> Differences:
    """Test each pair of columns, with a studentised circular block bootstrap and the largest statistic of each draw.

    Ledoit and Wolf (2008), Robust Performance Hypothesis Testing with the Sharpe Ratio.
    """
    count = len(excess)
    blocks = count // block
    wrapped = np.concatenate((excess, excess[: block - 1]))
    running = np.concatenate((np.zeros((1, 2 * excess.shape[1])), np.hstack((wrapped, wrapped**2)).cumsum(0)))
    # Each row holds the two moments of the block that starts there, so independent draws of rows are circular blocks.
    moments = (running[block:] - running[:-block]) / block
    left, right = np.transpose(pairs)

    def statistic(sample: Floats, widened: Floats | None = None) -> tuple[Floats, Floats]:
        """Each pair's difference and its standard error, for samples of blocks along the second axis.

        With `widened`, the error is what it would be if each pair's first ratio were higher by so much.
        """
        first, second = np.split(sample, 2, axis=2)
        mean, square = first.mean(1, keepdims=True), second.mean(1, keepdims=True)
        variance = np.maximum(square - mean**2, 1e-30)
        influence = (square * (first - mean) - mean / 2 * (second - square)) / variance**1.5
        ratio = (mean / np.sqrt(variance))[:, 0]
        paired = influence[..., left] - influence[..., right]
        if widened is not None:
            paired -= widened / 2 * ((second - 2 * mean * first) / variance)[..., left]
        return ratio[:, left] - ratio[:, right], np.maximum(paired.std(1) / blocks**0.5, 1e-12)

    difference, error = (value[0] for value in statistic(moments[None]))
    draws = np.random.default_rng(0).integers(count, size=(REPLICATES, blocks))
    drawn, drawn_error = map(
        np.concatenate, zip(*(statistic(moments[part]) for part in np.array_split(draws, 40)), strict=True)
    )
    spread = np.abs(drawn - difference) / drawn_error
    largest, observed = spread.max(1), np.abs(difference) / error
    critical = np.quantile(largest, 1 - LEVEL, method="higher")
    # A true gap has to clear each draw's own margin and its luck, and a wider gap is measured with more error.
    needed = np.concatenate([critical * drawn_error + sign * (drawn - difference) for sign in (1, -1)])
    in_errors, detectable = np.quantile(needed, POWER, axis=0) / np.median(drawn_error, axis=0), 0 * difference
    for _ in range(4):
        detectable = in_errors * statistic(moments[None], detectable - difference)[1][0]
    return Differences(
        difference,
        margin=critical * error,
        detectable=detectable,
        p_value=(1 + (largest[:, None] >= observed).sum(0)) / (1 + REPLICATES),
        p_value_alone=(1 + (spread >= observed).sum(0)) / (1 + REPLICATES),
    )
