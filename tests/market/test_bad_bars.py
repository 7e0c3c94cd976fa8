"""Bad ticks, splits that nobody stated, and real crashes."""

import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import conformal_nt
from benchmarks.jumps import planted_splits, stretched_news
from conformal_nt.cli.app import app
from conformal_nt.data.sample import sample_bars
from tests.support.errors import refused
from tests.support.markets import QUICK, favouring, rescaled
from tests.support.shared import SHARED, needs_shared

BARS = conformal_nt.simulate_bars(4, 160, seed=1, churn=0).with_columns(volume=1e6)
SESSION, HELD = pl.col("timestamp").rank("dense") - 1, pl.col("symbol") == "S1"
FILL_DAY, LATER = 101, 120
PRICES = ("open", "high", "low", "close")
CLOSES = BARS.select("timestamp", "symbol", "close")


def on(session):
    return HELD & (session == SESSION)


def since(session):
    return HELD & (session <= SESSION)


def changed(bars, where, **columns):
    return bars.with_columns(pl.when(where).then(value).otherwise(name).alias(name) for name, value in columns.items())


def run(bars, **options):
    start = BARS["timestamp"].unique().sort()[FILL_DAY - 1]
    usual = {"predictions": favouring(BARS, "S1"), "horizon": 5, "top_k": 1, "sizers": "equal", "start": start}
    return conformal_nt.compare(bars, drop_unmatched=True, **usual | options)


def final(bars, **options):
    return run(bars, **options).equity["equity"][-1]


def times(factor, *names):
    return {name: pl.col(name) * factor for name in names}


FAULTS = {
    "an open outside the range": changed(BARS, on(FILL_DAY), **times(0.01, "open")),
    "an open and its low": changed(BARS, on(FILL_DAY), **times(0.1, "open", "low")),
    "a close and its high": changed(BARS, on(LATER), **times(100, "close", "high")),
    "a close alone": changed(BARS, on(LATER), **times(0.01, "close")),
    "an open and a close": changed(BARS, on(LATER), **times(100, "open", "close")),
    "a whole bar": rescaled(BARS, on(LATER), 100),
    "a whole bar, on the day of a fill": rescaled(BARS, on(FILL_DAY), 0.01),
    "a whole bar, by no round number": rescaled(BARS, on(LATER), 137),
    "a whole bar, by a small odd number": rescaled(BARS, on(LATER), 3.4),
    "ten bars": rescaled(BARS, since(LATER) & ~since(LATER + 10), 1.73),
    "three bars": rescaled(BARS, since(LATER) & ~since(LATER + 3), 4),
    "a change of unit": rescaled(BARS, since(LATER), 0.01),
    "a split": changed(rescaled(BARS, since(LATER), 1 / 4), since(LATER), volume=4e6),
    "a split of three for two": rescaled(BARS, since(LATER), 2 / 3),
    "a reverse split": changed(rescaled(BARS, since(LATER), 10), since(LATER), volume=1e5),
    "an adjusted close": changed(BARS.with_columns(adj_close="close"), on(LATER), **times(100, "adj_close")),
    "two downloads joined": changed(BARS.with_columns(adj_close="close"), since(LATER), **times(2, "adj_close")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_price_ends_as_the_clean_bars_do_and_is_listed_as_a_check_lists_it(fault):
    clean, repaired = run(BARS), run(FAULTS[fault])
    assert repaired.equity["equity"][-1] == pytest.approx(clean.equity["equity"][-1], rel=0.01)
    assert (repaired.equity["equity"] / clean.equity["equity"] - 1).abs().max() < 0.05
    assert set(repaired.repairs["symbol"]) == {"S1"}
    assert repaired.repairs.equals(conformal_nt.check_bars(FAULTS[fault]).repaired)


@pytest.mark.parametrize(
    "bars", [BARS, BARS.drop("volume"), BARS.drop("high", "low", "open")], ids=["all", "ranges", "volumes"]
)
@pytest.mark.parametrize("left", [0.4, 0.5])
def test_a_crash_with_a_wide_range_or_heavy_trading_stays_a_loss(bars, left):
    crash = {"high": pl.col("high") * 1.3, "volume": 2e7}
    crashed = changed(
        rescaled(bars, since(LATER), left), on(LATER), **{name: crash[name] for name in crash if name in bars}
    )
    assert final(crashed) == pytest.approx(left * final(bars), rel=0.001)


def with_bar(opened, high, low, closed, volume, bars=BARS):
    """The bar of session `LATER`, in multiples of the last close and of the usual volume. Later bars follow on."""
    last, usual = bars.filter(on(LATER - 1))["close"].item(), bars.filter(on(LATER))["close"].item()
    prices = {"open": opened, "high": high, "low": low}
    bars = rescaled(bars, since(LATER), last * closed / usual)
    return changed(bars, on(LATER), volume=volume * 1e6, **{name: last * times for name, times in prices.items()})


def answers(verdict, session=LATER, symbol="S1"):
    return pl.DataFrame({"timestamp": BARS.filter(on(session))["timestamp"], "symbol": symbol, "verdict": verdict})


STOP = r"S1 [-+][\d,]+% on 2000-06-19.*--jumps FILE.*\ntimestamp,symbol,verdict\n2000-06-19,S1,$"
WITH_GAP = {
    "none": lambda bars: bars,
    "a missing bar": lambda bars: bars.filter(~on(LATER - 1)),
    "a halt": lambda bars: changed(
        bars, on(LATER - 1), volume=0, **dict.fromkeys(PRICES, bars.filter(on(LATER - 2))["close"].item())
    ),
    "a halt that was taken for a delisting": lambda bars: bars.filter(~(since(LATER - 17) & ~since(LATER))),
}


@pytest.mark.parametrize("gap", WITH_GAP)
@pytest.mark.parametrize(
    ("factor", "reach"), [(100, 0.003), (1 / 50, 0.003), (50, 0.05), (1 / 2, 0.003), (1.73, 0.003)]
)
def test_a_split_or_a_change_of_unit_is_repaired_or_stops_the_run_whatever_gap_comes_before_it(gap, factor, reach):
    def bars(scale):
        return WITH_GAP[gap](with_bar(scale, scale * (1 + reach), scale * (1 - reach), scale, min(1 / scale, 2)))

    options = {}
    if reach > 0.01 or (gap != "none" and 1 / 20 < factor < 20):
        with refused(STOP):
            run(bars(factor))
        options = {"jumps": answers("split")}
    repaired = run(bars(factor), **options)
    assert repaired.equity["equity"][-1] == pytest.approx(final(bars(1)), rel=0.05 if factor == 1.73 else 0.002)
    assert re.search(r"1 jump taken as a split or a bad price.*: S1 .* on 2000-06-19", repaired.verdict)


def test_what_is_usual_for_a_symbol_outlasts_a_halt_of_any_length():
    bars = with_bar(100, 100.3, 99.7, 100, 1).filter(~(since(LATER - 60) & ~since(LATER)))
    assert conformal_nt.check_bars(bars).jumps["verdict"].to_list() == ["change of scale"]


NEWS = {
    "a fall of 97% within the session": ((0.98, 1, 0.02, 0.03, 40), True),
    "a fall of 99.9% within the session": ((0.98, 1, 0.0005, 0.001, 500), True),
    "a rally of 36% on less than heavy volume": ((1.194, 1.37, 1.19, 1.36, 2.9), True),
    "a halving within the session on no more volume": ((1, 1, 0.5, 0.5, 1), True),
    "a takeover": ((1.5, 1.505, 1.495, 1.5, 12), True),
    "a gap of a half": ((0.5, 0.51, 0.49, 0.5, 5), False),
    "a gap of nine tenths": ((0.1, 0.103, 0.097, 0.1, 25), False),
}


@pytest.mark.parametrize("news", NEWS)
@pytest.mark.parametrize("is_stated", [False, True])
def test_a_real_move_is_booked_or_stops_the_run_and_is_never_erased(news, is_stated):
    bar, is_clear = NEWS[news]
    bars, options = with_bar(*bar), {}
    if is_stated:
        bars = bars.with_columns(pl.col("close").pct_change().over("symbol").alias("return"))
    elif not is_clear:
        with refused(STOP):
            run(bars)
        options = {"jumps": answers(" Real")}
    found = run(bars, **options)
    assert found.equity.equals(run(bars, jumps="real").equity)
    assert re.search(r"1 jump taken as real moved a book by over 1%: S1 .* on 2000-06-19\.$", found.verdict)


def test_without_volume_a_quiet_fall_is_a_split_but_a_quiet_rise_may_be_a_takeover():
    verdicts = [
        conformal_nt.check_bars(with_bar(move, move * 1.003, move, move, 1).drop("volume")).jumps["verdict"].item()
        for move in (0.58, 1.73, 10)
    ]
    assert verdicts == ["change of scale", "stops a run if held", "change of scale"]


MIXED = with_bar(0.5, 0.53, 0.47, 0.5, 5)


def test_a_mixed_jump_that_no_book_holds_is_left_out_of_the_labels_and_the_benchmark():
    found, clean = (
        run(bars, predictions=favouring(BARS, "S2"))
        for bars in (MIXED, with_bar(1, 1.06, 0.94, 1, 1).filter(~on(LATER)))
    )
    assert_frame_equal(found.intervals, clean.intervals)
    assert_frame_equal(found.growth, clean.growth)
    assert "leave them out: S1 -50% on 2000-06-19" in found.summary["notes"][0]
    assert "jump" not in found.verdict


@pytest.mark.parametrize("bars", [MIXED, MIXED.filter(~since(LATER + 1))], ids=["goes on", "ends there"])
def test_every_kind_of_book_stops_at_a_mixed_jump_only_if_it_holds_the_symbol(bars):
    def study(symbol, **options):
        return conformal_nt.study(favouring(bars, symbol), bars, horizon=5, top_k=1, sizers="equal", **options)

    def risk(symbol, **options):
        return conformal_nt.risk(bars.head(1).select("timestamp", symbol=pl.lit(symbol), weight=1.0), bars, **options)

    def compare(symbol, **options):
        return run(bars, predictions=favouring(bars, symbol), **options)

    for job in (study, risk, compare):
        with refused(STOP):
            job("S1")
        assert "S1 -50% on 2000-06-19" in job("S1", jumps=answers("real")).verdict
        assert "leave them out: S1" in " ".join(job("S2").summary["notes"])


def test_a_mixed_close_that_the_next_bar_takes_back_was_a_bad_tick():
    ticked = changed(rescaled(BARS, on(LATER), 0.5), on(LATER), volume=5e6)
    assert run(ticked).equity.equals(run(BARS.filter(~on(LATER))).equity)


@pytest.mark.parametrize("tick", [0.01, 100])
def test_a_crash_on_the_day_after_a_bad_tick_is_judged_by_itself(tick):
    crashed = with_bar(0.65, 0.66, 0.64, 0.65, 10)
    ticked = changed(crashed, on(LATER - 1), **times(tick, "close"))
    for jumps in (None, answers("split", LATER - 1)):
        assert final(ticked, jumps=jumps) == pytest.approx(final(crashed), rel=0.001)


@pytest.mark.parametrize("later", [2, 6])
@pytest.mark.parametrize("first", [BARS, MIXED], ids=["repaired", "left out"])
def test_a_move_that_undoes_one_that_was_taken_out_stops_the_run_if_it_looks_real(first, later):
    halved = rescaled(BARS, since(LATER), 0.5) if first is BARS else first
    rally = changed(
        rescaled(halved, since(LATER + later), 2), on(LATER + later), volume=1e7, **times(0.5, "open", "low")
    )
    bought_since = favouring(BARS, "S1").with_columns(
        pl.col("prediction") * pl.when(SESSION > LATER).then(1).otherwise(-1)
    )
    with refused(r"1 jump.*S1 \+\d+%"):
        run(rally, predictions=bought_since, schedule=1) if later > 2 else run(rally, jumps=answers("split"))


def test_a_split_whose_high_is_left_in_the_old_units_is_not_booked():
    with refused(STOP):
        run(with_bar(0.5, 1.005, 0.498, 0.5, 2))


def test_a_jump_in_a_benchmarks_file_is_answered_as_any_other():
    index = rescaled(CLOSES, since(LATER), 0.5).filter(HELD).drop("symbol")
    with refused(r"2000-06-19,\(benchmark\),$"):
        run(BARS, benchmark=index)
    notes = run(BARS, benchmark=index, jumps=answers("split", symbol="(benchmark)")).summary["notes"]
    assert [note for note in notes if "jump" in note] == [notes[0]]


def test_a_sweep_takes_answers_and_names_the_jumps_of_its_best_cell(tmp_path):
    answers("real").write_csv(tmp_path / "jumps.csv")
    grid = {"mode": "study", "bars": MIXED, "predictions": favouring(BARS, "S1"), "horizon": 5, "grid": {"top_k": [1]}}
    found = conformal_nt.sweep(grid, out=tmp_path / "out", jobs=1, jumps=tmp_path / "jumps.csv")
    assert found.verdict.endswith("S1 -50% on 2000-06-19.")


def test_the_file_of_bars_without_a_jump_answers_nothing(tmp_path):
    conformal_nt.check_bars(BARS).write_jumps(tmp_path / "jumps.csv")
    assert final(BARS, jumps=tmp_path / "jumps.csv") == final(BARS)


def test_the_file_that_a_check_writes_answers_jump_by_jump_once_it_is_edited(tmp_path):
    bars, path = rescaled(MIXED, since(LATER + 10), 1 / 3), tmp_path / "jumps.csv"
    bars.write_parquet(tmp_path / "bars.parquet")
    assert CliRunner().invoke(app, ["data", "check", str(tmp_path / "bars.parquet"), "--out", str(path)]).exit_code == 0
    assert pl.read_csv(path)["found"].to_list() == ["stops a run if held", "change of scale"]
    with refused(STOP):
        run(bars, jumps=path)

    path.write_text(path.read_text().replace("S1,,", "S1,split,", 1).replace("S1,,", "S1,real,"))
    assert final(bars, jumps=path) == pytest.approx(final(MIXED, jumps="splits") / 3, rel=0.001)
    with refused("not as this command left it"):
        conformal_nt.check_bars(bars).write_jumps(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (answers("maybe"), "a verdict is real or split"),
        (answers("real", symbol="s1"), "'s1' could be 'S1'"),
        (answers("real").drop("verdict"), "no verdict column"),
        (pl.concat([answers("real"), answers("split")]), "duplicate rows have different values"),
        ("split", "expected real, splits or a table's file"),
    ],
)
def test_an_answer_that_cannot_be_meant_is_refused(given, message):
    with refused(message):
        run(MIXED, jumps=given)


def test_an_answer_that_matches_no_jump_is_named():
    assert "match no jump in the bars, and are not used: S1" in run(BARS, jumps=answers("split")).summary["notes"][0]


UNSETTLED = {
    "undone": rescaled(CLOSES, since(LATER) & ~since(LATER + 2), 1.8),
    "at a split ratio": rescaled(CLOSES, since(LATER), 1 / 3),
    "a close that the next open undoes": changed(BARS, on(LATER), **times(4, "close", "high")),
}


@pytest.mark.parametrize("fault", UNSETTLED)
def test_a_jump_that_the_bars_cannot_settle_stops_the_run_until_the_user_says(fault):
    bars, clean = UNSETTLED[fault], BARS.select(UNSETTLED[fault].columns)
    for job in (run, lambda given: conformal_nt.calibrate(favouring(BARS, "S1"), given, horizon=5)):
        with refused(r"S1 [-+][\d,]+% on 2000-06-19.*--jumps real.*--jumps splits"):
            job(bars)
    assert conformal_nt.check_bars(bars).jumps["verdict"][0] == "stops a run"
    assert (run(bars, jumps="splits").equity["equity"] / run(clean).equity["equity"] - 1).abs().max() < 0.04
    assert (run(bars, jumps="real").equity["equity"] / run(clean).equity["equity"] - 1).abs().max() > 0.5


@pytest.mark.parametrize(("sessions", "verdict"), [(2, "stops a run"), (3, "stops a run"), (4, "taken as real")])
def test_a_jump_in_closes_alone_stops_a_run_only_if_it_is_undone_within_three_sessions(sessions, verdict):
    # A rise of 80% is at no split ratio, so only its way back can make it suspect.
    bars = rescaled(CLOSES, since(LATER) & ~since(LATER + sessions), 1.8)
    assert conformal_nt.check_bars(bars).jumps["verdict"][0] == verdict


def test_with_closes_alone_a_fall_at_no_split_ratio_is_real_whatever_is_said_of_the_others():
    bars = rescaled(rescaled(CLOSES, since(LATER), 0.58), since(LATER + 20), 0.01)
    assert final(bars, jumps="splits") == pytest.approx(0.58 * final(CLOSES), rel=0.01)


def test_futures_are_never_rescaled():
    futures = CLOSES.with_columns(backadj_close="close")
    contracts = pl.DataFrame({"symbol": ["S0", "S1", "S2", "S3"], "multiplier": 1})
    ticked, moved = (
        changed(futures, rows, **times(100, "close", "backadj_close")) for rows in (on(LATER), since(LATER))
    )
    assert final(ticked, contracts=contracts) == final(futures.filter(~on(LATER)), contracts=contracts)
    for jumps in (None, "splits", answers("split")):
        with refused("correct or remove that row"):
            run(moved, contracts=contracts, jumps=jumps)


def stated(bars, name, value):
    return bars.with_columns(pl.when(on(LATER)).then(value).otherwise(0).alias(name))


def paying_a_tenth():
    amount = 0.1 * BARS.filter(on(LATER - 1))["close"].item()
    return stated(rescaled(BARS, since(LATER), 0.9), "Dividends", amount)


ACTIONS = {
    "a split that the adjusted close leaves out": stated(
        rescaled(BARS, since(LATER), 0.8), "Stock Splits", 1.25
    ).with_columns(adj_close="close"),
    "a split that the adjusted close has": stated(rescaled(BARS, since(LATER), 0.8), "split", 1.25).with_columns(
        adj_close=BARS["close"]
    ),
    "a split that the prices have": stated(BARS, "split", 1.231),
    "a split that both have": changed(
        stated(BARS, "split", 2).with_columns(adj_close="close"), since(LATER), **times(2, "adj_close")
    ),
    "a split written as old for new": stated(rescaled(BARS, since(LATER), 0.5), "split", 0.5),
    "a dividend that the adjusted close leaves out": paying_a_tenth().with_columns(adj_close="close"),
    "a dividend that the adjusted close has": paying_a_tenth().with_columns(adj_close=BARS["close"]),
    "a dividend that the prices have": stated(BARS, "Dividends", 0.1 * pl.col("close")),
}


@pytest.mark.parametrize("action", ACTIONS)
def test_a_stated_action_counts_exactly_once(action):
    clean, found = run(BARS), run(ACTIONS[action])
    assert found.equity["equity"][-1] == pytest.approx(clean.equity["equity"][-1], rel=0.01)
    assert (found.intervals["actual"] - clean.intervals["actual"]).abs().max() < 0.01


def test_the_future_changes_nothing_with_faults_on_both_sides_of_the_cut(market):
    early, symbol = SESSION <= 280, pl.col("symbol")
    past = rescaled(
        rescaled(market, (symbol == "S00") & (SESSION == 280), 100), (symbol == "S03") & (SESSION >= 200), 0.5
    )
    other = rescaled(rescaled(past, (symbol == "S00") & ~early, 100), (symbol == "S05") & (SESSION >= 282), 0.25)
    whole, altered, cut = (conformal_nt.compare(bars, **QUICK) for bars in (past, other, past.filter(early)))
    known = pl.col("timestamp") <= cut.equity["timestamp"].max()
    assert cut.repairs.height == 2
    for name in ("intervals", "weights", "fills", "actions", "equity", "repairs"):
        for one in (whole, altered):
            assert (
                one.tables[name]
                .filter(known)
                .drop("actual", strict=False)
                .equals(cut.tables[name].drop("actual", strict=False))
            )


@needs_shared
@pytest.mark.parametrize("panel", ["etf", "futures", "crypto", "fx", "demo"])
def test_no_real_move_is_rescaled_or_refused(panel):
    check = conformal_nt.check_bars(sample_bars() if panel == "demo" else SHARED / "data" / panel / "bars.parquet")
    assert set(check.jumps["verdict"]) <= {"real", "taken as real"}


@needs_shared
@pytest.mark.parametrize(("panel", "faults"), [("dax", {"MUV2.DE": 9, "DB1.DE": 1}), ("brazil", {"B3SA3.SA": 1})])
def test_the_known_faults_of_real_panels_are_repaired(panel, faults):
    jumps = conformal_nt.check_bars(SHARED / "data" / panel / "bars.parquet").jumps
    assert "stops a run" not in jumps["verdict"]
    is_repaired = pl.col("verdict").is_in(["change of scale", "bad close"])
    assert faults.items() <= dict(jumps.filter(is_repaired)["symbol"].value_counts().rows()).items()


@needs_shared
@pytest.mark.parametrize("panel", ["etf", "stocks"])
@pytest.mark.slow
def test_planted_splits_are_not_booked_and_real_news_is_not_erased(panel):
    bars = conformal_nt.read_bars(SHARED / "data" / panel / "bars.parquet").frame
    for after_a_gap in (False, True):
        assert planted_splits(bars, after_a_gap=after_a_gap)["booked"] <= 0.04
    assert stretched_news(bars)["erased"] < 0.01
