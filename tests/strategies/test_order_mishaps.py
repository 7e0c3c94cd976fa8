"""Orders that go wrong are reported and worked again, and the others go on."""

import polars as pl
import pytest
from nautilus_trader import model as m
from nautilus_trader.execution import StaticLatencyModel
from nautilus_trader.risk import RiskEngineConfig

from conformal_nt import InputError, RunError
from conformal_nt.days import day_of
from conformal_nt.market.quotes import Quote
from conformal_nt.strategies.markers import SessionClose
from tests.support.engines import (
    HOUR,
    as_future,
    assert_same_books,
    equities,
    events,
    kinds,
    picker,
    run_engine,
    small_market,
)
from tests.support.markets import day, rescaled
from tests.support.nodes import World, last_weekdays, run_live

BARS = small_market()
RECENT = small_market(dates=last_weekdays(4))
A, START = equities(BARS)[0].id, events(BARS)[0].ts_event


def test_a_refused_order_is_reported_and_the_others_go_on():
    strategy, risk = picker(BARS, "AB"), RiskEngineConfig(max_notional_per_order={str(A): 100})
    run = assert_same_books(strategy, run_engine(strategy, equities(BARS), events(BARS), risk=risk))
    assert strategy.positions.keys() == {"B"}
    assert kinds(strategy) == [("denied", "A")] * 11
    assert run.verdict.startswith("The strategy met 11 incident(s): 11 denied.")
    assert "NOTIONAL" in run.summary["incidents"][0]["detail"]


def test_a_run_in_which_every_order_is_refused_has_no_results():
    strategy = picker(BARS, "A")
    run_engine(strategy, equities(BARS), events(BARS), risk=RiskEngineConfig(max_notional_per_order={str(A): 100}))
    with pytest.raises(RunError, match=r"nothing traded.*denied"):
        strategy.results()


def test_a_sale_that_meets_a_halt_is_worked_again_with_the_purchase_that_it_funds():
    halted, resumed = START + 7 * 24 * HOUR + HOUR, START + 9 * 24 * HOUR + HOUR
    actions = {halted: m.MarketStatusAction.HALT, resumed: m.MarketStatusAction.TRADING}
    statuses = [m.InstrumentStatus(A, action, moment, moment) for moment, action in actions.items()]
    strategy = picker(BARS, *["AB"] * 5, "BC")
    run = assert_same_books(strategy, run_engine(strategy, equities(BARS), events(BARS) + statuses))
    assert kinds(strategy) == [("rejected", "A")] * 2
    weights = dict(run.positions.filter(timestamp=day(8))["symbol", "weight"].rows())
    assert weights == pytest.approx({"B": 0.5, "C": 0.5}, abs=0.01)


@pytest.mark.parametrize("ticks", [False, True])
def test_with_latency_every_fill_is_booked_and_the_targets_are_reached(ticks):
    strategy = picker(BARS, *["AB"] * 5, "BC", options={"schedule": 6})
    books = run_engine(strategy, equities(BARS), events(BARS, ticks), latency_model=StaticLatencyModel(10**6))
    run = assert_same_books(strategy, books)
    assert books.positions == strategy.positions
    weights = dict(run.positions.filter(timestamp=day(11))["symbol", "weight"].rows())
    assert weights == pytest.approx({"B": 0.5, "C": 0.5}, abs=0.02)


def test_a_position_that_the_venue_closes_is_booked():
    moment = START + 2 * 24 * HOUR + HOUR
    closed = m.InstrumentClose(A, m.Price(90, 2), m.InstrumentCloseType.CONTRACT_EXPIRED, moment, moment)
    bars = BARS.filter((pl.col("symbol") != "A") | (pl.col("timestamp") <= day(2)))
    strategy = picker(bars, "AB", options={"quorum": 0.5})
    run = assert_same_books(strategy, run_engine(strategy, equities(bars), [*events(bars), closed]))
    assert run.fills.filter(reason="venue")["symbol", "price"].rows() == [("A", 90)]
    assert kinds(strategy) == [("venue fill", "A")]
    assert strategy.positions.keys() == {"B"}


def test_a_purchase_that_ticks_before_its_sale_trades_later_that_day():
    def at(tick, seconds):
        moment = tick.ts_event + seconds * 10**9
        return m.TradeTick(
            tick.instrument_id, tick.price, tick.size, tick.aggressor_side, tick.trade_id, moment, moment
        )

    ticks = [event for event in events(BARS, ticks=True) if isinstance(event, m.TradeTick)]
    staggered = [at(tick, second) for tick in ticks for second in ((2,) if tick.instrument_id == A else (1, 3))]
    strategy = picker(BARS, *["A"] * 5, "B", options={"top_k": 1})
    run = assert_same_books(strategy, run_engine(strategy, equities(BARS), events(BARS) + staggered))
    assert run.positions.filter(timestamp=day(6))["weight"].to_list() == pytest.approx([1], abs=0.01)


def test_a_backtest_stops_at_a_split_of_a_held_symbol_which_its_venue_cannot_follow():
    bars = small_market(16)
    bars = rescaled(bars, (pl.col("symbol") == "A") & (pl.col("timestamp") >= day(9)), 0.5)
    with pytest.raises(RunError, match="the bars of A show a split while it is held"):
        run_engine(picker(bars, "AB"), equities(bars), events(bars))


@pytest.mark.parametrize("sessions", [10, 16])
def test_a_mixed_jump_in_a_held_symbol_stops_the_strategy_before_its_next_order_until_it_is_answered(sessions):
    bars, is_a = small_market(sessions), pl.col("symbol") == "A"
    bars = rescaled(bars, is_a & (pl.col("timestamp") >= day(9)), 0.5)
    bars = bars.with_columns(pl.col("volume") * pl.when(is_a, timestamp=day(9)).then(5).otherwise(1))
    strategy = picker(bars, "AB")
    with pytest.raises(InputError, match=r"cannot show whether 1 jump.*A -\d\d%"):
        run_engine(strategy, equities(bars), events(bars))
    assert all(fill.day <= day_of(day(9)) for fill in strategy.trader.journal.fills)

    answer = pl.DataFrame({"timestamp": [day(9)], "symbol": "A", "verdict": "real"})
    answered = picker(bars, "AB", options={"jumps": answer})
    run_engine(answered, equities(bars), events(bars))
    assert "taken as real moved a book by over 1%: A" in answered.results().verdict


def test_the_rest_of_an_order_that_fills_in_part_and_expires_is_sent_again():
    strategy, world = picker(RECENT, "AB"), World(RECENT, mishaps={"A": "half"})
    run_live(strategy, world, events(RECENT))
    assert kinds(strategy) == [("expired", "A")]
    assert world.positions == strategy.positions
    assert world.positions["A"] == pytest.approx(497, abs=3)
    assert strategy.results().equity["cash"][-1] == pytest.approx(world.cash)


def test_an_order_that_rests_holds_up_no_other_and_is_cancelled_before_it_is_sent_again():
    strategy, world = picker(RECENT, "AB", order_timeout_secs=1), World(RECENT, mishaps={"A": "rest"})
    run_live(strategy, world, events(RECENT))
    assert {("late", "A"), ("cancelled", "A")} <= set(kinds(strategy))
    assert world.positions == strategy.positions
    assert world.positions == pytest.approx({"A": 497, "B": 995}, abs=6)


def test_an_order_with_no_answer_is_not_taken_for_a_refusal():
    strategy, world = picker(RECENT, "AB"), World(RECENT, mishaps={"A": "timeout"})
    run_live(strategy, world, events(RECENT))
    assert kinds(strategy) == [("unanswered", "A")]
    assert [symbol for symbol, _ in world.received].count("A") == 1
    assert world.positions.keys() == {"B"}


def test_a_roll_whose_first_leg_is_refused_does_not_double_the_position():
    data, markers = events(BARS), []
    for number, session in enumerate(zip(data[::3], data[1::3], data[2::3], strict=True)):
        quotes = {bar.bar_type.instrument_id.symbol.value: Quote(*[bar.close.as_double()] * 2) for bar in session}
        markers.append(SessionClose(session[0].ts_event + 1, quotes, rolled=("A", "B") * (number == 3)).as_data())
    halted = START + 2 * 24 * HOUR + HOUR
    halt = m.InstrumentStatus(A, m.MarketStatusAction.HALT, halted, halted)
    strategy = picker(BARS, "AB", options={"schedule": 20}, deadline_secs=None)
    books = run_engine(strategy, [as_future(one) for one in equities(BARS)], [*data, *markers, halt], account="MARGIN")
    run = assert_same_books(strategy, books)
    assert kinds(strategy) == [("rejected", "A")]
    assert run.fills.filter(reason="roll")["symbol", "quantity"].rows() == [("B", -99), ("B", 99)]
    assert books.positions == {"A": 49, "B": 99}
