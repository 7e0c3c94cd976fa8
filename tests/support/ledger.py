"""An oracle for the books: plain loops over a run's fills and the bars as given, with none of the package's code."""

from collections import defaultdict
from fractions import Fraction

import pytest


def check_books(run, bars, multipliers=None, bps=5.0, events=None, borrow_bps=None):
    """Every fill's price and fee, every action, and every close's positions, cash and equity to the cent.

    `events` maps a date and a symbol to its true split ratio and its dividend per old unit. Repairs of bad bars
    are taken from the run, and so are its other costs and its delisting return.
    `borrow_bps` is one yearly fee, or a mapping from every symbol to its own.
    """
    sessions, events = _by_date(bars), dict(events or {})
    for date, symbol, repair, before, after in run.repairs.rows():
        if repair == "changes_of_scale":
            events[date, symbol] = after / before, 0
        elif repair == "closes_unknown":
            sessions[date] = [bar for bar in sessions[date] if bar["symbol"] != symbol]
        elif repair.startswith("opens") and after is None:
            next(bar for bar in sessions[date] if bar["symbol"] == symbol)["open"] = None
    borrow_bps = (0 if multipliers else 50) if borrow_bps is None else borrow_bps
    for sizer in run.summary["sizers"]:
        book = _Book(run.summary["settings"], multipliers, bps, borrow_bps, events)
        fills, actions, positions = (
            _by_date(run.tables[name].filter(sizer=sizer)) for name in ("fills", "actions", "positions")
        )
        assert fills
        for date, cash, equity, interest in run.equity.filter(sizer=sizer).drop("sizer").rows():
            today = {bar["symbol"]: bar for bar in sessions[date]}
            book.overnight(date, today, actions.pop(date, []), interest)
            for fill in fills.pop(date, []):
                book.trade(fill, today)
            book.close(cash, equity, positions[date])
        assert not fills
        assert not actions


class _Book:
    def __init__(self, settings, multipliers, bps, borrow_bps, events):
        self.settings, self.cash = settings, settings["cash"]
        self.multipliers, self.bps, self.borrow_bps, self.events = multipliers, bps, borrow_bps, events
        self.held, self.last, self.closed_out, self.session, self.date = defaultdict(Fraction), {}, {}, 0, None

    def overnight(self, date, today, actions, interest):
        self.session += 1
        self.cash += interest
        booked = {(action["symbol"], action["kind"]): action for action in actions}
        for symbol, units in self.held.items():
            if units < 0:
                bps = self.borrow_bps[symbol] if isinstance(self.borrow_bps, dict) else self.borrow_bps
                years = (date - self.date).days / 365
                self._expect(booked, symbol, "borrow", self._notional(symbol, units) * bps / 1e4 * years)
            if units and symbol in today:
                self._carry(symbol, today[symbol], booked)
        for symbol in self.closed_out.keys() & today.keys():
            if today[symbol].get("volume") != 0 or today[symbol]["close"] != self.last[symbol]["close"]:
                units, price, session = self.closed_out.pop(symbol)
                ratio, dividend = self.events.get((date, symbol), (1, 0))
                if self.session - session + 15 <= 252:
                    gain = _price(today[symbol]) * ratio + dividend - price
                    self._expect(booked, symbol, "halt", float(units) * self._size(symbol) * gain)
        assert not booked
        self.last |= today
        self.date = date

    def trade(self, fill, today):
        symbol, quantity = fill["symbol"], Fraction(f"{fill['quantity']:.15g}")
        bar = self.last[symbol]
        assert quantity
        assert symbol in today or fill["reason"] == "delisting"
        at_open = bar.get("open") is not None and fill["reason"] in ("rebalance", "margin")
        quoted = bar["open"] if at_open else bar["close"]
        if fill["reason"] == "delisting":
            stated = bar.get("delisting_return")
            quoted += abs(quoted) * (self.settings["delisting_return"] if stated is None else stated)
        price = quoted + _price(bar) - bar["close"] if self.multipliers else quoted
        assert fill["price"] == pytest.approx(price, rel=1e-12, abs=1e-9 if self.multipliers else 0), fill
        impact = fill["fee"] - self._fee(abs(float(quantity)), abs(float(quantity) * self._size(symbol) * quoted))
        assert impact >= -0.00501
        assert impact <= 0.00501 or self.settings["impact"]
        if self.multipliers:  # it is settled at today's close
            self.cash += float(quantity) * self._size(symbol) * (_price(bar) - price) - fill["fee"]
        else:
            self.cash -= float(quantity) * price + fill["fee"]
        if fill["reason"] == "delisting":
            self.closed_out[symbol] = -quantity, price, self.session
        self._move(symbol, quantity)

    def close(self, cash, equity, positions):
        values = {symbol: self._notional(symbol, units) for symbol, units in self.held.items() if units}
        tolerance = 0.005 + 1e-11 * abs(equity)
        assert abs(cash - self.cash) < tolerance
        assert abs(equity - self.cash - (0 if self.multipliers else sum(values.values()))) < tolerance
        assert {row["symbol"] for row in positions} == values.keys()
        for row in positions:
            assert abs(row["quantity"] / float(self.held[row["symbol"]]) - 1) < 1e-9
            assert equity <= 0 or abs(row["weight"] - values[row["symbol"]] / equity) < 1e-9

    def _carry(self, symbol, bar, booked):
        units, before = float(self.held[symbol]), self.last[symbol]
        if self.multipliers:
            self.cash += units * self._size(symbol) * (_price(bar) - _price(before))
        ratio, dividend = self.events.get((bar["timestamp"], symbol), (1, 0))
        if dividend:
            self._expect(booked, symbol, "dividend", units * dividend)
        if ratio != 1:
            added = booked[symbol, "split"]["quantity"]
            left_over = units * ratio - units - added
            assert left_over / units / ratio > -1e-9  # a split gives no more than is due
            self._expect(booked, symbol, "split", left_over * (before["close"] - dividend) / ratio)
            self._move(symbol, Fraction(f"{added:.15g}"))

    def _fee(self, units, value):
        spread = self.settings["half_spread_bps"] / 1e4 * value
        commission = self.bps / 1e4 * value - spread + self.settings["cost_per_unit"] * units
        return max(commission, self.settings["min_fee"]) + spread

    def _expect(self, booked, symbol, kind, cash):
        paid = booked.pop((symbol, kind), {"cash": 0.0})["cash"]
        assert paid == pytest.approx(cash, abs=0.00501, rel=1e-9), (symbol, kind, self.date)
        self.cash += paid

    def _move(self, symbol, quantity):
        """A table's floats cannot hold every quantity exactly, so what is within their rounding of nothing is flat."""
        after = self.held[symbol] + quantity
        self.held[symbol] = after if abs(after) > 1e-12 * abs(quantity) else Fraction()

    def _notional(self, symbol, units):
        return float(units) * self._size(symbol) * abs(self.last[symbol]["close"])

    def _size(self, symbol):
        return self.multipliers[symbol] if self.multipliers else 1


def _price(bar):
    return bar.get("backadj_close", bar["close"])


def _by_date(table):
    rows = defaultdict(list)
    for row in table.iter_rows(named=True):
        rows[row["timestamp"]].append(row)
    return rows
