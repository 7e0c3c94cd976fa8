"""What a reader of a run's figures has to be told."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from conformal_nt.analysis.cells import Cells
from conformal_nt.analysis.performance import Periods
from conformal_nt.data.survey import BENCHMARK, described
from conformal_nt.days import date_of
from conformal_nt.errors import counted
from conformal_nt.market.jumps import Answers, Jump, concluded
from conformal_nt.pipeline.journal import Journal
from conformal_nt.settings.run import Settings
from conformal_nt.trading.book import Standing
from conformal_nt.trading.instruments import Instruments
from conformal_nt.trading.sizes import MOST_ROUNDED_OFF

MOST_NAMED = 8
LEAST_EFFECT = 0.01


def notes_on(cells: Cells, settings: Settings, periods: Periods | None) -> Iterator[str]:
    if "inverse-width" in cells.sizers and _widths_are_pooled(cells):
        yield "This calibrator gives every symbol the same width, so inverse-width is equal weight."
    if periods and not periods.is_long_enough:
        yield "The window is under half a year, so nothing is annualised."
    if periods and (is_priced := periods.benchmark_is_priced) is not None:
        yield (
            f"The benchmark has no price on {counted(int((~is_priced).sum()), 'date')} of the run, so beta, alpha and "
            "the tracking error are measured between the dates that it has."
        )
    if settings.predictions is not None:
        yield "These are your own predictions. If their model was chosen on these dates, they are not out of sample."


def universe_notes(spells: pl.DataFrame | None, cells: Cells) -> Iterator[str]:
    if spells is None:
        return
    first, last = date_of(cells.days[cells.first_row]), date_of(cells.days[-1])
    members = spells.filter(pl.col("start") <= last, pl.col("end") >= first)["symbol"]
    if absent := sorted(set(members) - set(cells.symbols)):
        yield (
            f"{len(absent)} member(s) of the universe have no bars, and could not be held: {named(absent)}. Check "
            "their spelling. If they are the ones that were delisted, the results describe survivors."
        )
    if (end := spells.select(pl.max("end")).item()) < last:
        yield f"The universe has no member after {end}, so the books then hold cash. Pass --end to leave that out."


def jump_notes(jumps: Sequence[Jump], answers: Answers, last_day: int) -> Iterator[str]:
    jumps = concluded(jumps)
    if kept := [jump for jump in jumps if jump.verdict == "unsettled"]:
        yield (
            f"{len(kept)} large jump(s) were taken as real, although the bars have no evidence either way. The "
            f"largest is {described(max(kept, key=lambda jump: abs(jump.move)))}. `data check` lists them."
        )
    if unclear := [described(jump) for jump in jumps if jump.is_unclear]:
        yield (
            f"The bars cannot show whether {len(unclear)} jump(s) are real. No book held them, so labels and the "
            f"benchmark leave them out: {named(unclear)}. `data check` lists them, and --jumps FILE answers for each."
        )
    judged = {(jump.day, jump.symbol) for jump in jumps} | {(day, BENCHMARK) for day, _ in answers}
    if idle := [
        f"{symbol} on {date_of(day)}" for day, symbol in answers if day <= last_day and (day, symbol) not in judged
    ]:
        yield f"{len(idle)} answer(s) of --jumps match no jump in the bars, and are not used: {named(idle)}."


def jumps_that_counted(jumps: Sequence[Jump]) -> list[str]:
    """The sentences that end a verdict, and name every jump that moved a book by over 1%, or would have."""
    large = [jump for jump in concluded(jumps) if jump.weight * abs(math.expm1(jump.move)) > LEAST_EFFECT]
    booked = [jump for jump in large if jump.verdict in ("real", "unsettled")]
    erased = [jump for jump in large if jump.verdict not in ("real", "unsettled")]
    fates = (booked, "real moved"), (erased, "a split or a bad price would have moved")
    return [
        f"{counted(len(some), 'jump')} taken as {fate} a book by over 1%: {', '.join(map(described, some))}."
        for some, fate in fates
        if some
    ]


def fractions_note(fills: pl.DataFrame, instruments: Instruments) -> Iterator[str]:
    fractional = fills.filter(pl.col("quantity") % 1 != 0)["symbol"].unique().sort()
    if symbols := [symbol for symbol in fractional if instruments[symbol].size_step is None]:
        yield (
            f"Fractions of a unit were traded in {named(symbols)}, where a whole one was over 2% of a position. "
            "Pass --size-step 1 if your broker has only whole units."
        )


def rounding_warning(journal: Journal, cells: Cells) -> Iterator[str]:
    missed = dict.fromkeys(cells.sizers, 0.0)
    for mark in journal.marks:
        missed[mark.sizer] += mark.rounded_off
    if (worst := max(missed.values()) / cells.filled_rebalances) > MOST_ROUNDED_OFF:
        yield (
            f"The size steps are too coarse for this account: they miss the targets by {worst:.1%} of equity on "
            "average, so the results partly measure rounding."
        )


def alarm_warnings(journal: Journal) -> Iterator[str]:
    for alarm in journal.alarms:
        if alarm.kind == Standing.RUIN:
            yield _ruin(alarm.sizer, alarm.day)
    calls = [alarm for alarm in journal.alarms if alarm.kind == Standing.MARGIN]
    if sizers := list(dict.fromkeys(alarm.sizer for alarm in calls)):
        yield (
            f"A margin call closed the book of {named(sizers)} {len(calls)} time(s), first after "
            f"{date_of(calls[0].day)}."
        )


def ruin_warnings(periods: Periods) -> Iterator[str]:
    for column in periods.ruined.nonzero()[0]:
        yield _ruin(periods.sizers[column], int(periods.days[periods.net[:, column].argmin()]))


def _ruin(sizer: str, day: int) -> str:
    return f"Ruin: {sizer} lost all of its equity on {date_of(day)}, and has no Sharpe ratio."


def solver_warning(counts: dict[str, int]) -> Iterator[str]:
    if failures := counts.get("solver_failures_weighted_equally"):
        yield f"An optimiser found no solution at {failures} rebalance(s), and held equal weights there."


def named(things: Sequence[object], most: int = MOST_NAMED) -> str:
    more = len(things) - most
    return ", ".join(map(str, things[:most])) + (f" and {more} more" if more > 0 else "")


def _widths_are_pooled(cells: Cells) -> bool:
    held = cells.side != 0
    widths, same_basket = cells.width[held], np.diff(cells.row[held]) == 0
    return bool(same_basket.any()) and np.allclose(widths[1:][same_basket], widths[:-1][same_basket], 1e-9, 0)
