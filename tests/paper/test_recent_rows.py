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
    with refused("may have rolled since .* include it in the file"):
        feed.send(download(239).filter(sessions(239)))
    feed.send(download(239).filter(sessions(238)))
    assert_same_equity(feed, futures)


def rebased(bars):
    adjusted = pl.col("adj_close")
    return bars.with_columns(adjusted * (CLOSE / adjusted).drop_nulls().last().over(SYMBOL))


def without(bars, rows, *columns):
    return bars.with_columns(pl.when(~rows).then(name).alias(name) for name in columns)


@pytest.mark.parametrize("lacks", ["the bar", "its adjusted close"])
def test_a_split_that_a_file_cannot_show_is_refused_until_it_has_the_bar_before(tmp_path, bars, lacks):
    true, eve = (
        rescaled(bars, HELD & sessions(205), 0.5).with_columns(adj_close=bars["close"]),
        HELD & sessions(204, 204),
    )
    true = true.filter(~eve) if lacks == "the bar" else without(true, eve, "adj_close")
    feed = holding(tmp_path, true)
    feed.send(rebased(feed.through(204)))
    with refused("S01 may have split .* include it in the file"):
        feed.send(rebased(feed.through(205)).filter(feed.dates[204] <= DATE))
    feed.send(rebased(feed.through(205)).filter(feed.dates[203] <= DATE))
    assert_same_equity(feed, feed.through(205))


def test_a_hole_in_the_adjusted_close_may_become_the_first_row(tmp_path, bars):
    feed = holding(tmp_path, without(bars.with_columns(adj_close=0.8 * CLOSE), HELD & sessions(203, 203), "adj_close"))
    send(feed, feed.through, [203, 204, 205, 206], kept=2)
    assert_same_equity(feed, feed.through(206))


@pytest.mark.parametrize("kept", [0, 1, 2])
@pytest.mark.parametrize(("column", "stated", "factor"), [("split", 2.0, 0.5), ("dividend", 1.0, 0.98)])
def test_what_a_row_with_no_close_states_waits_for_the_next_bar(tmp_path, bars, column, stated, factor, kept):
    is_ex_date = HELD & sessions(203, 203)
    true = rescaled(bars, HELD & sessions(203), factor).with_columns(pl.when(is_ex_date).then(stated).alias(column))
    feed = holding(tmp_path, without(true, is_ex_date, "open", "high", "low", "close"))
    send(feed, feed.through, [203, 204, 205, 206], kept)
    assert column in conformal_nt.paper_report(feed.account).actions["kind"]
    assert_same_equity(feed, feed.through(206))


def test_rates_that_have_left_their_file_still_earn_interest(tmp_path, bars):
    rates = bars.select(DATE.unique().sort()).with_columns(value=0.03 + DATE.dt.day() / 1000)
    rates.head(START + 1).write_csv(path := tmp_path / "rates.csv")
    feed = holding(tmp_path, bars, risk_free=path, risk_free_unit="fraction", gross=0.5)
    for session in range(START + 1, START + 5):
        rates[session].write_csv(path)
        feed.send(session)
    paper = conformal_nt.paper_report(feed.account)
    rates.write_csv(path)
    backtest = feed.backtest(feed.through(START + 4))
    assert paper.equity.equals(backtest.equity)
    assert paper.tables["performance"]["sharpe"].equals(backtest.tables["performance"]["sharpe"])
