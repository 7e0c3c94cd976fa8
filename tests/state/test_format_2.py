"""What release 0.2.0 stores opens, and goes on as it did then."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conformal_nt
from conformal_nt.conformal import PRESETS, Forecast, preset
from conformal_nt.paper.store import opened
from tests.support.engines import backtest, events, strategy_for
from tests.support.released import FORMAT_2


@pytest.mark.parametrize("name", ["stocks", "futures", "learning", "shorts"])
def test_an_account_goes_on(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(FORMAT_2 / f"{name}.db", "account.db")
    shutil.copyfile(FORMAT_2 / "contracts.csv", "contracts.csv")
    shutil.copyfile(FORMAT_2 / f"bars-{'futures' if name == 'futures' else 'stocks'}.parquet", "bars.parquet")
    conformal_nt.paper_run("account.db")
    report = conformal_nt.paper_report("account.db")
    for table in ("intervals", "weights", "fills", "actions", "equity", "risk"):
        assert_frame_equal(report.tables[table], pl.read_parquet(FORMAT_2 / f"{name}-{table}.parquet"))


def test_an_account_keeps_its_answers_about_jumps(tmp_path):
    shutil.copyfile(FORMAT_2 / "stocks.db", tmp_path / "account.db")
    with closing(sqlite3.connect(tmp_path / "account.db")) as connection, connection:
        given = json.dumps([[11_000, "splits", "splits"], [11_001, "S1", "real"]])
        connection.execute("UPDATE facts SET json = ? WHERE name = 'answers'", (given,))
    with opened(tmp_path / "account.db") as store:
        assert store.facts().answers == [(11_000, "splits", "split"), (11_001, "S1", "real")]


@pytest.mark.parametrize("name", PRESETS)
def test_a_calibrator_goes_on(name):
    saved, calibrator = np.load(FORMAT_2 / "calibrators.npz"), preset(name, 3)
    calibrator.load_bytes((FORMAT_2 / f"calibrator-{name}.npz").read_bytes())
    for session, expected in enumerate(saved[name], 100):
        centre = saved["prediction"][session]
        intervals = calibrator.issue(Forecast(centre, saved["returns"][session], centre - 0.02, centre + 0.03))
        np.testing.assert_allclose((intervals.lower, intervals.upper), expected, rtol=1e-9)
        calibrator.resolve(saved["actual"][session - 3])


def test_a_panel_calibrator_goes_on():
    calibrator = conformal_nt.PanelCalibrator.load(FORMAT_2 / "panel-calibrator.npz")
    expected = pl.read_parquet(FORMAT_2 / "panel-intervals.parquet")
    found = calibrator.update(expected.select("timestamp", "symbol", "prediction"), FORMAT_2 / "bars-stocks.parquet")
    assert_frame_equal(found, expected)


def test_a_strategy_goes_on_with_its_positions():
    bars, fills = (pl.read_parquet(FORMAT_2 / f"{name}.parquet") for name in ("bars-plain", "strategy-fills"))
    held = {symbol: units for symbol, units in fills.group_by("symbol").agg(pl.sum("quantity")).rows() if units}
    saved_on = pl.read_parquet(FORMAT_2 / "strategy-equity.parquet")["timestamp"][-1]
    strategy = strategy_for(bars, {"min_train": 20})
    strategy.on_load({"conformal-nt": (FORMAT_2 / "strategy.npz").read_bytes()})
    _, (at_venue,) = backtest(
        bars, [strategy], events(bars.filter(pl.col("timestamp") > saved_on)), held=held, cash=2e6
    )
    assert strategy.results().fills.height
    assert at_venue == strategy.positions


def test_a_run_folder_opens_and_draws_its_page():
    run = conformal_nt.read_run(FORMAT_2 / "run")
    assert run.risk.equals(pl.read_parquet(FORMAT_2 / "run/risk.parquet"))
    assert run.summary["window"]["first"] in run.html()
