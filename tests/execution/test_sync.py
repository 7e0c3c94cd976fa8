"""`broker sync` and `broker adopt`, in real nodes, at the Python broker."""

import asyncio
import shutil
import sys
import time
import traceback
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import conformal_nt
from conformal_nt import InputError, RunError
from conformal_nt.atomic import locked
from conformal_nt.cli import main
from tests.support.mirrors import CAPITAL, CONNECT, Mirror, kill_syncs, long_short_feed
from tests.support.python_broker import LATER, VARIABLE
from tests.support.released import FORMAT_1

BRIEFLY = {"wait_seconds": 0.2}  # for an answer that never comes
NO_LAG = {"report_lag": 1e-6}
PERPETUAL = {"kind": "perpetual", "step": "0.001"}


def sent(mirror, symbol):
    return [Decimal(order["quantity"]) for order in mirror.books.orders if order["symbol"] == symbol]


def test_without_send_the_orders_are_shown_and_none_is_sent(mirror):
    planned = conformal_nt.broker_sync(mirror.account).orders
    assert mirror.books.orders == []
    assert mirror.sync().orders["symbol", "side", "quantity"].equals(planned["symbol", "side", "quantity"])
    assert mirror.books.positions() == {
        symbol: int(weight * CAPITAL / mirror.closes[symbol]) for symbol, weight in mirror.weights.items()
    }


def test_a_second_sync_of_one_decision_sends_nothing_though_prices_have_moved(mirror):
    mirror.sync()
    mirror.books.set(prices={symbol: 1.1 * close for symbol, close in mirror.closes.items()})
    again = mirror.sync()
    assert (len(again.orders), again.is_complete) == (0, True)


def test_reductions_go_first_and_a_flip_is_two_orders(mirror):
    mirror.sync()
    before = mirror.books.positions()
    mirror.next_session()
    assert mirror.sync().is_complete
    assert {one["symbol"]: -Decimal(one["quantity"]) for one in mirror.books.orders[4:8]} == before
    assert sent(mirror, "S6")[1:] == [-before["S6"], mirror.books.positions()["S6"]]
    assert mirror.sync().is_complete  # though the broker still reports the sales, and no position for them
    assert mirror.faults() == []


def test_steps_multipliers_and_limits_are_the_brokers_own(mirror):
    own = {"S0": {"multiplier": "10"}, "S1": {"min_notional": 50_000}, "S6": {"max_quantity": "100.000"}}
    mirror.books.set(terms={"*": PERPETUAL} | own)
    assert mirror.sync().messages == ["S1.PY: under the broker's smallest order."]
    value = float(mirror.books.positions()["S0"]) * 10 * mirror.closes["S0"]
    assert value == pytest.approx(mirror.weights["S0"] * CAPITAL / 1.0005, abs=2)  # less the room for fees
    assert (sent(mirror, "S1"), len(sent(mirror, "S6"))) == ([], 2)
    assert max(sent(mirror, "S6")) <= 100 < sum(sent(mirror, "S6"))


def test_spot_coins_are_read_from_the_wallet_less_the_fee_paid_in_them(mirror):
    mirror.books.set(terms={"S7": {"kind": "spot", "step": "0.001"}})
    mirror.sync()
    assert mirror.books.positions()["S7"] == sent(mirror, "S7")[0] * Decimal("0.999")
    again = mirror.sync()
    assert (len(again.orders), again.is_complete, mirror.summary["missed"]) == (0, True, [])


def test_refused_and_partial_orders_are_listed_as_missed_and_worked_again(mirror):
    mirror.books.set(conduct={"S0": {"refusal": "no locate"}, "S6": {"share": 0.5}})
    assert mirror.sync().orders["state"].to_list() == ["refused", "filled", "cancelled", "filled"]
    refused, partial = mirror.summary["missed"]
    assert (refused["quantity"], refused["reason"]) == (sent(mirror, "S0")[0], "refused by the broker: no locate")
    assert partial["quantity"] == sent(mirror, "S6")[0] - mirror.books.positions()["S6"]
    mirror.books.set(conduct={})
    assert mirror.sync().is_complete
    assert mirror.faults() == mirror.summary["missed"] == []


def test_increases_wait_for_the_room_that_reductions_make(mirror):
    mirror.sync()
    mirror.next_session()
    mirror.books.set(conduct={symbol: {"refusal": "halted"} for symbol in mirror.books.positions()})
    assert not mirror.sync().is_complete
    gross = sum(abs(float(held)) * mirror.closes[symbol] for symbol, held in mirror.books.positions().items())
    assert gross < 1.02 * mirror.summary["equity"]


@pytest.mark.parametrize(
    "conduct",
    [
        {"fills_after": LATER},
        {"answers_after": LATER, "order_lag": LATER, "fill_lag": LATER, "position_lag": LATER},
        {"answers_after": LATER, "order_lag": LATER, "fill_lag": LATER},
        {"answers_after": LATER, "fill_lag": LATER},
        {"position_lag": LATER},
        {"false_refusal": "INFLIGHT_TIMEOUT", "order_lag": LATER, "fill_lag": LATER, "position_lag": LATER},
    ],
    ids="+".join,
)
def test_an_order_is_not_sent_again_while_its_answer_or_its_reports_are_late(mirror, conduct):
    mirror.books.set(conduct={"S6": conduct})
    mirror.sync(**BRIEFLY)
    mirror.sync(**BRIEFLY)
    mirror.books.catch_up()
    assert mirror.sync().is_complete
    assert (len(sent(mirror, "S6")), mirror.faults()) == (1, [])


def test_an_order_that_never_arrived_is_replaced_under_a_new_id_once_the_reports_are_overdue(mirror):
    mirror.books.set(conduct={"S6": {"deaf": True}})
    mirror.sync(**BRIEFLY)
    mirror.books.set(conduct={})
    assert mirror.sync().messages == ["S6.PY: the outcome of an order is unknown."]
    mirror.connect(**NO_LAG)
    assert mirror.sync().is_complete
    assert mirror.stored("SELECT state FROM broker_orders WHERE instrument = 'S6.PY' ORDER BY sent") == [
        ("lost",),
        ("filled",),
    ]
    assert mirror.faults() == []


def test_killed_syncs_end_with_the_targets_every_fill_booked_once_and_no_order_sent_twice(mirror):
    assert kill_syncs(mirror, 3, longest_delay=0.3) > 0
    assert mirror.faults() == []


def test_positions_that_differ_are_refused_until_adopted_and_a_split_is_then_kept(mirror):
    mirror.sync()
    held = mirror.books.positions()["S6"]
    mirror.books.move("S6", held)
    mirror.books.set(prices=mirror.closes | {"S6": mirror.closes["S6"] / 2})
    with pytest.raises(InputError, match=f"S6.PY is {2 * held} at the broker and {held} in the record.*broker adopt"):
        mirror.sync()
    assert conformal_nt.broker_adopt(mirror.account) == {"S6.PY": 2 * held}
    assert "far from the last close" in mirror.sync().messages[0]
    assert len(mirror.books.orders) == 4


def test_a_quantity_that_was_not_reached_before_a_split_is_sized_again(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "broker.db"))
    mirror = Mirror(long_short_feed(tmp_path, horizon=5), tmp_path / "broker.db")
    mirror.books.set(conduct={"S6": {"refusal": "halted"}})
    mirror.sync()
    is_after = (pl.col("symbol") == "S6") & (pl.col("timestamp") > mirror.feed.dates[mirror.session])
    prices = pl.col("open", "high", "low", "close")
    mirror.feed.bars = mirror.feed.bars.with_columns(prices * pl.when(is_after).then(10).otherwise(1))
    mirror.next_session()
    mirror.books.set(conduct={})
    (value,) = mirror.sync().orders["value"]
    assert value == pytest.approx(float(sent(mirror, "S6")[0]) * mirror.closes["S6"] / 10, rel=0.15)


def test_a_position_that_only_lags_cannot_be_adopted(mirror):
    mirror.books.set(conduct={"S6": {"position_lag": LATER}})
    mirror.sync()
    with pytest.raises(InputError, match=r"nothing was adopted: S6.PY is 0 .*reports lag"):
        conformal_nt.broker_adopt(mirror.account)


def test_an_order_far_larger_than_any_target_stops_them_all(mirror):
    mirror.books.move("S3", 100_000)
    conformal_nt.broker_adopt(mirror.account)
    with pytest.raises(InputError, match=r"-100000 of S3.PY.*far larger than any target"):
        mirror.sync()
    assert mirror.books.orders == []


def test_a_stale_decision_is_refused(mirror, monkeypatch):
    monkeypatch.setattr("conformal_nt.paper.account.STALE_DAYS", 1)
    with pytest.raises(InputError, match=r"nothing was sent: the decision of .* is stale"):
        mirror.sync()
    assert mirror.books.orders == []


def test_a_decision_is_stale_once_a_later_rebalance_is_overdue(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "broker.db"))
    mirror = Mirror(long_short_feed(tmp_path, deadline_hours=0), tmp_path / "broker.db")
    predictions = tmp_path / "predictions.parquet"
    mirror.feed.through(mirror.session, pl.read_parquet(predictions.read_bytes())).write_parquet(predictions)
    mirror.next_session()
    with pytest.raises(InputError, match="a later rebalance is due"):
        mirror.sync()


def test_what_only_one_side_knows_is_reported_and_left_alone(mirror):
    mirror.books.set(prices=mirror.closes | {"GOLD": 9.0}, named={"S0": "NONE.PY"})
    mirror.books.move("GOLD", 5)
    assert mirror.sync().messages == [
        "S0: the broker lists no instrument for it.",
        "The account does not know GOLD.PY, which is left alone.",
    ]
    assert mirror.books.positions().keys() == {"GOLD", "S1", "S6", "S7"}
    assert [one["symbol"] for one in mirror.summary["missed"]] == ["S0"]


def test_naming_another_instrument_for_a_symbol_rolls_the_position(mirror):
    mirror.sync()
    held = mirror.books.positions()["S6"]
    mirror.books.set(prices=mirror.closes | {"S6Z": mirror.closes["S6"]}, named={"S6": "S6Z.PY"})
    assert mirror.sync().is_complete
    assert (sent(mirror, "S6"), sent(mirror, "S6Z")) == ([held, -held], [held])


@pytest.mark.parametrize(
    ("terms", "cause"), [({"currency": "EUR"}, "in EUR and USD"), (PERPETUAL | {"inverse": True}, "inverse contract")]
)
def test_instruments_that_cannot_be_sized_are_refused(mirror, terms, cause):
    mirror.books.set(terms={"S0": terms})
    with pytest.raises(InputError, match=cause):
        mirror.sync()


def test_without_quotes_the_last_closes_size_the_orders(mirror):
    mirror.books.set(quotes=False)
    assert "the last close stood in" in mirror.sync(**BRIEFLY).messages[0]
    assert mirror.books.positions().keys() == mirror.weights.keys()


def test_a_sync_is_refused_while_another_runs(mirror):
    with locked(Path(f"{mirror.account}-broker-lock"), AssertionError()), pytest.raises(InputError, match="another"):
        mirror.sync()
    assert mirror.books.orders == []


def test_a_sync_works_where_an_event_loop_is_running(mirror):
    async def in_a_notebook():
        return mirror.sync()

    assert asyncio.run(in_a_notebook()).is_complete


def test_no_key_reaches_an_error_the_terminal_or_the_account(mirror, monkeypatch, tmp_path, capfd):
    key = "open sesame"
    monkeypatch.setenv("SOME_API_KEY", key)
    mirror.books.set(conduct={"*": {"refusal": f"{key} may not trade"}})
    assert set(mirror.sync().orders["reason"]) == {"[hidden] may not trade"}
    mirror.books.set(failure=f"{key} is not valid")
    with pytest.raises(RunError, match="the connection to the broker failed") as failed:
        mirror.sync()
    monkeypatch.chdir(tmp_path)
    Path("leaky_broker.py").write_text("def connect(builder):\n    raise ValueError('hunter2')\n")
    conformal_nt.broker_connect(mirror.account, "leaky_broker:connect", capital=1)
    with pytest.raises(InputError, match=r"ValueError in leaky_broker.py, line 2") as leaky:
        mirror.sync()
    shown = "".join([*traceback.format_exception(failed.value), *traceback.format_exception(leaky.value)])
    for text in (shown, *capfd.readouterr(), mirror.account.read_text("latin-1")):
        assert key not in text
        assert "hunter2" not in text


def test_status_and_the_report_set_the_brokers_book_beside_the_simulated_one(mirror):
    mirror.sync()
    mirror.next_session()
    summary, report = mirror.summary, conformal_nt.paper_report(mirror.account)
    paper = dict(report.fills["symbol", "price"].rows())
    cost = sum(float(one["filled"]) * (one["price"] - paper[one["symbol"]]) for one in mirror.books.orders)
    assert summary["slippage"] == pytest.approx(cost, abs=0.01)
    assert (summary["arrival_slippage_bps"], summary["fee_bps"]) == pytest.approx((10, 5), abs=0.05)
    assert summary["rebalances_not_sent"] == 1
    for one in summary["positions"]:
        assert one["broker_quantity"] == mirror.books.positions()[one["symbol"]]
        assert one["broker_weight"] == pytest.approx(one["simulated_weight"], abs=0.02)
    assert report.summary["account"]["broker"] == summary


def test_the_command_line_exits_with_3_while_a_target_is_missed(mirror, monkeypatch, capsys):
    def run(status, *words):
        monkeypatch.setattr(sys, "argv", ["conformal-nt", *words[:2], str(mirror.account), *words[2:]])
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main()
        return "".join(capsys.readouterr())

    mirror.books.set(conduct={"S0": {"refusal": "[red]no locate"}})
    assert "must be a positive number" in run(2, "broker", "connect", CONNECT, "--capital", "nan")
    assert "no module nowhere" in run(2, "broker", "connect", "nowhere:connect", "--capital", "5")
    assert "Connected" in run(0, "broker", "connect", CONNECT, "--capital", "50000")
    assert "Nothing was sent" in run(0, "broker", "sync")
    assert "S0.PY: [red]no locate" in run(3, "broker", "sync", "--send")
    assert "agrees" in run(0, "broker", "adopt")
    assert "1 order(s) were missed" in run(0, "paper", "status")


def test_an_account_with_no_broker_says_so(feed):
    assert conformal_nt.paper_status(feed.account).summary["broker"] is None
    with pytest.raises(InputError, match="has no broker"):
        conformal_nt.broker_sync(feed.account)


def test_an_account_of_format_1_can_be_connected_and_synced(mirror, tmp_path, monkeypatch):
    account = shutil.copyfile(FORMAT_1 / "stocks.db", tmp_path / "old.db")
    monkeypatch.setattr("conformal_nt.paper.account.STALE_DAYS", time.time())
    held = conformal_nt.paper_status(account)
    mirror.books.set(prices=dict(held.positions["symbol", "price"].rows() + held.orders["symbol", "price"].rows()))
    conformal_nt.broker_connect(account, CONNECT, capital=CAPITAL)
    assert conformal_nt.broker_sync(account, send=True).is_complete
    assert conformal_nt.paper_status(account).summary["broker"]["traded"] == pytest.approx(CAPITAL, rel=0.02)


def test_the_band_keeps_no_position_on_the_wrong_side(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "broker.db"))
    mirror = Mirror(long_short_feed(tmp_path / "feed", band=0.9), tmp_path / "broker.db")
    mirror.sync()
    before = mirror.books.positions()["S6"]
    mirror.next_session()
    mirror.sync()
    assert before * mirror.books.positions()["S6"] < 0
