"""The engine's instruments and accounts decide the terms, and our equity is the engine's."""

import polars as pl
import pytest
from nautilus_trader import model as m
from nautilus_trader.execution import FeeModel

from tests.support.engines import (
    HOUR,
    USD,
    assert_same_books,
    changed,
    equities,
    events,
    picker,
    run_engine,
    small_market,
)
from tests.support.errors import refused

BARS = small_market()
USDT, COINS = (
    m.Currency.from_str("USDT"),
    dict(zip("ABC", map(m.Currency.from_str, ("BTC", "ETH", "SOL")), strict=True)),
)
CENT = m.Price(0.01, 2)


def pair(one, quote=USDT, **terms):
    step, least = m.Quantity(0.00001, 5), m.Money(10, quote)
    return m.CurrencyPair(
        one.id, one.symbol, COINS[one.symbol.value], quote, 2, 5, CENT, step, 0, 0, min_notional=least, **terms
    )


def perpetual(one, multiplier=1.0, inverse=False):
    coin, step = COINS[one.symbol.value], m.Quantity(0.00001, 5)
    terms = (coin, USDT, coin if inverse else USDT, inverse, 2, 5, CENT, step, 0, 0, m.Quantity(multiplier, 2))
    return m.CryptoPerpetual(one.id, one.symbol, *terms)


def in_fractions(bars):
    return [changed(bar, volume=m.Quantity(1e9, 5)) for bar in events(bars)]


def test_spot_pairs_trade_in_their_own_steps_and_never_under_the_least_notional():
    bars = small_market(prices=(60_000.0, 3_000.0, 150.0))
    strategy = picker(bars, *["AB"] * 5, "BC", capital=2_000)
    books = run_engine(strategy, [pair(one) for one in equities(bars)], in_fractions(bars), cash=2_000)
    run = assert_same_books(strategy, books)
    assert 0 < run.fills.filter(symbol="A")["quantity"][0] < 0.02
    assert run.fills["value"].min() >= 10
    assert not strategy.incidents


def test_no_order_is_worth_more_than_the_venue_takes():
    strategy, listed = picker(BARS, "AB"), [pair(one, max_notional=m.Money(20_000, USDT)) for one in equities(BARS)]
    run = assert_same_books(strategy, run_engine(strategy, listed, in_fractions(BARS)))
    assert 15_000 < run.fills["value"].max() <= 20_000
    assert run.exposure["gross"][-1] > 0.99


@pytest.mark.parametrize("multiplier", [0.01, 10])
def test_perpetuals_are_sized_and_valued_by_their_multipliers(multiplier):
    strategy = picker(BARS, *["A"] * 5, "B", options={"selection": "long-short", "top_k": 1})
    listed = [perpetual(one, multiplier) for one in equities(BARS)]
    run = assert_same_books(strategy, run_engine(strategy, listed, in_fractions(BARS), account="MARGIN"))
    assert sorted(run.positions.tail(2)["weight"]) == pytest.approx([-0.5, 0.5], abs=0.01)


def test_shares_trade_in_lots_and_in_orders_no_larger_than_the_venue_takes():
    terms = {"lot_size": m.Quantity(100, 0), "max_quantity": m.Quantity(500, 0)}
    listed = [m.Equity(one.id, one.symbol, USD, 2, CENT, 0, 0, **terms) for one in equities(BARS)]
    strategy = picker(BARS, *["AB"] * 5, "BC")
    run = assert_same_books(strategy, run_engine(strategy, listed, events(BARS)))
    assert (run.fills["quantity"] % 100 == 0).all()
    assert strategy.positions["C"] > 2_000
    assert run.fills["quantity"].abs().max() <= 500
    assert not strategy.incidents


@pytest.mark.parametrize("sales_too", [False, True])
def test_a_fee_in_the_base_coin_shrinks_the_position(sales_too):
    class InTheCoin(FeeModel):
        def get_commission(self, order, quantity, price, instrument):
            if sales_too or order.side == m.OrderSide.BUY:
                return m.Money(0.001 * quantity.as_double(), instrument.base_currency)
            return m.Money(0.001 * quantity.as_double() * price.as_double(), USDT)

    strategy = picker(BARS, *["AB"] * 5, "BC")
    books = run_engine(strategy, [pair(one) for one in equities(BARS)], in_fractions(BARS), fee_model=InTheCoin())
    assert_same_books(strategy, books)
    assert float(strategy.positions["B"]) == pytest.approx(books.positions["B"], abs=1e-5)
    assert 0 <= strategy.positions.get("A", 0) < 1
    assert not strategy.incidents


def test_a_hedging_venue_holds_one_position_in_each_instrument():
    strategy = picker(BARS, *["AB"] * 5, "BC")
    books = run_engine(strategy, equities(BARS), events(BARS), account="MARGIN", oms="HEDGING")
    assert_same_books(strategy, books)
    assert books.positions == strategy.positions
    assert books.positions.keys() == {"B", "C"}


def test_bars_built_from_minutes_belong_to_their_own_day_and_weekends_make_no_session():
    def minute(bar):
        return changed(bar, bar_type=m.BarType.from_str(f"{bar.bar_type.instrument_id}-1-MINUTE-LAST-EXTERNAL"))

    strategy = picker(BARS, *["AB"] * 5, "BC", bar_spec="1-DAY-LAST-INTERNAL@1-MINUTE-EXTERNAL")
    data = [minute(bar) for bar in events(BARS)]
    data.append(changed(data[-1], ts_event=data[-1].ts_event + 4 * HOUR, ts_init=data[-1].ts_event + 4 * HOUR))
    run = assert_same_books(strategy, run_engine(strategy, equities(BARS), data))
    assert run.equity["timestamp"].equals(BARS["timestamp"].unique().sort())


@pytest.mark.parametrize(
    ("make", "config", "message"),
    [
        (lambda one: perpetual(one, inverse=True), {}, "A.XNAS is an inverse contract"),
        (lambda one: pair(one, USD if one.symbol.value == "B" else USDT), {}, "mixes currencies .*B.XNAS in USD"),
        (pair, {"capital": 100_001}, "capital is 100,001.00, and the account has only 100,000.00"),
        (pair, {"options": {"selection": "long-short"}}, "long-short sells short, which a CASH account cannot"),
        (pair, {"options": {"gross": 2}}, "gross of 2 borrows money"),
        (pair, {"options": {"size_step": 1e-6}}, "size_step: A.XNAS trades in steps of 0.00001"),
        (pair, {"options": {"contracts": pl.DataFrame({"symbol": ["A"], "multiplier": [5]})}}, "multiplier of 5"),
    ],
)
def test_what_its_ledger_cannot_hold_is_refused_at_the_start(make, config, message):
    strategy = picker(BARS, "AB", **config)
    account = "MARGIN" if "inverse" in message else "CASH"
    with refused(message):
        run_engine(strategy, [make(one) for one in equities(BARS)], in_fractions(BARS), account=account)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"bar_spec": "1-HOUR-LAST-EXTERNAL"}, "bar_spec: the strategy needs daily bars"),
        ({"bar_spec": "100-TICK-LAST-INTERNAL"}, "bar_spec: the strategy needs daily bars"),
        ({"options": {"impact": 1}}, "--impact has no effect"),
        ({"options": {"end": "2021-01-01"}}, "--end has no effect"),
        ({"options": {"sizers": "score"}}, "name it with `sizer`"),
        ({"order_timeout_secs": -1}, "order_timeout_secs: expected"),
    ],
)
def test_a_config_that_it_cannot_honour_is_refused_by_name(config, message):
    with refused(message):
        picker(BARS, "AB", **config)
