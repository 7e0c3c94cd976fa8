"""What the market's repairs find in a whole panel, the stop at jumps that it cannot settle, and the user's answers."""

import copy
import csv
import io
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.columns import match_columns, missing_column
from conformal_nt.data.parsing.keyed import one_row_each, parsed_rows, with_symbol
from conformal_nt.data.parsing.opening import NoRows, open_small
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.parsing.symbols import require_exact_symbols
from conformal_nt.data.parsing.table import Table
from conformal_nt.days import date_of, day_of
from conformal_nt.errors import InputError, option
from conformal_nt.market.bars import Bars
from conformal_nt.market.jumps import Answer, Answers, Jump, JumpJudge, concluded, in_doubt
from conformal_nt.market.market import Market
from conformal_nt.market.session import Repair
from conformal_nt.settings.reading import ReadOptions

MOST_LISTED = 20
BENCHMARK = "(benchmark)"  # its symbol among the answers, whatever its file calls it
REPAIRS = pl.Schema(
    {"timestamp": pl.Date, "symbol": pl.String, "repair": pl.String, "before": pl.Float64, "after": pl.Float64}
)


class JumpsInDoubt(InputError):
    """The run needs the user's answers to go on."""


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
    found.jumps = concluded(found.jumps)
    return found


def read_answers(options: ReadOptions, symbols: Collection[str], source: str) -> Answers:
    """Those in a table of `--jumps`, about the `symbols` of `source`. An empty verdict is no answer."""
    if options.jumps is None or options.jump_policy:
        return {}
    log = Loaded.of(options.jumps)

    def pick(table: Table, date: str) -> Table:
        columns = match_columns(table.name, table.names, ["symbol", "verdict"], options)
        for column in ("symbol", "verdict"):
            if column not in columns:
                raise missing_column(table.name, column, table.names)
        return with_symbol(table, date, {"verdict": columns["verdict"]}, options, log)

    try:
        table = parsed_rows(open_small(options.jumps, options, log), options, log, pick, text=("verdict",))
    except NoRows:  # as `data check` writes it for bars without a jump
        return {}
    verdict = pl.col("verdict").str.strip_chars().str.to_lowercase().replace({"": None, "splits": "split"})
    table.refuse(~verdict.is_in(["real", "split"]), "verdict", "a verdict is real or split, or is left empty")
    table = one_row_each(table.holding(table.frame.with_columns(verdict).drop_nulls("verdict")), options, log)
    require_exact_symbols(log.name, table.frame["symbol"], symbols, source)
    rows = table.frame.select("timestamp", "symbol", "verdict").rows()
    return {(day_of(date), symbol): answer for date, symbol, answer in rows}


def answers_for(panel: Panel | None, options: ReadOptions) -> Answers:
    if panel is None:
        return read_answers(options, (), "")
    return {**read_answers(options, panel.symbols, panel.name), **answers_in_hindsight(panel, options)}


def answers_in_hindsight(panel: Panel, options: ReadOptions) -> Answers:
    """`--jumps splits` answers for every jump that a run would stop at, and some show only once they are undone."""
    if options.jump_policy != "splits":
        return {}
    return _each(in_doubt(survey(Market(JumpJudge("splits")), panel).jumps), "split")


def answer_and_survey(
    market: Market, new: Panel, answers: Answers, policy: str | None, live_after: float = -math.inf
) -> list[Jump]:
    """Give `market` these answers, and the `policy`'s for the jumps of `new` that are in doubt. Nothing is learnt.

    It stops at one that no book need hold to be in doubt, and gives the others. A live bar cannot wait to be undone,
    so any jump at a split ratio is in doubt.
    """

    def doubts(*, if_held: bool) -> list[Jump]:
        # Those that were let pass before are in doubt only if they are now undone.
        earlier = [jump for jump in market.judge.last.values() if jump.verdict in ("real", "unsettled")]
        earlier += [jump for jump in jumps if jump.day <= live_after]
        passed = [jump._replace(at_split_ratio=False) for jump in earlier]
        return in_doubt([*jumps, *passed], any_split_ratio=True, if_held=if_held)

    market.judge.answers = answers
    jumps = survey(copy.deepcopy(market), new).jumps
    if policy and doubts(if_held=True):
        market.judge.answers = {**answers, **_each(doubts(if_held=True), "real" if policy == "real" else "split")}
        jumps = survey(copy.deepcopy(market), new).jumps
    require_settled(doubts(if_held=False), new.name, new.futures)
    return [jump for jump in jumps if jump.is_unclear]


def require_settled(doubts: Sequence[Jump], name: str, futures: bool) -> None:
    if not doubts:
        return
    shown, rows = doubts[:MOST_LISTED], io.StringIO()
    listed = ", ".join(map(described, shown))
    if len(doubts) > MOST_LISTED:
        listed += f", and {len(doubts) - MOST_LISTED} more, which `data check` writes to a file"
    csv.writer(rows, lineterminator="\n").writerows((date_of(jump.day), jump.symbol, "") for jump in shown)
    if futures:
        advice = "End each row below with real if it is; if not, correct or remove that row of the bars."
        for_all = f"{option('jumps', 'real')} takes every price as it is"
    else:
        advice = "End each row below with real, or with split if it is a split or a bad price."
        for_all = (
            f"{option('jumps', 'real')} turns every repair off, and {option('jumps', 'splits')} takes every jump that "
            "is in doubt for a split"
        )
    raise JumpsInDoubt(
        f"{name}: the bars cannot show whether {len(doubts)} jump(s) are real: {listed}. {advice} Save the rows as a "
        f"CSV file, and pass it with {option('jumps', 'FILE')}. (Instead, {for_all}.)\n"
        f"timestamp,symbol,verdict\n{rows.getvalue().rstrip()}"
    )


def described(jump: Jump) -> str:
    return f"{jump.symbol} {math.expm1(jump.move):+,.0%} on {date_of(jump.day)}"


def with_target_weights(jumps: Iterable[Jump], weights: pl.DataFrame, days: Sequence[int]) -> list[Jump]:
    """Each jump with its `weight`, for books that are tables of `timestamp, sizer, symbol, weight`.

    `days` are all the sessions. A position in a symbol that has stopped trading cannot be left.
    """
    weighed, day = [], pl.col("timestamp").to_physical()
    for jump in concluded(jumps):
        is_stuck = jump.missed or jump.verdict in ("mixed", "bad close", "left out")
        since = days[max(jump.session - jump.missed - 2, 0)] if is_stuck else jump.day
        is_in_force = day >= day.filter(day < since).max().over("sizer").fill_null(since)
        held = weights.filter(day < jump.day, is_in_force, pl.col("symbol") == jump.symbol)
        weighed.append(jump._replace(weight=max(held["weight"].abs(), default=0.0)))
    return weighed


def repairs_table(by_readers: Iterable[pl.DataFrame], by_market: Sequence[Repair]) -> pl.DataFrame:
    rows = [(date_of(day), *rest) for day, *rest in by_market]
    frames = [*by_readers, pl.DataFrame(rows, REPAIRS, orient="row").fill_nan(None)]
    return pl.concat(frames).sort("timestamp", "symbol", maintain_order=True)


def _each(jumps: Iterable[Jump], answer: Answer) -> Answers:
    return {(jump.day, jump.symbol): answer for jump in jumps}
