"""One date's bars, read against the market's past. Reading learns nothing, so the open can ask before the close."""

import math

import numpy as np

from conformal_nt.arrays import Bools, Floats, Ints, known
from conformal_nt.market.adjustments import settle
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import LEAST_JUMP, LEAST_UNDOING, TWENTYFOLD, Evidence, Jump
from conformal_nt.market.listings import DELISTED_AFTER
from conformal_nt.market.memory import MarketMemory
from conformal_nt.market.quotes import CorporateAction, Quote
from conformal_nt.market.recent import Measure
from conformal_nt.market.session import Events, Repair

LOCKED_MOVE, LOCKED_VOLUME = 0.04, 0.1
ROUNDING_OF_FLOATS = 1e-12
LEAST_HISTORY = 5  # bars, before a range counts as usual, or a volume that would clear a twentyfold jump


class Reading:
    """Arrays follow the rows of `bars`. `filler` marks the rows that only repeat the last price, if any do."""

    def __init__(self, market: MarketMemory, bars: Bars, slots: Ints, filler: Bools | None) -> None:
        assert bars.close is not None
        self.market, self.bars, self.slots, self.close = market, bars, slots, bars.close
        self.events = Events()
        self.exit_returns: dict[int, float] = {}  # by slot, of the symbols that are delisted today
        self.futures = bars.backadj_close is not None
        self.previous: Floats = market.close.take(slots)  # then put on today's scale, action by action
        self.returns, self.ranges = self._plain_returns(), None
        if bars.high is not None and bars.low is not None:
            self.ranges = (bars.high - bars.low) / _divisor(bars.low) if self.futures else bars.high / bars.low - 1
        self.steps = None if bars.adj_close is None else market.factors.steps(slots, bars.adj_close / bars.close)
        self.settled_rows = self._settle_actions()
        self.sizes: Floats = np.abs(self.returns)
        self.growth = self._growth_through_zero() if self.futures else {}  # by row, as in `Session`
        self.unknown_rows = self._screen_prices()
        self._find_locked()

        idle = sorted({*self.unknown_rows, *([] if filler is None else filler.nonzero()[0].tolist())})
        self.events.halted.update(bars.symbols[row] for row in idle)
        self.traded: Ints = np.delete(slots, idle) if idle else slots
        if min(len(self.traded), market.listings.live) < len(market.close):
            self._find_delisted()
            self._find_resumed()

    def true_ranges(self) -> Floats | None:
        """Each bar's range, the gap from the last close included, as a share of that close."""
        high, low, previous = self.bars.high, self.bars.low, self.previous
        if high is None or low is None:
            return None
        if self.futures:  # the last close, in today's contract
            previous = self.market.earning.take(self.slots) - (self.bars.earning - self.close)
        ranges: Floats = np.maximum(high, previous) - np.minimum(low, previous)
        return ranges / (_divisor(previous) if self.futures else previous)

    def _plain_returns(self) -> Floats:
        earned = self.market.earning.take(self.slots)
        returns: Floats = (self.bars.earning - earned) / (self.market.size.take(self.slots) if self.futures else earned)
        returns[np.abs(returns) < ROUNDING_OF_FLOATS] = 0.0  # or a quote that was only rescaled would seem to move
        return returns

    def _growth_through_zero(self) -> dict[int, float]:
        """A position is as large as the size of its price, so at zero and below it does not grow with its return."""
        sizes = self.market.size.take(self.slots)
        after = self.previous + self.returns * sizes  # in the contract of the last close
        rows = ((self.previous <= 0) | (after <= 1e-9 * sizes) | (self.close == 0)) & known(self.returns)
        factors = np.where(self.close == 0, 1.0, np.abs(after) / sizes)
        return {row: float(factors[row]) for row in rows.nonzero()[0].tolist()}

    def _settle_actions(self) -> list[int]:
        stated, steps = self.market.stated_actions(self.bars), self.steps
        rows = sorted({*stated, *([] if steps is None else steps.due.nonzero()[0].tolist())})
        for row in rows:
            previous, close = float(self.previous[row]), float(self.close[row])
            if previous > 0 and not self.futures:
                step = 1.0 if steps is None or math.isnan(steps.size[row]) else float(steps.size[row])
                opening = _at(self.bars.open, row)
                opening = close if math.isnan(opening) else opening
                split, dividend, correction = settle(
                    previous, opening, close, step, *stated.get(row, (1.0, 0.0)), is_stated=self._is_stated(row)
                )
                if correction != 1 and steps is not None:
                    adjusted = float(self.bars.earning[row])
                    self._note(row, "adjusted_closes_corrected", adjusted, adjusted * correction)
                self._act(row, CorporateAction(previous, split, dividend), correction)
        return rows

    def _act(self, row: int, action: CorporateAction, correction: float) -> None:
        if correction != 1:
            self.returns[row] = (1 + self.returns[row]) * correction - 1
        self.events.actions.pop(self.bars.symbols[row], None)
        if abs(action.split - 1) > 1e-12 or action.dividend:
            self.events.actions[self.bars.symbols[row]] = action
        self.previous[row] = action.price_after

    def _screen_prices(self) -> list[int]:
        """Repair the jumps that are changes of scale, and give the rows whose close is set aside."""
        bars, aside = self.bars, self._set_aside_before()
        suspect = self.sizes > LEAST_UNDOING
        if self.ranges is not None:
            suspect |= self.ranges > LEAST_JUMP
        elif bars.open is not None and not self.futures:
            suspect |= np.abs(bars.open / self.close - 1) > LEAST_UNDOING
        unknown = []
        for row in sorted({*suspect.nonzero()[0].tolist(), *aside}):
            for jump in self._judged(row, aside.get(row)):
                self.events.jumps.append(jump)
                if jump.verdict == "mixed":
                    unknown.append(row)
                    self.events.actions.pop(jump.symbol, None)
                    self._note(row, "closes_unknown", float(self.close[row]), math.nan)
                elif jump.is_rescaled:
                    self._rescale(row, jump)
        return unknown

    def _set_aside_before(self) -> dict[int, Jump]:
        """By row, the jumps whose symbols have had no bar since."""
        judge, listings = self.market.judge, self.market.listings
        return {
            self.bars.symbols.index(jump.symbol): jump
            for jump in (judge.set_aside() if judge.last else ())
            if listings.last_traded[listings.slot[jump.symbol]] < jump.session and jump.symbol in self.bars.symbols
        }

    def _judged(self, row: int, aside: Jump | None) -> list[Jump]:
        """The final verdict on a jump that was set `aside`, and that on this bar if it is one."""
        bars, judge, listings = self.bars, self.market.judge, self.market.listings
        if not (self.returns[row] > -1 and self.previous[row] > 0 and self.close[row] > 0):
            return [aside._replace(verdict="real")] if aside else []  # no change of scale takes a price through zero
        missed = listings.session - int(listings.last_traded[self.slots[row]])
        seen = self._evidence(row, missed)
        if seen.has_bad_open and judge.policy != "real":
            self.events.bad_opens.add(bars.symbols[row])
            self._note(row, "opens_unknown", _at(bars.open, row), math.nan)
        earlier = [judge.conclude(aside, seen)] if aside else []
        if earlier and earlier[0].verdict != "bad close":
            return earlier
        jump = Jump(bars.day, bars.symbols[row], listings.session + 1, seen.move, "real", missed=missed)
        today = judge.judge(jump._replace(previous=float(self.previous[row])), seen)
        return [*earlier, today] if today else earlier

    def _rescale(self, row: int, jump: Jump) -> None:
        if self.futures:  # only ever to leave a return out
            self.returns[row] = (1 + self.returns[row]) * jump.ratio - 1
        else:
            so_far = self.events.actions.get(jump.symbol) or CorporateAction(float(self.previous[row]))
            self._act(row, so_far._replace(split=so_far.split * jump.ratio), jump.ratio)
        self.sizes[row], close = abs(self.returns[row]), float(self.close[row])
        self._note(row, "changes_of_scale" if jump.verdict == "scale" else "jumps_left_out", close, close * jump.ratio)

    def _evidence(self, row: int, missed: int) -> Evidence:
        bars, own, slot = self.bars, self.market.own_bars, int(self.slots[row])
        move, opening, volume = math.log1p(self.returns[row]), _at(bars.open, row), _at(bars.volume, row)
        action, usual_move = self.events.actions.get(bars.symbols[row]), own.usual(Measure.MOVE, slot)
        day_range = math.log1p(_at(self.ranges, row))
        usual_volume = own.usual(Measure.VOLUME, slot, LEAST_HISTORY if abs(move) >= TWENTYFOLD else 1)
        ranges = day_range / math.log1p(own.usual(Measure.RANGE, slot, LEAST_HISTORY))
        is_frozen = own.counts[slot] >= LEAST_HISTORY and math.isnan(usual_move) and math.isnan(usual_volume)
        return Evidence(
            move=move,
            gap=move + math.log(opening / self.close[row]) if opening > 0 else math.nan,
            range=day_range,
            usual_move=usual_move,
            shares=volume / usual_volume / (action.split if action else 1.0),
            ranges=0.0 if is_frozen and day_range == 0 and bars.volume is not None else ranges,  # as flat as ever
            missed=missed,
            is_close_alone=math.isnan(volume) and not day_range > 0,
            is_stated=self._is_stated(row) or not math.isnan(_at(bars.split, row)),
            is_future=self.futures,
        )

    def _is_stated(self, row: int) -> bool:
        return not math.isnan(_at(self.bars.stated_return, row))

    def _find_locked(self) -> None:
        if self.ranges is None or self.bars.volume is None or np.count_nonzero(self.ranges) == len(self.ranges):
            return
        for row in ((self.ranges == 0) & (self.sizes > LOCKED_MOVE)).nonzero()[0].tolist():
            if 0 < self.bars.volume[row] < LOCKED_VOLUME * self.market.own_bars.usual(Measure.VOLUME, self.slots[row]):
                self.events.locked[self.bars.symbols[row]] = 1 if self.returns[row] > 0 else -1

    def _find_delisted(self) -> None:
        market = self.market
        for slot in market.listings.missing_for(DELISTED_AFTER).tolist():
            if slot not in self.traded:
                rows = (self.slots == slot).nonzero()[0]  # a bar that only repeats its price may state it
                stated = _at(self.bars.delisting_return, rows[0]) if len(rows) else math.nan
                self.exit_returns[slot] = market.exit_return(slot) if math.isnan(stated) else stated
                move = self.exit_returns[slot] * abs(float(market.close[slot]))
                quote = Quote(float(market.price[slot]) + move, float(market.close[slot]) + move)
                self.events.delisted[market.listings.symbols[slot]] = quote

    def _find_resumed(self) -> None:
        market, returns = self.market, self.returns
        was_delisted = market.listings.last_traded.take(self.slots) <= market.listings.session - DELISTED_AFTER
        for row in was_delisted.nonzero()[0].tolist():
            symbol, slot = self.bars.symbols[row], self.slots[row]
            if symbol not in self.events.halted:
                worth = self.bars.earning[row] if self.futures else market.close[slot] * (1 + returns[row])
                if action := self.events.actions.get(symbol):  # a dividend is paid in cash, as it is to any holder
                    worth = self.close[row] * action.split + action.dividend
                self.events.resumed[symbol] = float(worth)
                if exit_return := market.exit_return(slot):  # which the delisting has already counted
                    self.growth.setdefault(row, 1 + float(returns[row]))
                    returns[row] -= exit_return

    def _note(self, row: int, repair: str, before: float, after: float) -> None:
        self.events.repairs.append(Repair(self.bars.day, self.bars.symbols[row], repair, before, after))


def _at(column: Floats | None, row: int) -> float:
    return math.nan if column is None else float(column[row])


def _divisor(prices: Floats) -> Floats:
    """A future's price may be zero or less."""
    return np.where(prices == 0, np.nan, np.abs(prices))
