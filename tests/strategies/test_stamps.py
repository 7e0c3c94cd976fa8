"""Which session a bar belongs to, and which prices come after a decision."""

import asyncio
import time

import polars as pl
import pytest
from nautilus_trader import model as m

from conformal_nt import InputError, RunError
from conformal_nt.days import day_of
from conformal_nt.market.quotes import Quote
from conformal_nt.strategies.markers import SessionClose
from tests.support.engines import HOUR, changed, equities, events, picker, picks, run_engine, small_market, trades
from tests.support.markets import day
from tests.support.nodes import World, last_weekdays, live_node, run_live

BARS = small_market()
RECENT = small_market(dates=last_weekdays(12))


def tick(bar, price, after):
    moment, side = bar.ts_event + after, m.AggressorSide.NO_AGGRESSOR
    return m.TradeTick(bar.bar_type.instrument_id, price, bar.volume, side, m.TradeId("1"), moment, moment)


def test_bars_stamped_at_the_next_midnight_never_read_the_next_days_predictions():
    data, baskets = events(BARS, close_hour=lambda symbol: 24), ("A", "B", "C") * 4
    with pytest.raises(InputError, match=r"could read the next day's predictions\. Set day_offset_hours=-1"):
        run_engine(picker(BARS, *baskets), equities(BARS), data)
    told, plain = picker(BARS, *baskets, day_offset_hours=-1), picker(BARS, *baskets)
    run_engine(told, equities(BARS), data)
    run_engine(plain, equities(BARS), events(BARS))
    assert trades(told).equals(trades(plain))


@pytest.mark.parametrize("after", [0, 1, 10**9])
def test_a_print_at_the_decisions_own_close_is_not_a_later_price(after):
    strategy = picker(BARS, "AB")
    run_engine(strategy, equities(BARS), events(BARS) + [tick(bar, bar.close, after) for bar in events(BARS)])
    assert trades(strategy).head(2)["timestamp", "price"].rows() == [(day(1), 100.5), (day(1), 50.25)]


def test_a_bar_stamped_with_its_date_does_not_trade_at_that_days_open():
    strategy = picker(BARS, "AB", day_offset_hours=0)
    run_engine(strategy, equities(BARS), events(BARS, ticks=True, close_hour=lambda symbol: 0))
    assert trades(strategy)["timestamp"].min() == day(1)


def test_history_is_paged_and_its_unfinished_bar_is_no_close():
    past, end = events(RECENT), (time.time_ns() // (24 * HOUR) + 2) * 24 * HOUR - 10**6
    unfinished = [changed(bar, ts_event=end, ts_init=bar.ts_init) for bar in past[-3:]]
    strategy = picker(RECENT, "AB", warmup_days=40)
    run_live(strategy, World(RECENT, past + unfinished, page=5), until=RECENT["timestamp"].max())
    assert [entry.day for entry in strategy.trader.journal.entries] == list(map(day_of, last_weekdays(12)))
    assert not strategy.trader.journal.fills


def test_history_that_stops_short_of_the_first_live_bar_is_refused():
    bars, world = events(RECENT), World(RECENT, events(RECENT)[:15])
    with pytest.raises(RunError, match=r"6 session\(s\) may be missing"):
        run_live(picker(RECENT, "AB", warmup_days=40), world, bars[-3:], until=last_weekdays(12)[4])
    assert not world.received


def test_live_it_waits_for_each_sessions_predictions_and_reads_them_afresh(tmp_path):
    bars, path, dates = events(RECENT), tmp_path / "predictions.csv", last_weekdays(12)
    predictions, world = picks(RECENT, "A", "B"), World(RECENT)
    predictions.filter(timestamp=dates[0]).write_csv(path)
    strategy = picker(RECENT, "A", options={"predictions": path, "schedule": 1}, deadline_secs=30)

    async def run():
        async with live_node(strategy, world) as node:
            await node.play(bars[:3])
            node.feed.send(bars[3:6])
            await node.until(lambda: strategy.cache.bar(bars[5].bar_type) == bars[5])
            await asyncio.sleep(0.05)
            assert strategy.trader.day == day_of(dates[0])
            predictions.filter(pl.col("timestamp") <= dates[2]).write_csv(path)
            await node.settled(day_of(dates[1]))
            await node.play(bars[6:9])

    asyncio.run(run())
    assert [symbol for symbol, _ in world.received] == ["A", "A", "B"]
    assert not strategy.incidents


def test_a_session_that_history_did_not_have_at_the_start_is_asked_for_again():
    bars, dates = events(RECENT), last_weekdays(12)
    strategy, world = picker(RECENT, "AB", warmup_days=40), World(RECENT, bars[:-6])

    async def run():
        async with live_node(strategy, world) as node:
            await node.settled(day_of(dates[-3]))
            world.history = bars
            await node.play(bars[-3:])

    asyncio.run(run())
    assert [entry.day for entry in strategy.trader.journal.entries] == list(map(day_of, dates))
    assert not strategy.incidents


def test_a_feed_with_markers_gives_the_fills_of_one_without():
    marked, plain, data = picker(BARS, "AB", deadline_secs=None), picker(BARS, "AB"), events(BARS)
    markers = []
    for session in zip(data[::3], data[1::3], data[2::3], strict=True):
        closes = {bar.bar_type.instrument_id.symbol.value: bar.close.as_double() for bar in session}
        quotes = {symbol: Quote(close, close, slippage=0.01) for symbol, close in closes.items()}
        markers.append(SessionClose(session[0].ts_event + 1, quotes).as_data())
    run_engine(marked, equities(BARS), data + markers)
    run_engine(plain, equities(BARS), data)
    assert trades(marked).equals(trades(plain))
