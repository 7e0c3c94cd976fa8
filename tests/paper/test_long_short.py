"""Paper accounts that sell short, against their backtests."""

import polars as pl
import pytest

import conformal_nt
from tests.support.accounts import Feed
from tests.support.markets import as_futures, every_option, rescaled, signed_predictions, with_actions


@pytest.mark.parametrize(("sizer", "changes"), [("inverse-width", {}), ("relative-width", {"selection": "sign"})])
def test_with_every_option_on_an_account_equals_its_backtest_across_restarts(tmp_path, market, sizer, changes):
    halt = pl.col("timestamp").rank("dense").is_between(215, 240) & pl.col("symbol").is_in(["S05", "S06"])
    bars, _ = with_actions(market.filter(~halt), 2, stated=True)
    options = every_option(bars, tmp_path) | {"max_volume_share": 0.001, "band": 0.005, "quorum": 0.5} | changes
    feed = Feed(tmp_path, bars, sizer=sizer, deadline_hours=0, **options)
    for session in (201, 202, 203, 204, 229, 231, 232, 241, 294, 295, 310):
        feed.send(session)
    feed.assert_equals_backtest(feed.through(310))
    report = conformal_nt.paper_report(feed.account)
    assert set(report.actions["kind"]) == {"split", "dividend", "halt", "borrow"}
    assert report.summary["sizers"][sizer] == feed.backtest(feed.through(310)).summary["sizers"][sizer]


def test_a_futures_trend_account_equals_its_backtest_across_a_roll(tmp_path, steady_market):
    bars, contracts = as_futures(steady_market)
    contracts.write_csv(tmp_path / "contracts.csv")
    signed_predictions(bars).write_csv(tmp_path / "predictions.csv")
    files = {name: tmp_path / f"{name}.csv" for name in ("contracts", "predictions")}
    feed = Feed(tmp_path, bars, selection="sign", gross=3, cash=1e7, schedule="weekly", tranches=5, **files)
    for session in (201, 238, 239, 240, 250):
        feed.send(session)
    feed.assert_equals_backtest(feed.through(250), end=feed.dates[250])
    assert conformal_nt.paper_report(feed.account).positions["quantity"].min() < 0


@pytest.mark.parametrize(("rise", "warning"), [(1.75, "A margin call"), (4, "Ruin")])
def test_a_margin_call_and_ruin_outlast_a_restart(tmp_path, steady_market, rise, warning):
    bars = rescaled(steady_market, (pl.col("timestamp").rank("dense") > 203) & (pl.col("symbol") == "S00"), rise)
    bars.filter(symbol="S00").select("timestamp", "symbol", prediction=-0.001).write_csv(tmp_path / "predictions.csv")
    options = {"predictions": tmp_path / "predictions.csv", "selection": "sign", "top_k": 1, "jumps": "real"}
    feed = Feed(tmp_path, bars, **options)
    for session in (202, 203, 204, 212):
        feed.send(session)
    feed.assert_equals_backtest(feed.through(212), end=feed.dates[212])
    report = conformal_nt.paper_report(feed.account)
    assert report.verdict.startswith(warning)
    assert report.fills.filter(reason="margin")["timestamp"].to_list() == [feed.dates[204]]
    assert (report.fills["timestamp"].max() > feed.dates[204]) == (warning != "Ruin")


def test_a_three_day_account_shows_no_yearly_return_or_ratio(tmp_path, steady_market):
    feed = Feed(tmp_path, steady_market, selection="long-short")
    feed.send(203)
    report = conformal_nt.paper_report(feed.account)
    for name in ("sharpe", "sortino", "ann_return", "volatility", "alpha", "information_ratio", "ann_cost"):
        assert report.performance[name].is_null().all(), name
    assert report.summary["sizers"]["inverse-width"]["total_return"] == pytest.approx(feed.equity / 1e6 - 1, abs=1e-7)
    assert report.summary["window"] == {"first": str(feed.dates[200]), "last": str(feed.dates[203])}


def test_a_list_of_members_that_is_added_to_the_file_later_takes_effect(tmp_path, steady_market):
    dates, path = steady_market["timestamp"].unique().sort(), tmp_path / "universe.csv"
    first, second = (
        steady_market.filter(rule, timestamp=dates[session]).select("timestamp", "symbol")
        for session, rule in ((0, pl.col("symbol") < "S06"), (204, pl.col("symbol") >= "S06"))
    )
    first.write_csv(path)
    feed = Feed(tmp_path, steady_market, selection="long-short", universe=path)
    feed.send(203)
    pl.concat([first, second]).write_csv(path)
    feed.send(207)
    feed.assert_equals_backtest(feed.through(207))
    positions = conformal_nt.paper_report(feed.account).positions
    assert set(positions.filter(timestamp=dates[207])["symbol"]) == set(second["symbol"])
