"""Small random markets whose every event is known, and the files that a vendor would make of them."""

import datetime
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

WARM_UP = 18
PRICES = ("open", "high", "low", "close")
SYMBOL, DATE = pl.col("symbol"), pl.col("timestamp")


@dataclass
class Story:
    """What happens to one symbol, by session."""

    moves: np.ndarray
    nights: np.ndarray
    """The part of each move that comes before the open."""
    trades: np.ndarray
    is_filled_in: np.ndarray
    """Where the vendor repeats the last close, with no volume."""
    splits: dict[int, float] = field(default_factory=dict)
    yields: dict[int, float] = field(default_factory=dict)
    rolls: dict[int, float] = field(default_factory=dict)
    unstated: dict[int, float] = field(default_factory=dict)
    """Splits and changes of unit that no column shows."""
    wide_days: set[int] = field(default_factory=set)
    bad_ticks: set[int] = field(default_factory=set)
    delisting_return: float | None = None
    goes_negative_at: int | None = None

    def follows_a_hole(self, session):
        return not self.trades[session - 1]


@dataclass
class Market:
    dates: list[datetime.date]
    stories: dict[str, Story]
    is_futures: bool
    shows: tuple[str, ...]
    """The columns through which the vendor shows splits, dividends or rolls."""
    has_opens: bool
    rebases: bool
    """Whether each file's adjusted prices end at its newest close."""

    @property
    def multipliers(self):
        sizes = np.resize([10.0, 50.0, 0.5], len(self.stories)).tolist()
        return dict(zip(self.stories, sizes, strict=True)) if self.is_futures else None

    @property
    def states_actions(self):
        return "split" in self.shows or "return" in self.shows

    @cached_property
    def bars(self):
        return self._bars(frictionless=False)

    @cached_property
    def frictionless_bars(self):
        """Nothing moves overnight and nothing is paid out, so that weights alone give the equity."""
        return self._bars(frictionless=True)

    def _bars(self, *, frictionless):
        quoted = self._future if self.is_futures else self._stock
        frames = [quoted(story, frictionless).with_columns(symbol=pl.lit(name)) for name, story in self.stories.items()]
        prices = PRICES if self.has_opens or frictionless else ("close",)
        shown = (*prices, "volume", *self.shows, "delisting_return")
        return pl.concat(frames).select(DATE, SYMBOL, *shown).sort(DATE, SYMBOL)

    def actions(self):
        """The true split and dividend of each date and symbol."""
        found = {}
        for name, story in () if self.is_futures else self.stories.items():
            for date, split, dividend in self._stock(story, False).select(DATE, "split", "dividend").rows():
                found[date, name] = split, dividend
        return found

    def dates_of(self, fault):
        return {(self.dates[at], name) for name, story in self.stories.items() for at in getattr(story, fault)}

    def file(self, first, last):
        """The rows of these sessions, as the vendor would send them after the last one."""
        rows, close = self.bars.filter(self.dates[last] >= DATE), pl.col("close")
        if self.rebases and "adj_close" in self.shows:
            adjusted = pl.col("adj_close")
            rows = rows.with_columns(adjusted / (adjusted / close).last().over(SYMBOL))
        if self.rebases and self.is_futures:
            adjusted = pl.col("backadj_close")
            rows = rows.with_columns(adjusted - (adjusted - close).last().over(SYMBOL))
        return rows.filter(self.dates[first] <= DATE)

    def _stock(self, story, frictionless):
        rows, close, factor, units = [], 50.0, 0.37, 1.0
        for session in np.flatnonzero(story.trades).tolist():
            split = story.splits.get(session, 1.0)
            dividend = 0.0 if frictionless else story.yields.get(session, 0.0) * close
            after = (close - dividend) / split
            factor *= close / after
            hidden = 1.0 if frictionless else story.unstated.get(session, 1.0)
            after, units = after / hidden, units * split * hidden
            opened = after * (1 + story.moves[session] * _night(story, session, frictionless))
            close = after * (1 + story.moves[session])
            quoted = close * (100 if session in story.bad_ticks and not frictionless else 1)
            shown = {"split": split, "dividend": dividend, "adj_close": quoted * factor, "return": story.moves[session]}
            rows.append(_bar(story, session, opened, quoted, units) | shown)
        return self._frame(story, rows, split=1.0, dividend=0.0, **{"return": 0.0})

    def _future(self, story, frictionless):
        rows, close, offset, contract = [], 50.0, -60.0, 0
        for session in np.flatnonzero(story.trades).tolist():
            change = abs(close) * story.moves[session]
            if story.goes_negative_at in (session, session - 1):
                change = -1.5 * close if story.goes_negative_at == session else -3 * close
            if session in story.rolls:
                spread = 0.0 if frictionless else story.rolls[session]
                close, offset, contract = close + spread, offset - spread, contract + 1
            opened, close = close + change * _night(story, session, frictionless), close + change
            rows.append(_bar(story, session, opened, close) | {"backadj_close": close + offset, "contract": contract})
        return self._frame(story, rows)

    def _frame(self, story, rows, **on_a_quiet_day):
        filled = []
        for row in rows:
            filled.append(row)
            while (after := filled[-1]["session"] + 1) < len(self.dates) and story.is_filled_in[after]:
                flat = dict.fromkeys(PRICES, row["close"])
                filled.append(row | flat | on_a_quiet_day | {"session": after, "volume": 0.0})
        stated = [None] * (len(filled) - 1) + [story.delisting_return]
        return pl.DataFrame(filled).with_columns(
            timestamp=pl.Series([self.dates[row["session"]] for row in filled]),
            delisting_return=pl.Series(stated, dtype=pl.Float64),
        )


def _night(story, session, frictionless):
    return 1.0 if story.follows_a_hole(session) else 0.0 if frictionless else story.nights[session]


def _bar(story, session, opened, close, units=1.0):
    reach = (0.06 if session in story.wide_days else 0.004) * min(abs(close), abs(opened) * 2)
    volume = units * (2e7 if abs(story.moves[session]) > 0.2 else 1e6 * (1 + story.nights[session]))
    high, low = max(opened, close) + reach, min(opened, close) - reach
    return {"session": session, "open": opened, "high": high, "low": low, "close": close, "volume": volume}


def draw_market(rng):
    is_long = rng.random() < 0.02  # long enough for a ticker to come back as a new listing
    sessions, is_futures = 300 if is_long else int(rng.integers(50, 70)), rng.random() < 0.3
    week = "1111111" if rng.random() < 0.25 else "1111100"
    dates = np.busday_offset("2020-01-06", np.arange(sessions), weekmask=week).tolist()
    stock_layouts = [("adj_close",), ("split", "dividend"), ("adj_close", "split", "dividend"), ("return",)]
    shows = pick(rng, [("backadj_close",), ("backadj_close", "contract")] if is_futures else stock_layouts)
    market = Market(dates, {}, is_futures, shows, has_opens=rng.random() < 0.8, rebases=rng.random() < 0.5)
    for number in range(int(rng.integers(6, 9))):
        story = _draw_story(rng, sessions, is_steady=number < 4, is_relisted=is_long and number == 4)
        _draw_actions(rng, story, market)
        if not (is_long and number == 4):
            _draw_jumps(rng.spawn(1)[0], story, market)
        market.stories[f"S{number}"] = story
    return market


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _draw_story(rng, sessions, *, is_steady, is_relisted):
    """Most symbols are steady, so that every date is a session."""
    moves = rng.normal(0, rng.uniform(0.005, 0.025), sessions)
    story = Story(moves, rng.random(sessions), np.ones(sessions, bool), np.zeros(sessions, bool))
    if is_steady:
        return story
    if is_relisted:
        story.trades[WARM_UP + 8 : sessions - 15] = False
        return story
    if rng.random() < 0.7:
        first, length = int(rng.integers(WARM_UP - 5, sessions - 10)), pick(rng, [1, 2, 4, 9, 14, 15, 16, 22, 30])
        story.trades[first : first + length] = False
        story.is_filled_in[first : first + length] = rng.random() < 0.4
        moves[first + length : first + length + 1] = pick(rng, [-0.6, -0.25, 0.03, 0.4])
    if rng.random() < 0.4:
        gaps = rng.integers(1, sessions, 2)
        story.trades[gaps] = False
    if rng.random() < 0.2:
        listed = int(rng.integers(1, sessions // 2))
        story.trades[:listed] = story.is_filled_in[:listed] = False
    if rng.random() < 0.4:
        ended = int(rng.integers(sessions // 2, sessions - 5))
        story.trades[ended:] = story.is_filled_in[ended:] = False
        story.delisting_return = pick(rng, [None, -0.3, -1.0])
    story.trades[sessions // 3] |= not story.trades.any()
    return story


def _draw_actions(rng, story, market):
    # A vendor that rebases shows an action only against the bar before it, which a file of recent rows may lack.
    is_hidden_by_a_hole = market.rebases and not market.states_actions
    possible = [
        session
        for session in np.flatnonzero(story.trades).tolist()[1:]
        if not (story.follows_a_hole(session) and (is_hidden_by_a_hole or abs(story.moves[session]) > 0.1))
    ]
    drawn = rng.permutation(possible).tolist()
    if market.is_futures:
        story.rolls = {session: pick(rng, [-1.5, 0.75, 2.0]) for session in drawn[:2]}
        if story.trades.all() and rng.random() < 0.1:
            story.goes_negative_at = int(rng.integers(WARM_UP, len(story.moves) - 5))
        return
    ratios = [2, 3, 1.5, 10, 0.5, 0.1] + [1.2, 1.05] * ("split" in market.shows)
    story.splits = {session: pick(rng, ratios) for session in drawn[: rng.integers(3)]}
    story.yields = {session: rng.uniform(0.002, 0.06) for session in drawn[2 : 2 + rng.integers(4)]}


def _draw_jumps(rng, story, market):
    """A crash within the session, a split that nothing states, or a bad tick: on a plain day, at times after a hole."""
    is_plain = story.trades & (np.abs(story.moves) < 0.1) & (story.trades.cumsum() > 8)
    is_plain[[*story.splits, *story.yields]] = False
    plain = np.flatnonzero(is_plain[:-1] & is_plain[1:]).tolist()
    if market.is_futures or not plain or rng.random() < 0.6:
        return
    after_holes = [session for session in plain if story.follows_a_hole(session)]
    session = pick(rng, after_holes if after_holes and rng.random() < 0.7 else plain)
    kind = "crash" if "return" in market.shows else pick(rng, ["crash", "tick", "split", "split", "wide split"])
    if kind == "crash":
        story.moves[session], story.nights[session] = -0.55, 0.05
    elif kind == "tick":
        story.bad_ticks.add(session)
    else:
        story.unstated[session], story.moves[session] = pick(rng, [2, 4, 100, 0.1, 0.01]), 0.001
        story.wide_days |= {session} if kind == "wide split" else set()
