"""The contracts that every calibrator and every sizer keeps. Run them on your own; a breach is an `AssertionError`."""

from typing import Any

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from conformal_nt.analysis.cells import Cells
from conformal_nt.assembly import make_instruments, make_pipeline
from conformal_nt.conformal.contract import check_calibrator
from conformal_nt.data.intake import load_inputs
from conformal_nt.data.simulated import simulate_bars
from conformal_nt.pipeline.journal import Journal
from conformal_nt.settings.run import Settings
from conformal_nt.state import pack, unpack

__all__ = ["check_calibrator", "check_sizer"]


def check_sizer(sizer: Any, **options: Any) -> None:
    """`sizer` is whatever `sizers=` takes.

    Its sizes are never negative and are within the limits, on the basket that `equal` gets; the future changes
    nothing, nor do the symbols' names; and saving and loading equals an unbroken run.
    """
    settings = Settings.from_options(
        {"horizon": 5, "top_k": 4, "min_train": 30, "max_weight": 0.4, "schedule": 20, "all_starts": False} | options
    )
    bars = simulate_bars(8, 260, seed=1)

    def weights(frame: pl.DataFrame, choice: Any = sizer, restart: bool = False) -> pl.DataFrame:
        own, journal = settings.replace(sizers=(choice,)), Journal()
        inputs = load_inputs(frame, own)
        assert inputs.panel
        pipeline = make_pipeline(inputs, make_instruments(inputs))
        for session in inputs.panel:
            if restart and session.day % 23 == 0:
                saved, pipeline = pack(pipeline.get_state()), make_pipeline(inputs, make_instruments(inputs))
                pipeline.set_state(unpack(saved))
            if step := pipeline.step(session):
                journal.add(step)
        return Cells(pipeline, journal).weights().select("timestamp", "symbol", "weight")

    whole = weights(bars)
    values = whole["weight"].to_numpy()
    totals = whole.group_by("timestamp").agg(pl.col("weight").abs().sum())["weight"].to_numpy()
    assert values.any(), "the sizer never held anything"
    assert (np.abs(values) <= (settings.max_weight or np.inf) + 1e-9).all(), "a weight is above the cap"
    assert (totals <= settings.gross * settings.max_leverage + 1e-9).all(), "the weights sum to more than the limit"
    assert whole.drop("weight").equals(weights(bars, "equal").drop("weight")), "the basket differs from equal's"
    early = pl.col("timestamp") <= bars["timestamp"][bars.height * 3 // 4]
    assert weights(bars.filter(early)).equals(whole.filter(early)), "the future changed the weights"
    assert weights(bars, restart=True).equals(whole), "saving and loading changed the weights"
    names = {name: f"T{99 - number}" for number, name in enumerate(bars["symbol"].unique().sort())}
    renamed = weights(bars.with_columns(pl.col("symbol").replace(names))).sort(
        "timestamp", "symbol", descending=[False, True]
    )
    assert_allclose(renamed["weight"], values, atol=1e-5, err_msg="the symbols' names changed the weights")
