"""Bad ticks, splits that nobody stated, and real crashes."""

import numpy as np
import polars as pl
import pytest

import conformal_nt
from conformal_nt.data.sample import sample_bars
from tests.support.errors import refused
from tests.support.markets import QUICK, favouring, rescaled
from tests.support.shared import SHARED, needs_shared

BARS = conformal_nt.simulate_bars(4, 160, seed=1, churn=0).with_columns(volume=1e6)
SESSION, HELD = pl.col("timestamp").rank("dense") - 1, pl.col("symbol") == "S1"
FILL_DAY, LATER = 101, 120
CLOSES = BARS.select("timestamp", "symbol", "close")


def on(session):
    return HELD & (session == SESSION)


def since(session):
    return HELD & (session <= SESSION)


def changed(bars, where, **columns):
    return bars.with_columns(pl.when(where).then(value).otherwise(name).alias(name) for name, value in columns.items())


def run(bars, **options):
    start = BARS["timestamp"].unique().sort()[FILL_DAY - 1]
    options |= {"predictions": favouring(BARS, "S1"), "horizon": 5, "top_k": 1, "sizers": "equal", "start": start}
    return conformal_nt.compare(bars, **options)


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


def test_a_jump_across_a_halt_is_real():
    assert final(rescaled(BARS, since(LATER), 0.5).filter(~on(LATER - 1))) == pytest.approx(final(BARS) / 2, rel=0.001)


UNSETTLED = {
    "twentyfold": rescaled(CLOSES, since(LATER), 0.01),
    "undone": rescaled(CLOSES, since(LATER) & ~since(LATER + 2), 1.8),
    "at a split ratio": rescaled(CLOSES, since(LATER), 1 / 3),
    "a quiet bar that is undone": rescaled(BARS, on(LATER), 3.4),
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


def test_a_bad_tick_in_futures_stops_the_run():
    futures = changed(CLOSES.with_columns(backadj_close="close"), on(LATER), **times(100, "close", "backadj_close"))
    contracts = pl.DataFrame({"symbol": ["S0", "S1", "S2", "S3"], "multiplier": 1})
    with refused("correct or remove those rows"):
        run(futures, contracts=contracts)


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
@pytest.mark.parametrize(("panel", "faults"), [("dax", {"MUV2.DE": 10, "DB1.DE": 1}), ("brazil", {"B3SA3.SA": 1})])
def test_the_known_faults_of_real_panels_are_repaired(panel, faults):
    jumps = conformal_nt.check_bars(SHARED / "data" / panel / "bars.parquet").jumps
    assert "stops a run" not in jumps["verdict"]
    assert faults.items() <= dict(jumps.filter(verdict="change of scale")["symbol"].value_counts().rows()).items()


@needs_shared
@pytest.mark.parametrize("panel", ["etf", "stocks"])
def test_most_splits_planted_at_random_are_found_with_their_ratios(panel):
    bars, keys = pl.read_parquet(SHARED / "data" / panel / "bars.parquet"), ["timestamp", "symbol"]
    ratios = np.random.default_rng(0).choice([1.5, 2, 3, 4, 10, 0.5, 0.1], 300)
    planted = bars.select(keys).sample(300, seed=0).with_columns(ratio=ratios)
    factor = (
        bars.join(planted, on=keys, how="left", maintain_order="left")
        .select(pl.col("ratio").fill_null(1).cum_prod().over("symbol"))
        .to_series()
    )
    found = conformal_nt.check_bars(
        bars.with_columns(pl.col("^(open|high|low|close|adj_close)$") / factor, pl.col("volume") * factor)
    ).jumps
    assert planted.join(found, on=[*keys, "ratio"]).height >= 0.85 * 300
