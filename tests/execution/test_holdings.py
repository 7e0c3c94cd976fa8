"""A broker's export of positions and cash, and the orders that follow from it."""

from decimal import Decimal

import polars as pl
import pytest

import conformal_nt
from conformal_nt import InputError
from conformal_nt.data.holdings import read_holdings
from tests.support.errors import refused
from tests.support.mirrors import long_short_feed

SAME = {
    "plain": "symbol,quantity\nAAA,1200\nBBB,-30.5\nCASH,5000.25\n",
    "titles and totals": (
        '"Positions for account Individual ...123 as of 04:00 PM ET, 2026/12/30"\n\n'
        '"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)"\n'
        '"AAA","A INC","1,200","$10.00","$12,000.00"\n"BBB","TOTAL B","(30.5)","$2.00","-$61.00"\n'
        '"Cash & Cash Investments","--","--","--","$5,000.25"\n"Account Total","--","--","--","$16,939.25"\n'
    ),
    "german": "Symbol;Stück;Kurswert\nAAA;1.200;12.000,00 €\nBBB;-30,5;-61,00 €\nEUR;;5.000,25 €\nSumme;;16.939,25 €\n",
    "sides and lots": "Ticker\tSide\tShares\nAAA\tLong\t1000\nBBB\tSHORT\t30.5\nAAA\tlong\t200\nUSD Cash\t\t5000.25\n",
    "a sweep fund": (
        "Account Number,Symbol,Quantity,Current Value,Type\nZ1,SPAXX**,,$5000.25,Cash\nZ1,AAA,1200,$12000,Margin\n"
        "Z1,BBB,30.5,$61,Short\n"
    ),
    "a bare sum": "Financial Instrument,Position\nAAA,1200\nBBB,-30.5\nCash,5000.25\n,6169.75\n",
    "a column of cash": "Instrument,Position,Term,Cash\nAAA,1200,Short,5000.25\nBBB,-30.5,Long,5000.25\n",
    "lots under their sums": (
        "Symbol,Quantity,LevelOfDetail\nAAA,1200,SUMMARY\nAAA,700,LOT\nAAA,500,LOT\nBBB,-30.5,SUMMARY\nUSD,5000.25,\n"
    ),
}
IN_DOUBT = {
    "symbol,quantity\nAAA,5\n": "there is no cash",
    "symbol,menge\nAAA,5\n": "no quantity column.*--columns quantity=NAME",
    'symbol,quantity\nAAA,"1,200"\nCash,5\n': "decimals or thousands",
    "symbol;quantity\nAAA;1.200\nCash;5\n": "decimals or thousands",
    "symbol,quantity\nAAA,\nCash,5\n": "line 2 .*needs a quantity",
    "symbol,quantity\nAAA,5\n,7\nCash,5\n": "line 3.*needs a symbol",
    "symbol,quantity\nAAA,5\nCash,5\nSettled cash,4\n": "second row of cash",
    "symbol,quantity\nAAA,5\nAAA,-2\nCash,5\n": "both long and short",
    "symbol,side,quantity\nAAA,long,-5\nCash,,5\n": "side is long, but the quantity is negative",
    "symbol,quantity,value\nAAA,5,-50\nCash,,5\n": "value is negative",
    "symbol,quantity,note\nAAA,5,short\nCash,5,\n": "--columns side=note",
    "account,symbol,quantity\nX,AAA,5\nY,AAA,5\nX,Cash,5\n": "one account",
    "symbol,quantity,currency\nAAA,5,USD\nCash,5,EUR\n": "one currency",
}


def saved(tmp_path, text):
    (tmp_path / "holdings.csv").write_text(text, "utf-8")
    return tmp_path / "holdings.csv"


@pytest.mark.parametrize("form", SAME)
def test_holdings_read_the_same_however_they_were_saved(tmp_path, form):
    holdings = read_holdings(saved(tmp_path, SAME[form]), symbols=["AAA", "BBB"])
    assert (holdings.positions, holdings.cash) == ({"AAA": 1200, "BBB": Decimal("-30.5")}, 5000.25)


@pytest.mark.parametrize("text", IN_DOUBT, ids=IN_DOUBT.values())
def test_holdings_that_are_in_doubt_are_refused_with_the_reason(tmp_path, text):
    with refused(IN_DOUBT[text]):
        read_holdings(saved(tmp_path, text), symbols=["AAA"])


def test_a_stock_named_cash_is_a_position_only_where_its_value_shows_it(tmp_path):
    priced = saved(tmp_path, "symbol,quantity,value\nCASH,10,700\nCash balance,,5\n")
    assert read_holdings(priced, symbols=["CASH"]).positions == {"CASH": 10}
    with pytest.raises(InputError, match="could also be the cash"):
        read_holdings(saved(tmp_path, "symbol,quantity\nCASH,10\n"), symbols=["CASH"])


def test_the_orders_take_the_holdings_to_the_newest_weights_and_leave_other_symbols_alone(mirror, tmp_path):
    held = {"S0": 100, "S3": 10.5, "S6": 400}
    path = saved(tmp_path, "symbol,quantity\ns0,60\n\uff330.,40\nS3,10.5\nS6,400\nGOLD,7\nCash,200000\n")
    status = conformal_nt.paper_status(mirror.account, holdings=path)
    status.write_orders(tmp_path / "orders.csv")
    equity = 200_000 + sum(shares * mirror.closes[symbol] for symbol, shares in held.items())
    for symbol, side, shares in pl.read_csv(tmp_path / "orders.csv")["symbol", "side", "shares"].rows():
        held[symbol] = held.get(symbol, 0) + (shares if side == "buy" else -shares)
    weights = {symbol: shares * mirror.closes[symbol] / equity for symbol, shares in held.items() if shares}
    assert weights == pytest.approx(mirror.weights, abs=2e-3)
    assert status.summary["holdings"]["unknown"] == ["GOLD"]


@pytest.mark.parametrize("symbol", ["S6.US", "NYSE:S6", "S6 US Equity"])
def test_a_symbol_that_may_be_the_accounts_own_is_not_bought_a_second_time(feed, symbol):
    with pytest.raises(InputError, match="could be 'S6' of the account"):
        conformal_nt.paper_status(feed.account, holdings=pl.DataFrame({"symbol": [symbol], "qty": [5]}), cash=100)


def test_the_orders_leave_room_for_their_fees(tmp_path):
    feed = long_short_feed(tmp_path, selection="rank", cost_bps=100)
    orders = conformal_nt.paper_status(feed.account, holdings=saved(tmp_path, "symbol,quantity\nCash,1e6\n")).orders
    assert 0.999e6 < 1.01 * (orders["shares"] * orders["price"]).sum() <= 1e6


def test_the_band_keeps_no_position_on_the_wrong_side(tmp_path):
    feed = long_short_feed(tmp_path, band=0.9)
    short = conformal_nt.paper_status(feed.account).orders.filter(side="sell").row(0, named=True)
    holdings = pl.DataFrame({"symbol": [short["symbol"]], "quantity": [120]})
    orders = conformal_nt.paper_status(feed.account, holdings=holdings, cash=1e6).orders.filter(symbol=short["symbol"])
    assert orders["side"].to_list() == ["sell"]
    assert orders["shares"][0] > 120 + short["shares"]
