"""What the market's repairs find in a whole panel, and the stop for jumps that it cannot settle."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import Jump, JumpJudge, Policy, suspects
from conformal_nt.market.market import Market
from conformal_nt.market.session import Repair

MOST_LISTED = 10
REPAIRS = pl.Schema(
    {"timestamp": pl.Date, "symbol": pl.String, "repair": pl.String, "before": pl.Float64, "after": pl.Float64}
)


@dataclass
class Survey:
    jumps: list[Jump] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)
    stray_days: list[int] = field(default_factory=list)


def survey(market: Market, dates: Iterable[Bars]) -> Survey:
    """Take `dates` into `market`, as a run would."""
    found = Survey()
    for bars in dates:
        if session := market.advance(bars):
            found.jumps += session.events.jumps
            found.repairs += session.events.repairs
        else:
            found.stray_days.append(bars.day)
    return found


def declared_jumps(policy: Policy, dates: Iterable[Bars], market: Market | None = None) -> set[tuple[int, str]]:
    """`--jumps splits` answers for every jump that a run would stop at, and some show only once they are undone."""
    if policy != "splits":
        return set()
    return {(jump.day, jump.symbol) for jump in suspects(survey(market or Market(JumpJudge(policy)), dates).jumps)}


def require_settled(suspect: Sequence[Jump], name: str, futures: bool) -> None:
    if not suspect:
        return
    listed = [f"{jump.symbol} {math.expm1(jump.move):+,.0%} on {date_of(jump.day)}" for jump in suspect[:MOST_LISTED]]
    more = f", and {len(suspect) - MOST_LISTED} more (see `data check`)" if len(suspect) > MOST_LISTED else ""
    otherwise = "correct or remove those rows" if futures else "--jumps splits if they are splits or bad prices"
    raise InputError(
        f"{name}: the bars cannot show whether {len(suspect)} jump(s) are real: {', '.join(listed)}{more}. "
        f"Pass --jumps real if they are, or {otherwise}"
    )


def repairs_table(by_readers: Iterable[pl.DataFrame], by_market: Sequence[Repair]) -> pl.DataFrame:
    rows = [(date_of(day), *rest) for day, *rest in by_market]
    frames = [*by_readers, pl.DataFrame(rows, REPAIRS, orient="row").fill_nan(None)]
    return pl.concat(frames).sort("timestamp", "symbol", maintain_order=True)
