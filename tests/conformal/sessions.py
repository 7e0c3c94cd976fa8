"""Driving a calibrator through arrays that have a row for each session."""

import numpy as np

from conformal_nt.conformal import Forecast


def run(calibrator, forecasts, outcomes, tallies=None):
    """Each session's intervals. What `resolve` returns is appended to `tallies`."""
    issued = []
    for session, forecast in enumerate(forecasts):
        issued.append(calibrator.issue(forecast))
        if calibrator.due:
            tally = calibrator.resolve(np.atleast_1d(outcomes[session - calibrator.horizon]).astype(float))
            if tallies is not None:
                tallies.append(tally)
    return issued


def stacked(issued):
    """The lower and the upper bounds, each by session and symbol."""
    return np.array([one.lower for one in issued]), np.array([one.upper for one in issued])


def labels_of(returns, horizon):
    """The compounded return of the next `horizon` sessions, NaN where the returns end first."""
    growth = np.log1p(np.maximum(np.nan_to_num(returns), -0.999)).cumsum(axis=0)
    labels = np.full(returns.shape, np.nan)
    labels[:-horizon] = np.expm1(growth[horizon:] - growth[:-horizon])
    return labels


def forecasts_of(predictions, returns=None, ranges=None, floored=False):
    """With quantile forecasts around each prediction, so that any preset can take them."""
    return [
        Forecast(
            centre,
            None if returns is None else returns[session],
            centre - 0.02,
            centre + 0.03,
            true_range=None if ranges is None else ranges[session],
            floored=floored,
        )
        for session, centre in enumerate(predictions)
    ]
