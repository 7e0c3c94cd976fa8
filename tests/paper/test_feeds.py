"""Feeds that are late, wrong, or changed after the account was opened."""

import asyncio
import sys

import numpy as np
import polars as pl
import pytest

import conformal_nt
from conformal_nt.cli import main
from tests.support.accounts import START, Feed
from tests.support.errors import refused
from tests.support.kills import stored
from tests.support.markets import favouring, noisy_predictions, rescaled

DATE, SYMBOL = pl.col("timestamp"), pl.col("symbol")
SPLIT = 203


@pytest.fixture(scope="module")
def bars(steady_market):
    return steady_market.filter(DATE.rank("dense") <= 230, SYMBOL < "S06")


def holding_two(folder, bars):
    favouring(bars, "S01", "S02").write_parquet(folder / "predictions.parquet")
    return Feed(folder, bars, predictions=folder / "predictions.parquet", top_k=2, drop_unmatched=True)


@pytest.mark.parametrize(
    ("delivery", "stops"),
    [
        ("whole file", False),
        ("whole file, with the closes restated too", False),
        ("today's row, with the split", False),
        ("today's row, with the return", False),
        ("the last three days, merged in", False),
        ("today's row alone", True),
        ("whole file, adjusted two days late", True),
    ],
)
def test_a_split_is_no_loss_however_it_arrives_or_the_run_asks_first(tmp_path, bars, delivery, stops):
    true = bars.select("timestamp", "symbol", "open", "close")
    feed = holding_two(tmp_path, true)
    after, before = ((SYMBOL == "S01") & side for side in (feed.dates[SPLIT] <= DATE, feed.dates[SPLIT] > DATE))
    raw = rescaled(true, after, 0.25)

    def download(today, adjusted_from=SPLIT):
        factor = pl.when(before & (today >= adjusted_from)).then(0.25).otherwise(1)
        return feed.through(today, raw.with_columns(adj_close=pl.col("close") * factor))

    def merged(today):
        recent = [download(one).filter(feed.dates[one - 2] <= DATE) for one in range(START + 1, today + 1)]
        return pl.concat([download(START), *recent]).unique(["timestamp", "symbol"], keep="last")

    split = pl.when(after & (feed.dates[SPLIT] == DATE)).then(4.0).otherwise(1.0)
    returns = raw.with_columns(true.select(pl.col("close").pct_change().over("symbol").alias("return")))
    file_on = {
        "whole file": download,
        "whole file, with the closes restated too": lambda today: feed.through(
            today, rescaled(true, (SYMBOL == "S01") & (today >= SPLIT), 0.25)
        ),
        "today's row, with the split": lambda today: raw.with_columns(split=split).filter(timestamp=feed.dates[today]),
        "today's row, with the return": lambda today: returns.filter(timestamp=feed.dates[today]),
        "the last three days, merged in": merged,
        "today's row alone": lambda today: download(today).filter(timestamp=feed.dates[today]),
        "whole file, adjusted two days late": lambda today: download(today, SPLIT + 2),
    }[delivery]
    for today in range(START + 1, SPLIT + 4):
        if stops and today == SPLIT:
            unchanged = stored(feed.account)
            with refused(r"S01 -7\d% on .*--jumps real.*--jumps splits"):
                feed.send(file_on(today))
            assert stored(feed.account) == unchanged
        feed.send(file_on(today), jumps="splits" if stops and today == SPLIT else None)
    assert feed.equity == pytest.approx(feed.backtest(feed.through(SPLIT + 3)).equity["equity"][-1], rel=1e-4)


def test_an_answer_holds_for_the_jump_that_was_asked_about_and_not_for_the_next(tmp_path, bars):
    closes = bars.select("timestamp", "symbol", "close")
    feed = holding_two(tmp_path, closes)
    for session in (202, 210):
        closes = rescaled(closes, (SYMBOL == "S01") & (feed.dates[session] <= DATE), 0.5)
    feed.send(feed.through(202, closes).head(-1), jumps="real")
    assert "taken in again" in feed.send(feed.through(202, closes)).messages[0]
    feed.assert_equals_backtest(feed.through(202, closes), jumps="real")
    with refused("cannot show whether 1 jump"):
        feed.send(feed.through(210, closes))


def with_a_mixed_jump(feed, bars, symbol, session):
    halved = rescaled(bars, (symbol == SYMBOL) & (feed.dates[session] <= DATE), 0.5)
    return halved.with_columns(volume=pl.when(symbol == SYMBOL, feed.dates[session] == DATE).then(5e6).otherwise(1e6))


@pytest.mark.parametrize("verdict", ["real", "split"])
def test_an_account_stops_before_a_mixed_jump_that_it_holds_and_remembers_the_answer(tmp_path, bars, verdict):
    feed, answers = holding_two(tmp_path, bars.with_columns(volume=1e6)), tmp_path / "jumps.csv"
    jumped = with_a_mixed_jump(feed, with_a_mixed_jump(feed, bars, "S04", 203), "S01", 205)
    with refused(r"1 jump.*S01 -\d\d%"):
        feed.send(feed.through(205, jumped))
    assert conformal_nt.paper_status(feed.account).summary["last_session"] == str(feed.dates[204])

    answers.write_text(f"timestamp,symbol,verdict\n{feed.dates[205]},S01,{verdict}\n")
    feed.send(feed.through(205, jumped).head(-1), jumps=answers)
    table = pl.read_csv(answers)
    answers.unlink()
    feed.send(feed.through(208, jumped))
    feed.assert_equals_backtest(feed.through(208, jumped), jumps=table)
    assert f"on {feed.dates[205]}" in conformal_nt.paper_report(feed.account).verdict


def test_an_answer_overrules_a_repair_of_the_newest_session_but_of_no_earlier_one(tmp_path, bars):
    feed = holding_two(tmp_path, bars.with_columns(volume=1e6))
    halved = feed.through(203, rescaled(feed.bars, (SYMBOL == "S01") & (feed.dates[203] <= DATE), 0.5))
    feed.send(halved)
    answers = pl.DataFrame({"timestamp": feed.dates[202:204], "symbol": "S01", "verdict": "real"})
    assert "1 answer(s) are about sessions that are final" in feed.send(halved, jumps=answers).messages[0]
    feed.assert_equals_backtest(halved, jumps="real")


@pytest.mark.parametrize("verdict", ["real", "split"])
def test_a_jump_that_the_next_days_file_undoes_stops_the_account_until_it_is_answered(tmp_path, bars, verdict):
    feed = holding_two(tmp_path, bars.select(DATE, SYMBOL, "close"))
    ticked = rescaled(feed.bars, (SYMBOL == "S01") & (feed.dates[203] == DATE), 1.8)
    feed.send(feed.through(203, ticked))
    with refused(f"{feed.dates[203]},S01,$"):
        feed.send(feed.through(204, ticked))
    answers = pl.DataFrame({"timestamp": [feed.dates[203]], "symbol": "S01", "verdict": verdict})
    feed.send(feed.through(206, ticked), jumps=answers)
    feed.assert_equals_backtest(feed.through(206, ticked), jumps=answers)


def test_a_jump_in_the_benchmark_holds_up_only_the_report(tmp_path, bars):
    index, dates = bars.filter(symbol="S05").select(DATE, "close"), bars["timestamp"].unique().sort()
    index.write_csv(tmp_path / "index.csv")
    feed = Feed(tmp_path, bars, benchmark=tmp_path / "index.csv")
    rescaled(index, dates[203] <= DATE, 0.5).write_csv(tmp_path / "index.csv")
    assert feed.send(206).sessions == 6
    with refused(r"\(benchmark\) -"):
        conformal_nt.paper_report(feed.account)
    feed.send(206, jumps=pl.DataFrame({"timestamp": [dates[203]], "symbol": "(benchmark)", "verdict": "split"}))
    assert conformal_nt.paper_report(feed.account).summary["universe"]["total_return"] > -0.2


def test_an_init_that_stops_at_a_jump_leaves_no_account_in_the_way(tmp_path, bars):
    feed = holding_two(tmp_path, bars)
    feed.write(feed.through(210, with_a_mixed_jump(feed, bars, "S01", 205)))
    with refused("cannot show whether 1 jump"):
        conformal_nt.paper_init(tmp_path / "other.db", feed.path, sizer="equal", **feed.options)
    assert conformal_nt.paper_init(tmp_path / "other.db", feed.path, sizer="equal", jumps="real", **feed.options).fills


@pytest.mark.parametrize("factor", [0.01, 1.1])
def test_a_bad_bar_on_the_day_of_a_fill_is_replaced_when_it_is_corrected(tmp_path, bars, factor):
    feed = holding_two(tmp_path, bars)
    feed.send(rescaled(feed.through(201), (SYMBOL == "S01") & (feed.dates[201] == DATE), factor))
    feed.send(203)
    feed.assert_equals_backtest(feed.through(203))


def test_a_late_bar_joins_the_newest_session_even_if_it_comes_alone(tmp_path, bars):
    feed = holding_two(tmp_path, bars)
    today = bars.filter(timestamp=feed.dates[201])
    assert feed.send(today.filter(SYMBOL != "S01")).sessions == 1
    assert feed.send(today.filter(symbol="S01")).sessions == 0
    feed.assert_equals_backtest(feed.through(201))


def test_one_run_each_evening_is_never_behind_when_a_symbol_stops(tmp_path, bars):
    stopping = bars.filter((SYMBOL != "S05") | (DATE.rank("dense") <= 202))
    feed = Feed(tmp_path, stopping)
    for session in range(201, 205):
        update = feed.send(session)
        assert (update.last_session, update.feed) == (str(feed.dates[session]), "current")
    feed.assert_equals_backtest(feed.through(204))


def test_a_correction_does_not_let_in_forecasts_that_were_made_again_later(tmp_path, bars):
    first, path = noisy_predictions(bars).drop("actual"), tmp_path / "predictions.parquet"
    first.write_parquet(path)
    feed = Feed(tmp_path, bars, predictions=path, drop_unmatched=True)
    decided = conformal_nt.paper_status(feed.account).orders
    noisy_predictions(bars, seed=1).drop("actual").write_parquet(path)
    assert "taken in again" in feed.send(feed.through(START).with_columns(pl.col("volume") + 1)).messages[0]
    assert conformal_nt.paper_status(feed.account).orders.equals(decided)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"symbol": SYMBOL + ".US"}, r"6 symbol\(s\) match no bar"),
        ({"prediction": 100 * pl.col("prediction")}, "--prediction-kind score"),
    ],
)
def test_new_predictions_get_the_checks_of_a_backtest(tmp_path, bars, change, message):
    good, path = noisy_predictions(bars).drop("actual"), tmp_path / "predictions.parquet"
    good.write_parquet(path)
    feed = Feed(tmp_path, bars, predictions=path)
    new = good.filter(timestamp=feed.dates[201]).with_columns(**change)
    pl.concat([feed.through(START, good), new]).write_parquet(path)
    with refused(message):
        feed.send(201, deadline_hours=0)


def test_features_are_matched_by_name(tmp_path, bars):
    rng, path = np.random.default_rng(0), tmp_path / "features.csv"
    features = bars.select(DATE, SYMBOL, trend=rng.normal(0, 0.1, bars.height), value=rng.uniform(5, 40, bars.height))
    features.write_csv(path)
    feed = Feed(tmp_path, bars, features=path)
    features.drop("value").write_csv(path)
    with refused(r"needs the feature\(s\) value"):
        feed.send(210)
    features.select("value", SYMBOL, DATE, "trend", more=pl.col("value") ** 2).write_csv(path)
    feed.send(210)
    feed.assert_equals_backtest(feed.through(210), features=features)


def test_moving_a_symbol_to_another_sector_does_not_swap_the_pools_and_a_new_one_needs_a_sector(tmp_path, bars):
    path = tmp_path / "groups.csv"
    groups = pl.DataFrame({"symbol": bars["symbol"].unique().sort(), "sector": ["a", "b"] * 3})
    groups.write_csv(path)
    feed = Feed(tmp_path, bars, calibrator="split", pools="group", groups=path)
    groups.with_columns(sector=pl.Series(["b", "b", "a", "b", "a", "b"])).write_csv(path)
    feed.send(201)
    widths = [
        dict(run.intervals.tail(6).select("symbol", pl.col("upper") - pl.col("lower")).rows())
        for run in (conformal_nt.paper_report(feed.account), feed.backtest(feed.through(201), groups=groups))
    ]
    assert widths[0] == pytest.approx(widths[1] | {"S00": widths[1]["S01"]})
    with refused("have no group: NEW"):
        feed.send(pl.concat([feed.through(202), feed.through(202).tail(1).with_columns(symbol=pl.lit("NEW"))]))


def test_a_rates_unit_is_fixed_when_the_account_is_opened(tmp_path, bars):
    path, dates = tmp_path / "rates.csv", bars["timestamp"].unique().sort()
    pl.DataFrame({"date": dates, "rate": 0.6}).write_csv(path)
    feed = Feed(tmp_path, bars, risk_free=path)
    pl.DataFrame({"date": dates[START:], "rate": 0.2}).write_csv(path)
    feed.send(205)
    feed.assert_equals_backtest(feed.through(205), risk_free=0.002)
    with refused("--risk-free-unit was fixed at `paper init`"):
        feed.send(206, risk_free_unit="fraction")


def test_it_all_works_inside_a_notebooks_event_loop(tmp_path, bars, capfd):
    async def cell():
        feed = Feed(tmp_path, bars)
        feed.send(205)
        return feed

    feed = asyncio.run(cell())
    feed.assert_equals_backtest(feed.through(205))
    assert capfd.readouterr().err == ""


def test_waiting_and_a_stale_feed_each_have_their_own_exit_status(tmp_path, bars, monkeypatch):
    feed = Feed(tmp_path, bars)
    monkeypatch.setattr(sys, "argv", ["conformal-nt", "paper", "run", str(feed.account)])
    for rows, status in ((feed.through(201).head(-4), 3), (feed.through(201), 0), (feed.through(201), 4)):
        feed.write(rows)
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main()
