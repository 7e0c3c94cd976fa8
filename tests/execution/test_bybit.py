"""The real Bybit adapter, against a mock on loopback."""

import pytest

import conformal_nt
from tests.support import bybit


@pytest.fixture
def exchange(mirror, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with bybit.mock_bybit() as (exchange, port):
        monkeypatch.setenv(bybit.VARIABLE, str(port))
        conformal_nt.broker_connect(mirror.account, "tests.support.bybit:connect", capital=1000)
        yield exchange


def test_bybit_follows_two_long_short_decisions_in_fractions_and_a_fill_it_did_not_announce_is_booked(mirror, exchange):
    def assert_holds_the_weights():
        values = {name[:-4]: float(size) * exchange.prices[name] for name, size in exchange.positions.items() if size}
        equity = mirror.summary["equity"]
        assert values == pytest.approx({name: weight * equity for name, weight in mirror.weights.items()}, abs=0.5)

    exchange.prices = {f"{symbol}USDT": close for symbol, close in mirror.closes.items()}
    exchange.is_silent = True
    assert set(mirror.sync(wait_seconds=0.2).orders["filled"]) == {0}
    exchange.is_silent = False
    assert mirror.sync().is_complete
    assert len(exchange.orders) == 4
    assert_holds_the_weights()
    assert sorted(size > 0 for size in exchange.positions.values()) == [False, False, True, True]
    assert all(size % 1 for size in exchange.positions.values())

    mirror.next_session()
    exchange.prices = {f"{symbol}USDT": close for symbol, close in mirror.closes.items()}
    second = mirror.sync()
    assert (second.is_complete, second.messages) == (True, [])
    assert_holds_the_weights()
    assert exchange.orders[4]["reduceOnly"]
    assert mirror.summary["fills"] == len(exchange.orders)
    assert mirror.summary["fees"] == pytest.approx(sum(float(one["execFee"]) for one in exchange.orders), abs=0.01)
    assert bybit.KEY.encode() not in mirror.account.read_bytes()
