"""Paper accounts, strategies and run folders that an earlier release stored open whole, and go on."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conformal_nt
from conformal_nt.state.migrations import accounts
from tests.support.engines import backtest, events, strategy_for
from tests.support.released import FORMAT_1

MARKETS = {"stocks": "stocks", "futures": "futures", "learning": "stocks"}


@pytest.fixture(params=MARKETS)
def name(request, tmp_path, monkeypatch):
    """The account is in the current folder, and its bars run on past its last session."""
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(FORMAT_1 / f"{request.param}.db", "account.db")
    shutil.copyfile(FORMAT_1 / "contracts.csv", "contracts.csv")
    shutil.copyfile(FORMAT_1 / f"bars-{MARKETS[request.param]}.parquet", "bars.parquet")
    return request.param


def as_released(name):
    return json.loads((FORMAT_1 / f"{name}-status.json").read_text())


def assert_same_past(name):
    past = pl.col("timestamp") <= pl.lit(as_released(name)["last_session"]).str.to_date()
    report = conformal_nt.paper_report("account.db")
    for table in ("intervals", "weights", "fills", "equity"):
        expected = pl.read_parquet(FORMAT_1 / f"{name}-{table}.parquet").filter(past).drop("actual", strict=False)
        found = report.tables[table].filter(past).select(expected.columns)
        assert_frame_equal(found, expected, check_dtypes=False, check_exact=True)
    return report


def test_looking_at_an_account_shows_it_as_it_was_and_changes_no_byte(name):
    status, released = conformal_nt.paper_status("account.db").to_json(), as_released(name)
    assert (status["equity"], status["cash"]) == (released["equity"], released["cash"])
    for found, expected in zip(status["positions"], released["positions"], strict=True):
        assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    for found, expected in zip(status["orders"], released["orders"], strict=True):
        assert (found["symbol"], found["side"]) == (expected["symbol"], expected["side"])
        assert found["shares"] == pytest.approx(expected["shares"], abs=3)
    assert_same_past(name)
    assert (FORMAT_1 / f"{name}.db").read_bytes() == Path("account.db").read_bytes()


def test_an_account_goes_on_with_its_past_unchanged_and_about_the_equity_that_it_would_have_had(name):
    assert conformal_nt.paper_run("account.db").sessions == 34
    report = assert_same_past(name)
    would_have = pl.read_parquet(FORMAT_1 / f"{name}-equity.parquet")["equity"]
    assert report.equity["equity"].to_list() == pytest.approx(would_have.to_list(), rel=1e-3)
    assert ("dividend" in report.actions["kind"]) == (name != "futures")
    moved = pl.concat([table.select("symbol", "quantity") for table in (report.fills, report.actions)])
    added_up = moved.group_by("symbol").sum().filter(pl.col("quantity").abs() > 1e-6).sort("symbol")
    last = report.positions.filter(pl.col("timestamp") == report.equity["timestamp"].max())
    assert_frame_equal(added_up, last.select("symbol", "quantity"))
    if name != "futures":
        invested = (
            report.positions.group_by("timestamp").agg(pl.col("weight").sum()).join(report.equity, on="timestamp")
        )
        assert (invested["weight"] + invested["cash"] / invested["equity"] - 1).abs().max() < 1e-9


def test_a_migration_that_fails_half_way_leaves_the_account_as_it_was(name, monkeypatch):
    def dump():
        with closing(sqlite3.connect("account.db")) as connection:
            return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]

    before = dump()
    monkeypatch.setattr(accounts, "STEPS", [*accounts.STEPS, lambda connection: 1 / 0])
    with pytest.raises(ZeroDivisionError, match="division"):
        conformal_nt.paper_run("account.db")
    assert dump() == before


def test_a_saved_strategy_keeps_its_books_and_what_it_learnt():
    bars = pl.read_parquet(FORMAT_1 / "bars-plain.parquet")
    released = pl.read_parquet(FORMAT_1 / "strategy-fills.parquet").group_by("symbol").agg(pl.col("quantity").sum())
    last = pl.read_parquet(FORMAT_1 / "strategy-equity.parquet").row(-1, named=True)
    strategy = strategy_for(bars, {"min_train": 20})
    strategy.on_load({"conformal-nt": (FORMAT_1 / "strategy.npz").read_bytes()})
    held = dict(released.filter(pl.col("quantity") != 0).rows())
    _, (at_venue,) = backtest(
        bars, [strategy], events(bars.filter(pl.col("timestamp") > last["timestamp"])), held=held, cash=2e6
    )
    run = strategy.results()
    first = bars.filter(timestamp=run.equity["timestamp"][0])
    worth = sum(held.get(symbol, 0) * close for symbol, close in first.select("symbol", "close").rows())
    fees = run.fills.filter(timestamp=first["timestamp"][0])["fee"].sum()
    assert run.equity["equity"][0] == pytest.approx(last["cash"] + worth - fees, abs=0.01)
    assert run.intervals["upper"].is_finite().all()
    assert at_venue == dict(run.positions.filter(timestamp=bars["timestamp"].max()).select("symbol", "quantity").rows())


def test_a_run_folder_opens_whole_and_can_be_copied_or_replaced(tmp_path, comparison):
    run = conformal_nt.read_run(FORMAT_1 / "run")
    assert run.fills.equals(pl.read_parquet(FORMAT_1 / "run/fills.parquet"))
    assert run.verdict in run.html()
    run.save(tmp_path)
    assert (tmp_path / "report.html").read_bytes() == (FORMAT_1 / "run/report.html").read_bytes()
    assert conformal_nt.read_run(tmp_path).summary == run.summary
    comparison.save(tmp_path)
    assert conformal_nt.read_run(tmp_path).positions.equals(comparison.positions)
