"""A strategy that is saved, stopped and loaded again, at a broker that keeps its own books."""

import asyncio

import polars as pl
import pytest

from conformal_nt import RunError
from tests.support.engines import equities, events, kinds, picker, small_market
from tests.support.markets import rescaled
from tests.support.nodes import World, last_weekdays, live_node, run_live

DATES = last_weekdays(12)
BARS = small_market(dates=DATES)
EVENTS = events(BARS)


def sessions(first, last, data=EVENTS):
    return data[3 * first : 3 * last + 3]


@pytest.mark.parametrize("claims", [False, True])
@pytest.mark.parametrize("reports_fills", [False, True])
@pytest.mark.parametrize("saved_in_the_middle", [False, True])
def test_killed_in_mid_rebalance_it_does_not_buy_twice(saved_in_the_middle, reports_fills, claims):
    world = World(BARS, mishaps={"A": "mute", "B": "mute"}, reports_fills=reports_fills)
    config = {"external_order_instrument_ids": [one.id for one in equities(BARS)]} if claims else {}
    first, second = (picker(BARS, *["AB"] * 5, "BC", use_uuid_client_order_ids=claims, **config) for _ in range(2))

    async def killed():
        async with live_node(first, world) as node:
            await node.play(sessions(0, 0))
            before = first.save()
            node.feed.send(sessions(1, 1))
            await node.until(lambda: world.received)
            return first.save() if saved_in_the_middle else before

    saved = asyncio.run(killed())
    ((bought, units),) = world.received
    world.mishaps.clear()
    run_live(second, world, sessions(1, 6), saved)
    assert kinds(second) == [("reconciled", bought)]
    run = second.results()
    held = dict(run.positions.filter(timestamp=DATES[3])["symbol", "quantity"].rows())
    assert held[bought] == pytest.approx(units, abs=6)
    assert held == pytest.approx({"A": 497, "B": 995}, abs=12)
    assert second.positions == {symbol: units for symbol, units in world.positions.items() if units}
    assert second.positions.keys() == {"B", "C"}
    assert run.equity["cash"][-1] == pytest.approx(world.cash, abs=0.01 if reports_fills else 30)


def test_on_a_flat_account_it_stops_or_adopts_that_and_never_sells_short():
    baskets, flat = (*["AB"] * 5, "BC"), World(BARS)
    saved = run_live(picker(BARS, *baskets), World(BARS), sessions(0, 3))
    with pytest.raises(RunError, match="positions differ from the strategy's own: A 0 against 49"):
        run_live(picker(BARS, *baskets), flat, sessions(4, 6), saved)
    assert not flat.received
    run_live(picker(BARS, *baskets, unexplained_positions="adopt"), flat, sessions(4, 6), saved)
    assert flat.positions.keys() == {"B", "C"}
    assert min(units for _, units in flat.received) > 0


def test_started_without_its_state_it_does_not_buy_what_it_already_holds():
    world = World(BARS, reports_fills=True)
    run_live(picker(BARS, "AB"), world, sessions(0, 1))
    with pytest.raises(RunError, match="positions differ"):
        run_live(picker(BARS, "AB"), world, sessions(2, 3))
    assert len(world.received) == 2


def test_the_users_own_shares_are_left_alone_across_a_restart():
    world, baskets = World(BARS, positions={"A": 77}, prices={"A": EVENTS[0].close}), (*["AB"] * 5, "BC")
    saved = run_live(picker(BARS, *baskets), world, sessions(0, 3))
    run_live(picker(BARS, *baskets), world, sessions(4, 6), saved)
    assert world.positions["A"] == 77


def test_a_split_that_the_broker_made_overnight_is_no_purchase():
    split = events(rescaled(BARS, (pl.col("symbol") == "A") & (pl.col("timestamp") >= DATES[9]), 0.5))
    world, baskets = World(BARS), (*["AB"] * 10, "BC")
    saved = run_live(picker(BARS, *baskets), world, sessions(0, 8))
    world.positions["A"] *= 2
    held, strategy = world.positions["A"], picker(BARS, *baskets)
    run_live(strategy, world, sessions(9, 11, split), saved)
    assert ("A", -held) in world.received
    assert strategy.results().equity["cash"][-1] == pytest.approx(world.cash)


def test_a_node_that_is_started_once_a_day_trades():
    world, saved = World(BARS), None
    for last in (9, 10, 11):
        world.history = sessions(0, last)
        strategy = picker(BARS, "AB", options={"schedule": 1}, warmup_days=40)
        saved = run_live(strategy, world, saved=saved, until=DATES[last])
        assert bool(world.received) == (last == 11)
    assert strategy.positions == world.positions
    assert world.positions.keys() == {"A", "B"}


def test_a_decision_five_sessions_old_is_not_sent_and_a_new_one_is_made():
    bars, world = small_market(dates=DATES[6:]), World(BARS)
    saved = run_live(picker(bars, "A", "B", options={"schedule": 20}), world, events(bars)[:3])
    world.history, strategy = events(bars), picker(bars, "A", "B", options={"schedule": 20}, warmup_days=40)
    run_live(strategy, world, saved=saved, until=DATES[-1])
    assert not world.received
    assert kinds(strategy) == [("stale decision", "")]
    assert strategy.trader.books["equal"].plan.weights.keys() == {"B"}


def test_saved_between_two_bars_of_a_session_it_loses_neither():
    world, first, second = World(BARS), picker(BARS, "AB"), picker(BARS, "AB")

    async def run(strategy, bars, is_done):
        async with live_node(strategy, world) as node:
            node.feed.send(bars)
            await node.until(is_done)
            return strategy.save()

    second.load(asyncio.run(run(first, EVENTS[:2], lambda: first.cache.bar(EVENTS[1].bar_type))))
    asyncio.run(run(second, EVENTS[2:3], lambda: second.trader.day))
    assert second.trader.books["equal"].plan.weights.keys() == {"A", "B"}


def test_an_order_that_is_still_open_from_the_last_start_is_not_sent_again():
    world = World(BARS, mishaps={"A": "rest"})
    saved = run_live(picker(BARS, "AB", order_timeout_secs=0.2), world, sessions(0, 1))
    run_live(picker(BARS, "AB"), world, sessions(2, 3), saved)
    assert [symbol for symbol, _ in world.received].count("A") == 1


@pytest.mark.parametrize("warmup_days", [0, 40])
def test_loaded_after_sessions_that_it_cannot_get_it_stops_before_it_sends(warmup_days):
    world = World(BARS, history=sessions(7, 11))
    saved = run_live(picker(BARS, "AB"), world, sessions(0, 0))
    with pytest.raises(RunError, match=r"6 session\(s\) may be missing"):
        run_live(picker(BARS, "AB", warmup_days=warmup_days), world, sessions(7, 7), saved)
    assert not world.received
