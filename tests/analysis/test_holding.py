"""Studies, the benchmark and labels take the losses that a ledger takes."""

import numpy as np
import polars as pl
import pytest

import conformal_nt
from tests.support.markets import day, ready_calibrator, table

DATE, SYMBOL = pl.col("timestamp"), pl.col("symbol")
SESSIONS = 41
ENDINGS = {
    "a halt that outlasts the rebalance": ([100] * 9 + [None] * 12 + [40] * 20, {}, -0.6),
    "a halt that was taken for a delisting": ([100] * 9 + [None] * 22 + [40] * 10, {"delisting_return": -0.9}, -0.6),
    "a halt from the day after the decision to sell": ([100] * 11 + [None] * 3 + [40] * 27, {}, -0.6),
    "a delisting": ([100] * 9, {"delisting_return": -0.3}, -0.3),
}


def options_for(bars, **options):
    """A is held until the decision of session 10, and B from then on."""
    is_chosen = (SYMBOL == "A") == (day(10) > DATE)
    predictions = bars.select(DATE, SYMBOL, prediction=pl.when(is_chosen).then(1e-5).otherwise(-1e-5))
    usual = {
        "horizon": 5,
        "top_k": 1,
        "sizers": ["equal"],
        "cost_bps": 0,
        "quorum": 0,
        "calibrator": ready_calibrator(5),
    }
    return usual | {"bars": bars, "predictions": predictions} | options


@pytest.mark.parametrize("job", [conformal_nt.compare, conformal_nt.study])
@pytest.mark.parametrize("ending", ENDINGS)
def test_no_book_and_no_benchmark_escapes_a_loss_that_comes_after_the_next_rebalance(job, ending):
    closes, options, loss = ENDINGS[ending]
    bars = table(close={"A": closes, "B": [10] * SESSIONS}).with_columns(open="close")
    summary = job(**options_for(bars, jumps="real", **options)).summary
    assert summary["sizers"]["equal"]["total_return"] == pytest.approx(loss)
    assert summary["universe"]["total_return"] == pytest.approx(loss / 2)


def test_a_study_buys_nothing_with_money_that_a_halt_has_tied_up():
    bars = table(close={"A": [100] * 9 + [None] * 8 + [100] * 24, "B": [10] * 14 + [12] * 27})
    assert conformal_nt.study(**options_for(bars)).summary["sizers"]["equal"]["total_return"] == pytest.approx(0)


@pytest.mark.parametrize(("stated_on", "labelled"), [(8, 5), (9, 5), (11, 3)])
def test_labels_take_a_stated_delisting_return_from_the_day_that_it_is_known(stated_on, labelled):
    bars = table(close={"A": [100] * 9, "B": [10] * SESSIONS})
    stated = pl.DataFrame({"timestamp": [day(stated_on)], "symbol": "A", "delisting_return": -0.8})
    options = options_for(bars) | {"bars": bars.join(stated, on=["timestamp", "symbol"], how="full", coalesce=True)}
    labels = conformal_nt.study(**options).intervals.filter(symbol="A")["actual"]
    assert labels.to_list() == pytest.approx([0] * (9 - labelled) + [-0.8] * labelled)


def test_a_delisting_return_that_every_bar_repeats_does_not_make_a_gap_a_loss():
    bars = table(close={"A": [100] * 9 + [None] * 2 + [100] * 30, "B": [10] * SESSIONS})
    run = conformal_nt.study(**options_for(bars.with_columns(delisting_return=-0.8)))
    assert run.intervals["actual"].abs().max() == 0


@pytest.mark.parametrize("path", [[-37.63, 10.01, 13.78, 16.50], [0, 5, -1, 0], [9, 3, 12, 15]])
def test_a_label_and_a_study_across_a_negative_price_are_what_a_position_earns(path):
    bars = table(close={"A": [18.27] * 6 + path + [16.94] * 31, "B": [10] * SESSIONS})
    contracts = pl.DataFrame({"symbol": ["A", "B"], "multiplier": 10.0})
    run = conformal_nt.study(**options_for(bars, contracts=contracts, jumps="real", max_weight=0.2, benchmark="A"))
    expected = 16.94 / 18.27 - 1
    assert run.intervals.filter(symbol="A", timestamp=day(5))["actual"][0] == pytest.approx(expected)
    assert run.summary["sizers"]["equal"]["total_return"] == pytest.approx(0.2 * expected)
    assert run.summary["universe"]["total_return"] == pytest.approx(expected)


def test_a_study_holds_its_book_through_a_hole_in_the_forecasts():
    closes = 100 * 1.01 ** np.arange(SESSIONS)
    options = options_for(table(close={"A": closes, "B": closes}))
    options["predictions"] = options["predictions"].filter(~DATE.is_between(day(3), day(24)))
    run = conformal_nt.study(**options)
    assert run.returns["timestamp"].to_list() == [day(session) for session in range(0, 40, 5)]
    assert run.returns["return"].to_list() == pytest.approx([1.01**5 - 1] * 8)
    assert run.summary["universe"]["total_return"] == pytest.approx(1.01**40 - 1)


def test_a_study_takes_a_delisting_that_is_booked_after_its_last_whole_period():
    bars = table(close={"A": [100] * 7, "B": [10] * 23}).with_columns(open="close")
    summary = conformal_nt.study(**options_for(bars, delisting_return=-0.9)).summary
    assert summary["sizers"]["equal"]["total_return"] == pytest.approx(-0.9)
    assert summary["universe"]["total_return"] == pytest.approx(-0.45)


def test_a_study_that_is_ruined_within_a_period_does_not_come_back():
    bars = table(close={"A": [100] * 21, "B": [10] * 7 + [50] + [10] * 13}).with_columns(open="close")
    summary = conformal_nt.study(**options_for(bars, selection="long-short", jumps="real")).summary
    assert summary["sizers"]["equal"]["total_return"] == -1
