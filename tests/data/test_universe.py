"""Who may be held on each date, and the series that a run is set against."""

import datetime

import numpy as np
import polars as pl
import pytest

import conformal_nt
from conformal_nt.data.levels import read_levels
from conformal_nt.data.universe import read_universe
from conformal_nt.data.user_tables import Membership
from conformal_nt.days import day_of
from conformal_nt.settings.run import Settings
from tests.support.errors import refused
from tests.support.markets import QUICK, as_futures, favouring, held, in_window, signed_predictions, spells

KEYS = ["timestamp", "symbol"]
OPTIONS = {"horizon": 5, "top_k": 3, "sizers": "equal", "all_starts": False, "curve": False}


@pytest.fixture(scope="module")
def bars():
    return conformal_nt.simulate_bars(14, 200, seed=7, churn=0)


def members_on(source, *days):
    """The members among A, B and C on these days of January 2021."""
    membership, symbols = Membership(read_universe(source).frame), [*"CAB"]
    flags = [membership.on(day_of(datetime.date(2021, 1, day)), symbols) for day in days]
    return ["".join(sorted(np.array(symbols)[today])) for today in flags]


def member_rows(bars, universe):
    within = pl.col("timestamp").is_between("start", pl.col("end").fill_null(pl.date(2100, 1, 1)))
    return bars.join(universe, on="symbol").filter(within).select(KEYS).sort(KEYS)


@pytest.mark.parametrize(
    "text",
    [
        "date,symbol\n2021-01-04,A\n2021-01-04,B\n2021-01-15,B\n2021-01-15,C\n",
        "date,symbol,member\n2021-01-04,A,1\n2021-01-04,B,1\n2021-01-15,A,0\n2021-01-15,B,1\n2021-01-15,C,1\n",
        "date,symbol,member\n2021-01-04,A,TRUE\n2021-01-04,B,TRUE\n2021-01-15,A,FALSE\n2021-01-15,B,TRUE\n"
        "2021-01-15,C,TRUE\n",
        "symbol,start,end\nA,2021-01-04,2021-01-14\nB,2021-01-04,\nC,2021-01-15,\n",
        "symbol,start,end\nA,2021-01-04,2021-01-14\nB,2021-01-04,9999-12-31\nC,2021-01-15,9999-12-31\n",
        "symbol,start,end\nA,2021-01-04,2021-01-14\nB,2021-01-04,NaT\nC,2021-01-15,NA\n",
        "Ticker;From;Thru\nA;04/01/2021;14/01/2021\nB;04/01/2021;\nC;15/01/2021;\n",
        "ticker,start,ending\nA,20210104,20210114\nB,20210104,\nC,20210115,\n",
        "symbol,start,end\nA,2021-01-04,2021-01-10\nA,2021-01-08,2021-01-14\nB,2021-01-04,\nC,2021-01-15,\n",
    ],
)
def test_lists_and_spells_name_the_same_members_and_both_ends_count(tmp_path, text):
    (tmp_path / "universe.csv").write_text(text)
    assert members_on(tmp_path / "universe.csv", 3, 4, 14, 15, 29, 4) == ["", "AB", "AB", "BC", "BC", "AB"]


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("A,,2021-01-14\nB,,\nC,2021-01-15,\n", ["AB", "BC"]),
        ("A,2021-01-01,\nC,2021-01-15,\n", ["A", "AC"]),
        ("A,,2021-01-14\nB,,\n", ["AB", "B"]),
    ],
)
def test_an_empty_start_or_end_is_open(tmp_path, rows, expected, as_frame):
    path = tmp_path / "universe.csv"
    path.write_text("symbol,start,end\n" + rows)
    assert members_on(pl.read_csv(path, try_parse_dates=True) if as_frame else path, 1, 15) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbol,start,end\nS00,2000-03-01,2000-02-01\n", "the spell of S00 ends on 2000-02-01, before its start"),
        ("symbol,start\nS00,2000-03-01\n", "spells need the columns symbol, start and end"),
        ("symbol,start,end\nS00,2000-03-01,soon\n", "soon"),
        ("date,symbol\n2000-03-01,OTHER\n", "none of its symbols has bars"),
        ("date,symbol\n2030-03-01,S00\n", "no symbol was a member"),
    ],
)
def test_a_universe_that_cannot_be_meant_is_refused_with_the_cause(tmp_path, bars, text, message):
    (tmp_path / "universe.csv").write_text(text)
    with refused(message):
        conformal_nt.study(signed_predictions(bars), bars, universe=tmp_path / "universe.csv", **OPTIONS)


@pytest.mark.parametrize("job", [conformal_nt.compare, conformal_nt.study])
@pytest.mark.parametrize("kind", ["return", "score"])
def test_a_symbol_outside_the_universe_is_not_chosen_ranked_or_counted_in_the_ic(bars, job, kind):
    predictions, members = signed_predictions(bars), member_rows(bars, spells(bars))
    options = OPTIONS | {"selection": "long-short", "prediction_kind": kind, "min_train": 20}
    run, by_date = (job(bars=bars, predictions=predictions, universe=one, **options) for one in (spells(bars), members))
    assert run.weights.equals(by_date.weights)
    for date, weights in held(run).items():
        order = predictions.join(members, KEYS).filter(timestamp=date).sort("prediction")["symbol"]
        assert weights == pytest.approx(dict.fromkeys(order[:3], -1 / 6) | dict.fromkeys(order[-3:], 1 / 6))
    judged = in_window(run, run.intervals).join(members, KEYS).drop_nulls("actual")
    daily = judged.group_by("timestamp").agg(ic=pl.corr("prediction", "actual", method="spearman"))
    assert run.summary["signal"]["mean"] == pytest.approx(daily["ic"].mean())


@pytest.mark.parametrize("job", [conformal_nt.compare, conformal_nt.study])
def test_the_benchmark_holds_the_members_of_each_rebalance(bars, job):
    run = job(bars=bars, predictions=signed_predictions(bars), universe=spells(bars), cost_bps=0, **OPTIONS)
    curve = run.growth.filter(sizer="whole universe")
    dates = sorted({*run.weights["timestamp"], curve["timestamp"].max()})
    dates = [date for date in dates if date <= curve["timestamp"].max()]
    growth = bars.filter(pl.col("timestamp").is_in(dates)).with_columns(
        growth=(pl.col("close").shift(-1) / pl.col("close")).over("symbol")
    )
    by_period = growth.join(member_rows(bars, spells(bars)), KEYS).group_by("timestamp").agg(pl.mean("growth"))
    assert curve["value"][-1] == pytest.approx(by_period["growth"].product())


@pytest.mark.parametrize("tranches", [1, 5])
def test_a_symbol_that_leaves_is_sold_at_the_next_rebalance_and_one_that_joins_is_already_warm(bars, tranches):
    options = OPTIONS | {"predictions": favouring(bars, "S01", "S02"), "tranches": tranches, "buffer": 3}
    run, last_day = conformal_nt.compare(bars, universe=spells(bars), **options), spells(bars)["end"].min()
    decided = run.weights["timestamp"]
    assert run.positions.filter(symbol="S01")["timestamp"].max() == decided.filter(decided > last_day).min()
    assert run.weights.filter(symbol="S02")["timestamp"].min() == decided.filter(decided >= last_day).min()
    assert run.intervals.equals(conformal_nt.compare(bars, **options).intervals)


def test_the_run_names_members_without_bars_and_a_universe_that_ends_early(bars):
    universe = spells(bars).with_columns(pl.col("symbol").replace({"S07": "GONE"}), end=pl.date(2000, 9, 1))
    run = conformal_nt.study(signed_predictions(bars), bars, universe=universe, **OPTIONS)
    assert any("have no bars, and could not be held: GONE." in note for note in run.summary["notes"])
    assert any("no member after 2000-09-01" in note for note in run.summary["notes"])


def test_the_window_waits_for_a_universe_that_starts_after_the_bars(bars):
    first = bars["timestamp"].unique().sort()[120]
    universe = bars.filter(timestamp=first).select(KEYS)
    late, started = (
        conformal_nt.compare(bars, **QUICK | OPTIONS, **one) for one in ({"universe": universe}, {"start": first})
    )
    assert late.summary["window"]["first"] == str(first)
    assert late.equity.equals(started.equity)


@pytest.mark.parametrize("futures", [False, True])
def test_the_liquidity_filter_takes_the_median_traded_value_of_the_last_21_sessions(bars, futures):
    options, size = OPTIONS | {"top_k": 14, "selection": "rank", "schedule": 1, "start": "2000-03-01"}, pl.lit(1.0)
    if futures:
        rolled, options["contracts"] = as_futures(bars)
        bars = rolled.with_columns(bars["volume"])
        size = pl.col("symbol").replace_strict(dict(options["contracts"].rows()))
    usual = bars.with_columns(value=(pl.col("close") * pl.col("volume") * size).rolling_median(21).over("symbol"))
    least = usual["value"].median() * 1.0001
    run = conformal_nt.study(signed_predictions(bars), bars, min_traded_value=least, **options)
    expected = in_window(run, usual).filter(pl.col("value") >= least).select(KEYS)
    assert run.weights.filter(pl.col("weight") > 0).select(KEYS).equals(expected)


def test_a_liquidity_filter_that_nothing_passes_or_that_has_no_volume_says_so(bars):
    with refused(r"no symbol was a member.*--min-traded-value"):
        conformal_nt.study(signed_predictions(bars), bars, min_traded_value=1e15, **OPTIONS)
    with refused("--min-traded-value needs bars with a volume"):
        conformal_nt.study(signed_predictions(bars), bars.drop("volume"), min_traded_value=1, **OPTIONS)


@pytest.mark.parametrize(
    "text",
    [
        "Date,SPX\n2021-01-04,100\n2021-01-05,110\n2021-01-06,99\n",
        "date,close\n2021-01-06,99\n2021-01-05,110\n2021-01-04,100\n",
        "Date,Open,High,Low,Close,Adj Close,Volume\n2021-01-04,100,101,99,100,50,0\n2021-01-05,101,111,100,110,55,0\n"
        "2021-01-06,105,106,96,97,49.5,0\n",
        "date,symbol,close,dividend\n2021-01-04,X,100,0\n2021-01-05,X,110,0\n2021-01-06,X,98,1\n",
    ],
)
def test_a_benchmark_file_gives_the_growth_of_one_with_its_dividends(tmp_path, text):
    (tmp_path / "index.csv").write_text(text)
    levels = read_levels(tmp_path / "index.csv", Settings(), {})
    assert levels.frame["value"].to_list() == pytest.approx([1, 1.1, 0.99])
    assert levels.name == "index"


@pytest.mark.parametrize("job", [conformal_nt.compare, conformal_nt.study])
def test_a_benchmark_is_the_same_as_a_symbol_or_as_a_file_and_pays_no_costs(bars, job):
    prices = bars.filter(symbol="S04").select("timestamp", "close")
    for benchmark in ("S04", prices):
        run = job(bars=bars, predictions=signed_predictions(bars), benchmark=benchmark, **OPTIONS)
        curve = run.growth.filter(pl.col("sizer") != "equal").join(prices, "timestamp")
        np.testing.assert_allclose(curve["value"], curve["close"] / in_window(run, prices)["close"][0], 1e-12)


def test_a_benchmark_that_does_not_fit_is_refused(bars):
    one = bars.filter(symbol="S04")
    for benchmark, message in (
        (one.head(100), "Narrow the run"),
        (bars, "has 14 symbols"),
        ("S99", "neither a symbol"),
    ):
        with refused(message):
            conformal_nt.study(signed_predictions(bars), bars, benchmark=benchmark, **OPTIONS)
