"""A run in which nothing trades is an error that says why."""

import math

import numpy as np

from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.forecast.history import RETURNS_FOR_FEATURES
from conformal_nt.settings.run import Settings


def require_forecasts(matrix: SessionMatrix, settings: Settings) -> None:
    if not matrix.issued.any():
        raise InputError(
            f"nothing traded: no forecast was made in {_span(matrix)}. A model needs {RETURNS_FOR_FEATURES} sessions "
            f"for its built-in features, {settings.horizon} for labels (--horizon) and {settings.min_train} to "
            "train (--min-train)"
        )


def require_positions(matrix: SessionMatrix, settings: Settings) -> None:
    require_forecasts(matrix, settings)
    if not np.isfinite(matrix.lower).any():
        labels = math.ceil(settings.coverage / (1 - settings.coverage) - 1e-9)
        raise InputError(
            f"nothing traded: no interval was bounded in {_span(matrix)}. A pool needs {labels} labels, which take "
            f"{settings.horizon + 1} sessions to resolve{', and a second fold' if settings.refresh == 'fold' else ''}"
        )
    if not matrix.rebalance.any():
        raise InputError(
            f"nothing traded: no session from {settings.start or 'the first bounded interval'} to "
            f"{date_of(matrix.days[-1])} had predictions, and bars for {settings.quorum:.0%} of the live symbols "
            "(--quorum)"
        )
    if not matrix.traded.any():
        raise InputError("nothing traded: at no rebalance had a symbol a positive forecast and a bounded interval")


def require_fills(fills: int, settings: Settings) -> None:
    if not fills:
        raise InputError(
            "nothing traded: no order has filled, because no session with volume follows the first decision, or "
            f"because --cash {settings.cash:,.0f} buys not one size step at these weights"
        )


def _span(matrix: SessionMatrix) -> str:
    return f"{len(matrix.days)} sessions, {date_of(matrix.days[0])} to {date_of(matrix.days[-1])}"
