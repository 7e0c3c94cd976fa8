"""The sizers' part of a run: their tables, their measures and the verdict."""

from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.labelled import LabelledReturns
from conformal_nt.analysis.performance import UNIVERSE, Periods, drawdown, growth, measures, weight_measures
from conformal_nt.analysis.significance import compare_sizers, verdict

BASES = ("gross", "net")


class SizerResults:
    def __init__(self, periods: Periods, labelled: LabelledReturns, headline: str) -> None:
        self.periods, self.labelled, self.headline = periods, labelled, headline

    def complete(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        periods, matrix = self.periods, self.labelled.matrix
        weights, starts = matrix.weights(), self.labelled.by_start()
        held = weight_measures(weights, int(matrix.rebalance.sum()), not matrix.traded[matrix.rebalance][0].any())
        sizers, rows = {}, []
        for column, name in enumerate(periods.sizers):
            measured = {basis: self._measures(getattr(periods, basis)[:, column]) for basis in BASES}
            trading = held[name] | {"ann_cost": float(periods.cost[:, column].mean() * periods.per_year)}
            sizers[name] = measured[self.headline] | trading | {"n_obs": len(periods.days)} | measured
            rows += [{"sizer": name, "basis": basis} | measured[basis] | trading for basis in BASES]
        universe = self._measures(periods.universe)
        net = np.column_stack((periods.net, periods.universe))
        comparisons = compare_sizers(periods, starts)
        summary = {
            "verdict": verdict(comparisons, periods),
            "headline_basis": self.headline,
            "periods_per_year": periods.per_year,
            "sizers": sizers,
            "universe": universe,
            "comparisons": comparisons.to_dicts(),
        }
        if "risk-budget" in sizers:
            summary["risk_budget"] = self.labelled.breaches("risk-budget")
        tables = {
            "weights": weights,
            "performance": pl.DataFrame([*rows, {"sizer": UNIVERSE, "basis": "gross"} | universe]),
            "comparisons": comparisons,
            "starts": starts,
            "growth": periods.table({"value": growth(net), "drawdown": drawdown(net)}, UNIVERSE),
        }
        return summary, tables

    def _measures(self, returns: np.ndarray) -> dict[str, float]:
        return measures(returns, self.periods.risk_free, self.periods.per_year)
