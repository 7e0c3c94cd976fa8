import datetime
import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import polars as pl
import pytest

import conformal_nt
from tests.support.accounts import START, Feed
from tests.support.errors import refused
from tests.support.kills import killed_and_restarted, stored
from tests.support.markets import QUICK, as_futures, noisy_predictions, with_actions
from tests.support.shared import SHARED, needs_shared

COMMAND = [sys.executable, "-m", "conformal_nt", "paper", "run"]


@pytest.fixture
def feed(tmp_path, steady_market):
    return Feed(tmp_path, steady_market)


@pytest.mark.parametrize(
    "options",
    [{}, {"calibrator": "cqr", "model": "gbm", "risk_free": 0.05, "max_volume_share": 0.001, "cost_per_unit": 0.01}],
)
def test_pieces_with_restarts_equal_the_backtest_through_listings_and_delistings(tmp_path, market, options):
    feed = Feed(tmp_path, market, start=150, deadline_hours=0, **options)
    for session in (151, 152, 155, 156, 230, 231, 300, 419):
        assert feed.send(session).last_session == str(feed.dates[session])
    feed.assert_equals_backtest(market)


@pytest.mark.parametrize("stated", [True, False])
def test_an_account_equals_its_backtest_through_splits_dividends_fractions_and_a_halt(tmp_path, steady_market, stated):
    halt = pl.col("timestamp").rank("dense").is_between(215, 240) & (pl.col("symbol") < "S02")
    bars, _ = with_actions(steady_market.filter(~halt), 2, stated)
    feed = Feed(tmp_path, bars, cash=3000, top_k=9, deadline_hours=0)
    for session in (201, 203, 228, 229, 230, 239, 241, 260):
        feed.send(session)
    feed.assert_equals_backtest(feed.through(260))
    assert set(conformal_nt.paper_report(feed.account).actions["kind"]) == {"split", "dividend", "halt"}


def test_a_futures_account_equals_its_backtest(tmp_path, steady_market):
    bars, contracts = as_futures(steady_market)
    contracts.write_csv(tmp_path / "contracts.csv")
    feed = Feed(tmp_path, bars, contracts=tmp_path / "contracts.csv", cash=1e7)
    for session in (201, 238, 239, 240, 290):
        feed.send(session)
    feed.assert_equals_backtest(feed.through(290))
    contracts.with_columns(pl.col("multiplier") * 2).write_csv(tmp_path / "contracts.csv")
    with refused("had a multiplier of"):
        feed.send(291)


@needs_shared
@pytest.mark.parametrize("panel", ["etf", "futures"])
@pytest.mark.slow
def test_a_real_account_equals_its_backtest(tmp_path, panel):
    bars = pl.read_parquet(SHARED / "data" / panel / "bars.parquet").filter(
        pl.col("timestamp").dt.year().is_between(2020, 2024)
    )
    start = bars["timestamp"].unique().sort().search_sorted(datetime.date(2024, 1, 2))
    options = (
        {"contracts": SHARED / "data/futures/contracts.csv", "cash": 1e8} if panel == "futures" else {"horizon": 21}
    )
    feed = Feed(tmp_path, bars, start=start, top_k=10, deadline_hours=0, **options)
    for session in (start + 1, start + 22, start + 50):
        feed.send(session)
    feed.assert_equals_backtest(feed.through(start + 50))


def test_the_seam_sends_no_order_from_history_and_a_bar_sent_twice_changes_nothing(tmp_path, feed):
    assert (feed.first.sessions, feed.first.fills) == (1, 0)
    before = stored(feed.account)
    assert feed.send(pl.concat([feed.through(START), feed.through(START).tail(12)])).sessions == 0
    assert stored(feed.account) == before


def test_missed_days_are_made_up_exactly(tmp_path, feed, steady_market):
    daily = Feed(tmp_path / "daily", steady_market)
    for session in range(START + 1, START + 8):
        daily.send(session)
    feed.send(START + 4)
    feed.send(START + 7)
    assert stored(feed.account) == stored(daily.account)


def test_a_file_with_only_the_new_rows_is_enough(feed):
    for session in range(START + 1, START + 4):
        feed.send(feed.bars.filter(timestamp=feed.dates[session]))
    feed.assert_equals_backtest(feed.through(START + 3))


@pytest.mark.parametrize("factor", [0.5, 0.99])
def test_restated_history_changes_no_past_and_makes_no_false_return(tmp_path, feed, steady_market, factor):
    feed.send(210)
    past = conformal_nt.paper_report(feed.account).equity
    rescaled = Feed.through(feed, 230).with_columns(pl.col("open", "high", "low", "close") * factor)
    feed.send(rescaled.filter(pl.col("timestamp") <= feed.dates[211]))
    feed.send(rescaled)
    paper = conformal_nt.paper_report(feed.account)
    as_quoted = pl.concat([feed.through(210), rescaled.filter(pl.col("timestamp") > feed.dates[210])])
    tested = conformal_nt.compare(
        as_quoted.with_columns(adj_close=feed.through(230)["close"]), sizers="inverse-width", **feed.options
    )
    assert set(paper.actions["kind"]) == {"split" if factor == 0.5 else "dividend"}
    assert paper.equity.head(past.height).equals(past)
    assert paper.equity["equity"].to_list() == pytest.approx(tested.equity["equity"].to_list(), abs=0.02)
    assert paper.intervals["upper"].to_list() == pytest.approx(tested.intervals["upper"].to_list())
    assert paper.summary["repairs"]["histories_restated"] == 12
    status = conformal_nt.paper_status(feed.account)
    assert (status.positions["shares"] * status.positions["price"]).sum() == pytest.approx(
        status.summary["equity"] - status.summary["cash"]
    )
    assert status.positions["price"].is_in(rescaled.tail(12)["close"].implode()).all()


@pytest.mark.parametrize("session", [150, 208, 209])
def test_a_corrected_past_bar_is_left_as_it_was_seen(feed, session):
    feed.send(210)
    corrected = pl.when(timestamp=feed.dates[session]).then(pl.col("close") * 1.2).otherwise("close")
    feed.send(feed.through(220).with_columns(close=corrected))
    feed.assert_equals_backtest(feed.through(220))


def test_half_a_session_waits_for_the_rest(feed):
    update = feed.send(feed.through(201).head(-5))
    assert update.sessions == 0
    assert "5 live symbol(s) have no bar for 2000-10-10 yet" in update.messages[0]
    assert update.feed == "waiting"
    assert feed.send(201).sessions == 1
    feed.assert_equals_backtest(feed.through(201))


def test_a_later_date_or_the_deadline_completes_a_session(feed, monkeypatch):
    holed = feed.through(203).filter(
        ~((pl.col("symbol") > "S05") & pl.col("timestamp").is_in(feed.dates[[201, 203]].implode()))
    )
    assert feed.send(holed).sessions == 2
    assert feed.send(holed).sessions == 0
    later = time.time() + 7 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert feed.send(holed).sessions == 1
    feed.assert_equals_backtest(holed)


def test_symbols_that_are_days_ahead_of_the_rest_complete_nothing(feed):
    assert (
        feed.send(
            feed.through(204).filter((pl.col("symbol") < "S03") | (pl.col("timestamp") <= feed.dates[START]))
        ).sessions
        == 0
    )
    assert feed.send(feed.through(204).filter(pl.col("symbol") != "S11")).last_session == str(feed.dates[201])
    feed.send(204)
    feed.assert_equals_backtest(feed.through(204))


def test_a_half_written_file_changes_nothing(tmp_path, steady_market):
    feed = Feed(tmp_path, steady_market.select("timestamp", "symbol", "close"), "csv")
    before, text = stored(feed.account), feed.through(201).write_csv()
    feed.path.write_text(text[:-9])
    assert "half written" in conformal_nt.paper_run(feed.account).messages[0]
    assert stored(feed.account) == before
    assert feed.send(201).sessions == 1


def test_a_half_written_parquet_file_is_an_error_and_changes_nothing(feed):
    before = stored(feed.account)
    feed.path.write_bytes(feed.path.read_bytes()[:5000])
    with refused(r"bars\.parquet"):
        conformal_nt.paper_run(feed.account)
    assert stored(feed.account) == before


@pytest.mark.parametrize(
    ("options", "hour"),
    [({}, 22), ({"close_time": "17:30 Europe/Berlin"}, 16), ({"calendar": "XNYS"}, 21), ({"calendar": "xnys"}, 21)],
)
def test_a_bar_written_before_the_close_waits(tmp_path, steady_market, options, hour):
    feed = Feed(tmp_path, steady_market, **options)
    midnight = feed.dates.dt.epoch("s")[201]
    feed.write(feed.through(201))
    for written, sessions in ((hour - 2, 0), (hour, 1)):
        os.utime(feed.path, (midnight + 3600 * written,) * 2)
        assert conformal_nt.paper_run(feed.account).sessions == sessions


def test_late_predictions_are_waited_for(tmp_path, steady_market):
    predictions, path = noisy_predictions(steady_market).drop("actual"), tmp_path / "predictions.parquet"
    dates = predictions["timestamp"].unique().sort()
    predictions.filter(pl.col("timestamp") <= dates[START]).write_parquet(path)
    feed = Feed(tmp_path, steady_market, predictions=path)
    assert "the predictions end on" in feed.send(202).messages[0]
    predictions.filter(pl.col("timestamp") <= dates[202]).head(-2).write_parquet(path)
    assert "the predictions lack S10, S11" in feed.send(202).messages[0]
    predictions.write_parquet(path)
    assert feed.send(210).sessions == 9
    feed.assert_equals_backtest(feed.through(210), drop_unmatched=True)


def test_status_shows_the_orders_that_then_fill_and_exports_them_as_text(tmp_path, steady_market):
    named = steady_market.with_columns(symbol="=" + pl.col("symbol"), adj_close=pl.col("close") / 2)
    feed = Feed(tmp_path, named, start=400)
    status = conformal_nt.paper_status(feed.account)
    summary = json.loads(json.dumps(status.to_json()))
    assert summary["next_rebalance"] == "in 5 session(s)"
    assert summary["coverage"]["chance_low"] < 0.9 < summary["coverage"]["chance_high"]
    assert "stale" in summary["messages"][0]
    orders = status.orders
    assert orders["date"].unique().to_list() == [feed.dates[400]]
    assert orders.select(
        (pl.col("lower") < pl.col("prediction")).all() & (pl.col("prediction") < pl.col("upper")).all()
    ).item()
    assert (orders["shares"] * orders["price"] / 1e6).to_list() == pytest.approx(orders["weight"].to_list(), abs=0.002)
    status.write_orders(tmp_path / "orders.csv")
    assert pl.read_csv(tmp_path / "orders.csv")["symbol"].equals("'" + orders["symbol"], check_names=False)
    with refused("not an export"):
        status.write_orders(feed.account)
    feed.send(401)
    assert conformal_nt.paper_report(feed.account).fills["symbol"].sort().equals(orders["symbol"])


def test_init_never_overwrites_and_says_when_history_is_short(tmp_path, feed, steady_market):
    before = feed.account.read_bytes()
    with refused("never overwrites"):
        conformal_nt.paper_init(feed.account, feed.path, sizer="equal")
    assert feed.account.read_bytes() == before
    with refused("--sizers"):
        conformal_nt.paper_init(tmp_path / "new.db", feed.path, sizer="typo")
    assert not list(tmp_path.glob("*new.db*"))
    short = Feed(tmp_path / "short", steady_market, start=20)
    assert "too short" in short.first.messages[-1]
    assert conformal_nt.paper_status(short.account).orders.is_empty()


def test_a_foreign_or_newer_file_is_refused(feed):
    with refused("not a conformal-nt paper account"):
        conformal_nt.paper_status(feed.path)
    with closing(sqlite3.connect(feed.account)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with refused("format 99"):
        conformal_nt.paper_run(feed.account)


def test_follow_takes_in_new_bars_holds_the_lock_and_leaves_none_when_killed(feed):
    with subprocess.Popen(
        [*COMMAND, feed.account, "--follow", "--poll-seconds", "0.05"], stdout=subprocess.PIPE, text=True
    ) as follower:
        try:
            assert "0 new session" in follower.stdout.readline()
            with refused("another `paper run`"):
                conformal_nt.paper_run(feed.account)
            for session in (203, 206):
                feed.through(session).write_parquet(feed.path.with_suffix(".new"))
                feed.path.with_suffix(".new").replace(feed.path)
                assert next(line for line in follower.stdout if "new session" in line).startswith("3 new")
            follower.send_signal(signal.SIGINT)
            assert follower.wait(20) == 130
        finally:
            follower.kill()
    feed.send(210)
    feed.assert_equals_backtest(feed.through(210))


def test_killed_at_random_moments_it_ends_as_an_unbroken_run(tmp_path, feed, steady_market):
    unbroken = Feed(tmp_path / "unbroken", steady_market)
    unbroken.send(300)
    feed.write(feed.through(300))
    assert killed_and_restarted(feed.account, kills=3, longest_wait=0.05) >= 2
    assert stored(feed.account) == stored(unbroken.account)


def test_a_full_disk_loses_nothing_committed(feed):
    feed.write(feed.through(300))
    limit = feed.account.stat().st_size + 200_000
    full = subprocess.run(
        [*COMMAND, feed.account], capture_output=True, text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )  # fmt: skip
    assert full.returncode == 1
    assert "every session committed before this is safe" in full.stderr
    assert 0 < conformal_nt.paper_run(feed.account).sessions < 100
    feed.assert_equals_backtest(feed.through(300))


def test_a_futures_history_that_is_back_adjusted_again_at_each_roll_makes_no_false_return(tmp_path, steady_market):
    bars, contracts = as_futures(steady_market)
    contracts.write_csv(tmp_path / "contracts.csv")
    feed = Feed(tmp_path, bars.drop("contract"), contracts=tmp_path / "contracts.csv", cash=1e7)
    for session in (238, 239, 250):
        known = feed.through(session)
        feed.send(known.with_columns(pl.col("backadj_close") + (pl.col("close") - pl.col("backadj_close")).last()))
    tested = conformal_nt.compare(feed.through(250), sizers="inverse-width", **feed.options)
    paper = conformal_nt.paper_report(feed.account)
    assert "roll" in paper.fills["reason"]
    assert paper.equity["equity"].to_list() == pytest.approx(tested.equity["equity"].to_list(), abs=0.05)


def test_init_warms_up_from_a_file_with_no_final_line_break_and_trades_once_it_is_quiet(tmp_path, steady_market):
    path, account = tmp_path / "bars.csv", tmp_path / "account.db"
    path.write_text(steady_market.write_csv().rstrip())
    update = conformal_nt.paper_init(account, path, sizer="equal", **QUICK)
    assert update.last_session == "2001-11-29"
    os.utime(path, (time.time() - 61,) * 2)
    assert conformal_nt.paper_run(account).last_session == "2001-11-30"
