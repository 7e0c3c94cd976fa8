"""The data behind the two choosers: every rebalance's holdings, and every symbol's intervals.

Each is packed to fit a number of bytes. Where it cannot, dates are skipped evenly and the page says so.
"""

import json
import math
from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from conformal_nt.analysis.risk_backtest import shown_first
from conformal_nt.arrays import Floats
from conformal_nt.report.blocks import Summary, Tables
from conformal_nt.report.packing import exact, floats, milliseconds, rounded

FORECASTS = ("prediction", "lower", "upper", "actual")
KEYS = ["timestamp", "symbol"]
HOLDINGS_STEP = 1e-6
LEAST_STEPS, USUAL_STEP = 15, 1e-4  # a symbol's usual outcome is drawn in 15 to 150 steps
LEAST_BYTES_A_ROW = 3


def script_json(content: Any) -> str:
    """JSON that no text inside can end a script element with."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def holdings_data(summary: Summary, tables: Tables, most_bytes: int) -> str:
    days = tables["weights"]["timestamp"].unique().sort()

    def build(every: int) -> dict[str, Any]:
        note = (
            f"To keep this page small it has one rebalance in {every}, of {len(days):,}, and the chart holds each "
            "until the next one shown. weights.parquet has them all."
        )
        return _holdings(summary, tables, _thinned(days, every)) | {"note": note if every > 1 else ""}

    return _fitted(build, tables["weights"].height, len(days), most_bytes)


def symbols_data(summary: Summary, tables: Tables, most_bytes: int) -> str:
    intervals = tables["intervals"].select(*KEYS, *FORECASTS)
    intervals = intervals.filter(pl.col("timestamp") >= date.fromisoformat(summary["window"]["first"]))
    days = intervals["timestamp"].unique().sort()
    main = tables["calibrators"].row(0, named=True)
    covered = tables["coverage"].filter(by="symbol", calibrator=main["calibrator"])
    about = {"coverage": dict(covered.select("group", "coverage").iter_rows()), "first": main["worst_symbol_name"]}

    def build(every: int) -> dict[str, Any]:
        if every == 1:
            return _by_symbol(intervals) | about | {"note": ""}
        note = f"To keep this page small it draws one session in {every}. intervals.parquet has them all."
        kept = intervals.filter(pl.col("timestamp").is_in(_thinned(days, every).implode()))
        return _by_symbol(kept) | about | {"note": note}

    return _fitted(build, intervals.height, len(days), most_bytes)


def _fitted(build: Callable[[int], dict[str, Any]], rows: int, days: int, most_bytes: int) -> str:
    """`build(n)` keeps every nth date."""
    every = max(math.ceil(LEAST_BYTES_A_ROW * rows / most_bytes), 1)
    while len(text := script_json(build(every))) > most_bytes and every < days:
        every = math.ceil(every * len(text) / most_bytes)
    return text


def _thinned(days: pl.Series, every: int) -> pl.Series:
    """The last one is always kept."""
    return days.gather_every(every, offset=(len(days) - 1) % every)


def _holdings(summary: Summary, tables: Tables, days: pl.Series) -> dict[str, Any]:
    """A row for each symbol that any sizer aimed at or held, by date, and columns for each sizer."""
    chosen = pl.col("timestamp").is_in(days.implode())
    books = tables["weights"].filter(chosen).select(*KEYS, "sizer", target="weight")
    held_on = None
    if "positions" in tables:
        # Orders fill in the session after their decision. The last decision may not have one yet.
        sessions = tables["equity"]["timestamp"].unique().sort()
        held_on = sessions.gather(sessions.search_sorted(days, "right").clip(upper_bound=len(sessions) - 1))
        held = pl.DataFrame({"decided": days, "timestamp": held_on}).join(tables["positions"], on="timestamp")
        held = held.select("symbol", "sizer", "quantity", "weight", timestamp="decided")
        books = books.join(held, on=[*KEYS, "sizer"], how="full", coalesce=True)
    rows = books.select(KEYS).unique().sort(KEYS)
    rows = rows.join(tables["intervals"].filter(chosen), on=KEYS, how="left", maintain_order="left")
    symbols, sizers = rows["symbol"].unique().sort(), {}
    for name in shown_first(summary["sizers"]):
        own = rows.select(KEYS).join(books.filter(sizer=name), on=KEYS, how="left", maintain_order="left")
        sizers[name] = {"target": rounded(floats(own["target"]), HOLDINGS_STEP)}
        if held_on is not None:
            sizers[name]["weight"] = rounded(floats(own["weight"]), HOLDINGS_STEP)
            sizers[name]["quantity"] = exact(floats(own["quantity"].fill_null(0.0)))
    return {
        "decided": days.cast(pl.String).to_list(),
        "heldOn": None if held_on is None else held_on.cast(pl.String).to_list(),
        "end": summary["window"]["last"],
        "starts": [*rows["timestamp"].search_sorted(days).to_list(), rows.height],
        "symbols": symbols.to_list(),
        "symbol": rounded(floats(symbols.search_sorted(rows["symbol"])), 1),
        "missed": rounded(_missed(rows), 1),
        "sizers": list(sizers.items()),
    } | {name: rounded(floats(rows[name]), HOLDINGS_STEP) for name in FORECASTS}


def _by_symbol(intervals: pl.DataFrame) -> dict[str, Any]:
    """Each symbol's rows together, so that a value is close to the one before. Values count that symbol's steps."""
    symbols = intervals["symbol"].unique().sort()
    codes = intervals["symbol"].cast(pl.Enum(symbols)).to_physical().to_numpy()
    order, counts = codes.argsort(kind="stable"), np.bincount(codes, minlength=len(symbols))
    columns = {name: floats(intervals[name]).take(order) for name in FORECASTS}
    starts = np.concatenate(([0], counts.cumsum()))
    usual = np.add.reduceat(np.nan_to_num(np.abs(columns["actual"])), starts[:-1]) / counts
    steps = 10 ** np.floor(np.log10(np.where(usual > 0, usual / LEAST_STEPS, USUAL_STEP)))
    step_of_row = steps.repeat(counts)
    counted = {name: np.rint(column / step_of_row) for name, column in columns.items()}
    for bound in ("lower", "upper"):  # these move with the forecast, so their distance from it changes less
        counted[bound] -= counted["prediction"]
    return {
        "symbols": symbols.to_list(),
        "starts": starts.tolist(),
        "steps": steps.tolist(),
        "day": milliseconds(intervals["timestamp"].gather(order)),
        "missed": rounded(_missed(intervals).take(order), 1),
    } | {name: rounded(column, 1) for name, column in counted.items()}


def _missed(rows: pl.DataFrame) -> Floats:
    """1 for an outcome outside its interval. It is found before rounding, which could move one across a bound."""
    return floats((~rows["actual"].is_between(rows["lower"], rows["upper"])).fill_null(False))
