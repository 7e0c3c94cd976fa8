"""Random forecasts and combinations of options for a drawn market. A new option gets a line here."""

import numpy as np
import polars as pl

from tests.differential.markets import WARM_UP, pick

# Each option's chance of being set, and its values.
INTERVALS = {
    "calibrator": (0.4, ["split", "aci", "mondrian-aci"]),
    "coverage": (0.3, [0.7, 0.8]),
    "tail": (0.1, ["lower"]),
    "delisting_return": (0.3, [-0.3, -1.0]),
}
SIZING = {
    "selection": (0.8, ["rank", "long-short", "long-short", "sign"]),
    "schedule": (0.4, [3, 7, "weekly"]),
    "buffer": (0.2, [1.5]),
    "tranches": (0.3, [2]),
    "gross": (0.4, [0.5, 0.8, 1.6]),
    "max_weight": (0.4, [0.15, 0.3]),
    "max_group_weight": (0.3, [0.3, 0.5]),
    "max_leverage": (0.4, [2]),
    "target_vol": (0.3, [0.05, 0.3]),
    "quorum": (0.7, [0.4]),
}
FRICTIONS = {
    "cost_bps": (0.5, [0, 20]),
    "half_spread_bps": (0.2, [3]),
    "cost_per_unit": (0.2, [0.005]),
    "min_fee": (0.2, [1]),
    "impact": (0.15, [0.5]),
    "borrow_bps": (0.3, [400]),
    "risk_free": (0.3, [0.04]),
    "band": (0.2, [0.03]),
    "max_volume_share": (0.15, [0.005]),
}
SIZERS = ["equal", "inverse-width", "score", "inverse-vol", "relative-width", "risk-budget"]


def draw_options(rng, market, folder):
    """The options that decide the weights, and those that only an order feels. Tables are files in `folder`."""
    options = {
        "horizon": pick(rng, [2, 3, 5]),
        "top_k": pick(rng, [1, 2, 3]),
        "start": market.dates[WARM_UP],
        "cash": 1e8 if market.is_futures else pick(rng, [2e4, 1e6]),
        "drop_unmatched": True,
    }
    options |= _some_of(rng, INTERVALS | SIZING)
    options["sizers"] = [pick(rng, SIZERS[:-1] if "target_vol" in options else SIZERS)]
    if options["sizers"] == ["risk-budget"]:
        options |= {"breach_rate": 0.3, "loss_budget": pick(rng, [0.003, 0.1])}

    symbols, tables = list(market.stories), {"predictions": _draw_predictions(rng, market)}
    if "max_group_weight" in options:
        tables["groups"] = pl.DataFrame({"symbol": symbols, "group": np.resize(["a", "b", "c"], len(symbols))})
    if market.is_futures:
        tables["contracts"] = pl.DataFrame({"symbol": symbols, "multiplier": list(market.multipliers.values())})
        options["jumps"] = "real"
    if rng.random() < 0.25:
        ends = [market.dates[pick(rng, [-1, -1, 30, 40])] if number else None for number in range(len(symbols))]
        tables["universe"] = pl.DataFrame({"symbol": symbols, "start": market.dates[0], "end": ends})
    for role, table in tables.items():
        options[role] = folder / f"{role}.parquet"
        table.write_parquet(options[role])
    return options, _some_of(rng, FRICTIONS)


def _some_of(rng, table):
    return {name: pick(rng, values) for name, (chance, values) in table.items() if rng.random() < chance}


def _draw_predictions(rng, market):
    """Slow noise that favours the symbols to which things happen, at times with weeks missing."""
    rows = market.bars.select("timestamp", "symbol")
    is_eventful = pl.col("symbol") >= "S4"
    rows = rows.with_columns(prediction=rng.normal(0, 0.004, rows.height))
    noise = pl.col("prediction").ewm_mean(half_life=3).over("symbol")
    rows = rows.with_columns(noise + pl.when(is_eventful).then(0.002).otherwise(0))
    if rng.random() < 0.2:
        return rows.filter(~pl.col("timestamp").is_between(market.dates[27], market.dates[41]))
    return rows
