"""What the market's repairs find in a whole panel, and the stop for jumps that it cannot settle."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from conformal_nt.data.panel import Panel
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import Jump, JumpJudge, Policy, suspects
from conformal_nt.market.market import Market
from conformal_nt.market.session import Repair

type Answers = dict[tuple[int, str], Policy]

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


def answered_jumps(
    market: Market, new: Panel, answer: Policy, answers: Answers, live_after: float = -math.inf
) -> Answers:
    """Stop at a jump in `new` that the bars cannot settle, unless the user has answered, now or in `answers`.

    A live bar cannot wait to be undone, so any jump at a split ratio is in doubt. Nothing is learnt.
    """
    jumps = [jump for jump in survey(copy.deepcopy(market), new).jumps if jump.day > live_after]
    unanswered = [jump for jump in suspects(jumps, any_split_ratio=True) if (jump.day, jump.symbol) not in answers]
    if answer is None or (answer == "splits" and new.futures):
        require_settled(unanswered, new.name, new.futures)
    answers = answers | {(jump.day, jump.symbol): answer for jump in unanswered}
    market.judge.declared = {key for key, given in answers.items() if given == "splits"}
    return answers


def require_settled(suspect: Sequence[Jump], name: str, futures: bool) -> None:
    if not suspect:
        return
    listed = [f"{jump.symbol} {math.expm1(jump.move):+,.0%} on {date_of(jump.day)}" for jump in suspect[:MOST_LISTED]]
    more = f", and {len(suspect) - MOST_LISTED} more (see `data check`)" if len(suspect) > MOST_LISTED else ""
    otherwise = (
        "correct or remove those rows" if futures else f"{option('jumps', 'splits')} if they are splits or bad prices"
    )
    raise InputError(
        f"{name}: the bars cannot show whether {len(suspect)} jump(s) are real: {', '.join(listed)}{more}. "
        f"Pass {option('jumps', 'real')} if they are, or {otherwise}"
    )


def repairs_table(by_readers: Iterable[pl.DataFrame], by_market: Sequence[Repair]) -> pl.DataFrame:
    rows = [(date_of(day), *rest) for day, *rest in by_market]
    frames = [*by_readers, pl.DataFrame(rows, REPAIRS, orient="row").fill_nan(None)]
    return pl.concat(frames).sort("timestamp", "symbol", maintain_order=True)
