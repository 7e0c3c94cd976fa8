"""The contracts that every calibrator and every sizer keeps. Run them on your own; a breach is an `AssertionError`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal

from conformal_nt.analysis.matrix import SessionMatrix
from conformal_nt.arrays import Floats
from conformal_nt.assembly import make_pipeline
from conformal_nt.conformal import Calibrator, Forecast
from conformal_nt.data.inputs import load_inputs
from conformal_nt.data.simulated import simulate_bars
from conformal_nt.pipeline.journal import Journal
from conformal_nt.settings.run import Settings
from conformal_nt.state import pack, unpack

SYMBOLS, SESSIONS = 12, 900


def check_calibrator(make: Callable[[], Calibrator]) -> None:
    """`make` builds a fresh calibrator.

    The future changes nothing, nor does the order of symbols; saving and loading equals an unbroken run; and on
    exchangeable data the coverage is the target's, to within two points.
    """
    rng, half = np.random.default_rng(0), SESSIONS // 2
    returns, noise, errors = rng.normal(0, 0.01, (3, SESSIONS, SYMBOLS))
    predictions, actual = noise / 10, 2 * errors
    predictions[:50, -1] = predictions[rng.random(predictions.shape) < 0.02] = np.nan
    groups, horizon = np.arange(SYMBOLS) % 3, make().horizon

    def widths(outcomes: Floats, order: Any = slice(None), restart_every: int = SESSIONS) -> Floats:
        calibrator, issued = make(), []
        for session in range(SESSIONS):
            if (session + 1) % restart_every == 0:
                saved, calibrator = calibrator.to_bytes(), make()
                calibrator.load_bytes(saved)
            centre = predictions[session, order]
            forecast = Forecast(
                centre, returns[session, order], centre - 0.02, centre + 0.03, None, groups[order], session // 50
            )
            issued.append(calibrator.issue(forecast)[:2])
            if calibrator.due:
                calibrator.resolve(outcomes[session - horizon, order])
        return np.array(issued).transpose(1, 0, 2)

    bounds = widths(actual)
    shocked = np.where(np.arange(SESSIONS)[:, None] >= half, 50 * actual, actual)
    known = half + horizon + 1
    assert_array_equal(widths(shocked)[:, :known], bounds[:, :known], "a label was used before it resolved")
    order = rng.permutation(SYMBOLS)
    assert_allclose(widths(actual, order), bounds[..., order], 1e-9, err_msg="the order of symbols matters")
    assert_array_equal(widths(actual, restart_every=97), bounds, "saving and loading changed the intervals")
    lower, upper = bounds[:, 200:]
    covered = ((lower <= actual[200:]) & (actual[200:] <= upper))[~np.isnan(lower)].mean()
    assert abs(covered - make().coverage) < 0.02, f"coverage on exchangeable data is {covered:.3f}"


def check_sizer(sizer: Any, **options: Any) -> None:
    """`sizer` is whatever `sizers=` takes.

    Its weights are long-only and within the limits, on the basket that `equal` gets; the future changes nothing, nor
    do the symbols' names; and saving and loading equals an unbroken run.
    """
    settings = Settings.from_options(
        {"horizon": 5, "top_k": 4, "min_train": 30, "max_weight": 0.4, "schedule": 20, "all_starts": False} | options
    )
    bars = simulate_bars(8, 260, seed=1)

    def weights(frame: pl.DataFrame, choice: Any = sizer, restart: bool = False) -> pl.DataFrame:
        own, journal = settings.replace(sizers=(choice,)), Journal()
        inputs = load_inputs(frame, own)
        assert inputs.panel
        pipeline = make_pipeline(own, inputs.tables)
        for session in inputs.panel:
            if restart and session.day % 23 == 0:
                saved, pipeline = pack(pipeline.get_state()), make_pipeline(own, inputs.tables)
                pipeline.set_state(unpack(saved))
            if step := pipeline.step(session):
                journal.add(step)
        return SessionMatrix(pipeline, journal).weights().select("timestamp", "symbol", "weight")

    whole = weights(bars)
    values = whole["weight"].to_numpy()
    totals = whole.group_by("timestamp").agg(pl.col("weight").sum())["weight"].to_numpy()
    assert values.max() > 0, "the sizer never held anything"
    assert values.min() >= 0, "a weight is negative"
    assert (values <= (settings.max_weight or 1) * settings.max_leverage + 1e-9).all(), "a weight is above the cap"
    assert (totals <= settings.max_leverage + 1e-9).all(), "the weights sum to more than the limit"
    assert whole.drop("weight").equals(weights(bars, "equal").drop("weight")), "the basket differs from equal's"
    early = pl.col("timestamp") <= bars["timestamp"][bars.height * 3 // 4]
    assert weights(bars.filter(early)).equals(whole.filter(early)), "the future changed the weights"
    assert weights(bars, restart=True).equals(whole), "saving and loading changed the weights"
    names = {name: f"T{99 - number}" for number, name in enumerate(bars["symbol"].unique().sort())}
    renamed = weights(bars.with_columns(pl.col("symbol").replace(names))).sort(
        "timestamp", "symbol", descending=[False, True]
    )
    assert_allclose(renamed["weight"], values, atol=1e-5, err_msg="the symbols' names changed the weights")
