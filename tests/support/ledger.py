"""An oracle for the books: plain loops over a run's fills and the bars as given, with none of the package's code."""

from collections import defaultdict

import pytest


def check_books(run, bars, multipliers=None, bps=5.0):
    """Every fill's price and fee, and every close's equity to the cent."""
    sessions = defaultdict(dict)
    for bar in bars.iter_rows(named=True):
        sessions[bar["timestamp"]][bar["symbol"]] = bar
    for sizer in run.summary["sizers"]:
        trades = defaultdict(list)
        for fill in run.fills.filter(sizer=sizer).iter_rows(named=True):
            trades[fill["timestamp"]].append(fill)
        assert trades
        cash, held, last = run.summary["settings"]["cash"], defaultdict(int), {}
        for date, reported_cash, equity in run.equity.filter(sizer=sizer).select("timestamp", "cash", "equity").rows():
            today = sessions[date]
            if multipliers:  # variation margin on what was carried overnight
                for symbol in held.keys() & today.keys():
                    cash += held[symbol] * multipliers[symbol] * (_close(today[symbol]) - _close(last[symbol]))
            last |= today
            for fill in trades.pop(date, []):
                symbol, quantity = fill["symbol"], fill["quantity"]
                bar = last[symbol]
                assert symbol in today or fill["reason"] == "delisting"
                at_open = symbol in today and bar.get("open") is not None and fill["reason"] == "rebalance"
                price = bar["open"] * _close(bar) / bar["close"] if at_open else _close(bar)
                assert fill["price"] == pytest.approx(price, abs=1e-9)
                value = abs(quantity) * (multipliers[symbol] * abs(bar["close"]) if multipliers else price)
                assert abs(fill["fee"] - value * bps / 1e4) <= 0.00501
                cash -= fill["fee"] + (0 if multipliers else quantity * price)
                held[symbol] += quantity
                assert held[symbol] >= 0
            worth = 0 if multipliers else sum(size * _close(last[symbol]) for symbol, size in held.items() if size)
            assert reported_cash >= 0
            assert abs(reported_cash - cash) < 0.005
            assert abs(equity - cash - worth) < 0.005
        assert not trades


def _close(bar):
    return bar.get("backadj_close", bar.get("adj_close", bar["close"]))
