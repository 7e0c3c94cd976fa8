"""An account whose file holds only recent rows, or is rescaled each day, equals the backtest of all history."""

import polars as pl
import pytest

import conformal_nt
from tests.support.accounts import START, Feed
from tests.support.errors import refused
from tests.support.markets import as_futures, favouring, rescaled

DATE, SYMBOL, CLOSE = pl.col("timestamp"), pl.col("symbol"), pl.col("close")
HELD, LAST = SYMBOL == "S01", 239


@pytest.fixture(scope="module")
def bars(steady_market):
    return steady_market.filter(DATE.rank("dense") <= LAST + 1, SYMBOL < "S06")


def sessions(first, last=LAST):
    return (DATE.rank("dense") - 1).is_between(first, last)


def holding(folder, bars, **options):
    favouring(bars, "S01").write_parquet(folder / "predictions.parquet")
    usual = {"predictions": folder / "predictions.parquet", "schedule": 100, "deadline_hours": 0, "quorum": 0}
    usual["drop_unmatched"] = True
    return Feed(folder, bars, top_k=1, **usual | options)


def send(feed, file, ends, kept):
    """A file after each of `ends`, with the last `kept` sessions that the account has had."""
    for before, end in zip([START, *ends], ends, strict=False):
        feed.send(file(end).filter(feed.dates[max(before + 1 - kept, 0)] <= DATE))


def assert_same_equity(feed, bars):
    paper = conformal_nt.paper_report(feed.account).equity["equity"]
    assert paper.to_list() == pytest.approx(feed.backtest(bars).equity["equity"].to_list(), abs=0.02)


@pytest.mark.parametrize(("session", "factor", "kept"), [(233, 10, LAST), (203, 0.95, LAST), (203, 0.95, 2)])
def test_a_history_that_is_rescaled_during_a_long_halt_makes_no_false_return(tmp_path, bars, session, factor, kept):
    true = rescaled(bars.with_columns(adj_close=CLOSE), HELD & sessions(session), factor)
    feed = holding(tmp_path, true := true.filter(~(HELD & sessions(207, 232))))

    def download(end):
        adjusted = pl.col("adj_close")
        return feed.through(end).with_columns(adjusted * (CLOSE / adjusted).last().over(SYMBOL))

    send(feed, download, [205, 232, 233, LAST], kept)
    assert_same_equity(feed, true)


@pytest.mark.parametrize("kept", [0, 3])
def test_a_halt_shows_in_rows_that_have_only_zero_volumes(tmp_path, bars, kept):
    last_close, is_halted = bars.filter(HELD)["close"][START], HELD & sessions(START + 1, START + 8)
    flat = dict.fromkeys(("open", "high", "low", "close"), last_close) | {"volume": 0.0}
    halted = bars.with_columns(
        pl.when(is_halted).then(value).otherwise(name).alias(name) for name, value in flat.items()
    )
    feed = holding(tmp_path, halted)
    send(feed, feed.through, [201, 205, 206, 210], kept)
    assert conformal_nt.paper_report(feed.account).fills["timestamp"].to_list() == [feed.dates[START + 9]]
    feed.assert_equals_backtest(feed.through(210))


@pytest.mark.parametrize("kept", [0, LAST])
def test_a_delisting_return_that_comes_after_its_bar_is_final_is_taken(tmp_path, bars, kept):
    ended = bars.filter(~(HELD & sessions(204)))
    feed = holding(tmp_path, ended)
    stated = pl.DataFrame({"timestamp": [feed.dates[207]], "symbol": "S01", "delisting_return": -0.5})
    whole = pl.concat([ended, stated], how="diagonal")
    send(feed, lambda end: feed.through(end, whole), [206, 207, 225], kept)
    feed.assert_equals_backtest(feed.through(225, whole))
    assert feed.equity < 0.6e6


def test_bars_that_are_stamped_a_day_late_keep_their_dates_when_they_come_one_by_one(tmp_path, bars):
    feed = holding(tmp_path, bars)
    late = bars.with_columns(DATE.dt.offset_by("1d"))
    feed.account.unlink()
    feed.write(late.filter(sessions(0, START)))
    conformal_nt.paper_init(feed.account, feed.path, sizer=feed.sizer, **feed.options)
    for session in (201, 202, 203):
        feed.send(late.filter(sessions(session, session)))
    feed.assert_equals_backtest(feed.through(203))


def test_a_roll_that_a_file_cannot_show_is_refused_until_it_has_the_bar_before(tmp_path, bars):
    futures, contracts = as_futures(bars)
    adjusted = pl.col("backadj_close")
    contracts.write_csv(tmp_path / "contracts.csv")

    def download(end):
        return futures.filter(sessions(0, end)).with_columns(adjusted + (CLOSE - adjusted).last().over(SYMBOL))

    feed = holding(tmp_path, download(238), contracts=tmp_path / "contracts.csv", cash=1e7)
    feed.send(238)
    with refused("has rolled since .* include it in the file"):
        feed.send(download(239).filter(sessions(239)))
    feed.send(download(239).filter(sessions(238)))
    assert_same_equity(feed, futures)
