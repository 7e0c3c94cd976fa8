"""A run in which nothing trades is an error that says why."""

import math

import numpy as np

from conformal_nt.analysis.cells import Cells
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.forecast.history import RETURNS_FOR_FEATURES
from conformal_nt.settings.run import Settings


def require_forecasts(cells: Cells, settings: Settings) -> None:
    if not cells.issued.any():
        raise InputError(
            f"nothing traded: no forecast was made in {_span(cells)}. A model needs {RETURNS_FOR_FEATURES} sessions "
            f"for its built-in features, {settings.horizon} for labels ({option('horizon')}) and {settings.min_train} "
            f"to train ({option('min_train')})"
        )


def require_positions(cells: Cells, settings: Settings) -> None:
    if not cells.member.any():
        raise InputError(
            f"nothing traded: no symbol was a member in {_span(cells)}. Check the dates of {option('universe')}, and "
            f"the size of {option('min_traded_value')}"
        )
    require_forecasts(cells, settings)
    if not np.isfinite(cells.width).any():
        labels = math.ceil(settings.coverage / (1 - settings.coverage) - 1e-9)
        raise InputError(
            f"nothing traded: no interval was bounded in {_span(cells)}. A pool needs {labels} labels, which take "
            f"{settings.horizon + 1} sessions to resolve{', and a second fold' if settings.refresh == 'fold' else ''}"
        )
    if not cells.decisions:
        raise InputError(
            f"nothing traded: no session from {settings.start or 'the first bounded interval'} to "
            f"{date_of(cells.days[-1])} had predictions, and bars for {settings.quorum:.0%} of the live symbols "
            f"({option('quorum')})"
        )
    if not any(len(decision.columns) for decision in cells.decisions):
        if settings.selection_in_force == "positive":
            raise InputError(
                "nothing traded: at no rebalance had a member a positive forecast and a bounded interval. "
                f"{option('selection', 'rank')} holds the top K whatever their sign"
            )
        raise InputError(
            f"nothing traded: at no rebalance did {option('selection')} choose a member with a bounded interval"
        )


def require_fills(fills: int, settings: Settings) -> None:
    if not fills:
        raise InputError(
            "nothing traded: no order has filled, because no session with volume follows the first decision, or "
            f"because {option('cash', settings.cash)} buys not one size step at these weights"
        )


def _span(cells: Cells) -> str:
    return f"{len(cells.days)} sessions, {date_of(cells.days[0])} to {date_of(cells.days[-1])}"
