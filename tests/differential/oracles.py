"""What must be true of every run, whatever its market and its options."""

import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conformal_nt
from conformal_nt.errors import InputError
from tests.differential.markets import DATE, WARM_UP, pick
from tests.support.ledger import check_books

TABLES = ("intervals", "weights", "fills", "actions", "positions", "equity", "risk")
NOT_YET_KNOWN = ("actual", "loss")
WEIGHT = pl.col("weight")


def jumps_asked_about(error):
    """The rows that a stop prints for `--jumps`, if it is such a stop."""
    rows = (row.split(",") for row in str(error).partition("timestamp,symbol,verdict\n")[2].splitlines())
    return {(datetime.date.fromisoformat(date), symbol) for date, symbol, _ in rows}


def _is_at_a_bad_tick(error, market):
    """A run must stop if its bars end on one, as only the next bar can clear it."""
    return set() < jumps_asked_about(error) <= market.dates_of("bad_ticks")


def no_false_jump_is_booked_and_no_true_one_erased(run, market):
    repaired = run.repairs.filter(pl.col("repair").is_in(["changes_of_scale", "closes_unknown"]))
    ticks, last = market.dates_of("bad_ticks"), run.equity["timestamp"][-1]
    faults = {fault for fault in market.dates_of("unstated") | ticks if fault[0] <= last}
    ways_back = {(market.dates[market.dates.index(date) + 1], symbol) for date, symbol in ticks}
    assert set(repaired.select(DATE, "symbol").rows()) - ways_back == faults


def the_books_agree_with_a_plain_ledger(run, market, options):
    bps = options.get("cost_bps", 5) + options.get("half_spread_bps", 0)
    check_books(run, market.bars, market.multipliers, bps, market.actions(), options.get("borrow_bps"))


def the_future_changes_nothing(run, market, options, rng):
    cut = pick(rng, [date for date in market.dates if date >= run.fills["timestamp"][0]])
    known = pl.read_parquet(options["predictions"]).filter(cut >= DATE)
    try:
        earlier = conformal_nt.compare(market.bars.filter(cut >= DATE), **options | {"predictions": known})
    except InputError as error:
        if not _is_at_a_bad_tick(error, market):
            raise
        return
    is_early = earlier.equity["timestamp"][-1] >= DATE  # its window may end sooner, with its forecasts
    for name in TABLES:
        whole, part = (one.tables[name].filter(is_early).drop(NOT_YET_KNOWN, strict=False) for one in (run, earlier))
        assert_frame_equal(part, whole, rel_tol=1e-12 if name == "risk" else 0, abs_tol=0)


def a_paper_account_equals_the_backtest(run, market, options, rng, folder):
    """Its file has all history, or the last few days, or only the rows that are new."""
    account, path, last = folder / "account.db", folder / "bars.parquet", len(market.dates) - 1
    needs_overlap = market.rebases and not market.states_actions
    overlap = pick(rng, [last, 3, 1] if needs_overlap else [last, 3, 0, 0])
    options = dict(options)
    (sizer,) = options.pop("sizers")

    market.file(0, WARM_UP).write_parquet(path)
    conformal_nt.paper_init(account, path, sizer=sizer, deadline_hours=0, **options)
    known = WARM_UP
    for newest in sorted({last, *_awkward_sessions(market, rng)}):
        market.file(max(known + 1 - overlap, 0), newest).write_parquet(path)
        if _is_taken_in(account, market, newest):
            known = newest

    paper = conformal_nt.paper_report(account)
    for name in TABLES:
        # A rescaled price differs in its last digit, which can move a fee or a dividend by a cent.
        cents = 0.0 if name in ("intervals", "weights") else 1e-5 if name in ("positions", "risk") else 0.05
        unlike = ["price"] if name == "fills" and market.is_futures and market.rebases else []  # by a constant
        found, expected = (one.tables[name].drop(unlike) for one in (paper, run))
        assert_frame_equal(found, expected, rel_tol=1e-8, abs_tol=cents + 1e-10)


def _is_taken_in(account, market, newest):
    try:
        conformal_nt.paper_run(account)
    except InputError as error:
        if _is_at_a_bad_tick(error, market):
            return False
        if not (market.rebases and "include it in the file" in str(error)):
            raise
        market.file(0, newest).write_parquet(account.with_name("bars.parquet"))  # a halt has outlasted the overlap
        return _is_taken_in(account, market, newest)
    return True


def _awkward_sessions(market, rng):
    """A few sessions after which a file ends, mostly just before something happens."""
    eves = {int(rng.integers(len(market.dates)))}
    for story in market.stories.values():
        eves.update(np.flatnonzero(np.diff(story.trades)).tolist())
        eves.update(session - 1 for session in (*story.splits, *story.yields, *story.rolls))
        eves.update(story.unstated, story.bad_ticks)
    return rng.permutation([eve for eve in sorted(eves) if eve > WARM_UP]).tolist()[:3]


def a_study_and_the_benchmark_take_what_the_ledger_takes(market, options):
    """With no costs and no overnight moves, weights that are held earn just what orders earn."""
    bars = market.frictionless_bars
    free = options | {"cost_bps": 0, "borrow_bps": 0, "cash": 1e10, "all_starts": False}
    traded, studied = conformal_nt.compare(bars, maintenance_margin=0, **free), conformal_nt.study(bars=bars, **free)
    (sizer,) = options["sizers"]
    _assert_same_growth(studied, sizer, traded, sizer)

    everything = {"selection": "rank", "top_k": len(market.stories), "sizers": ["equal"], "calibrator": "split"}
    kept = ("horizon", "start", "schedule", "quorum", "delisting_return", "predictions", "contracts", "universe")
    free = {name: free[name] for name in (*kept, "jumps", "cost_bps", "cash", "all_starts") if name in free}
    universe = conformal_nt.compare(bars, maintenance_margin=0, **free | everything)
    _assert_same_growth(universe, "whole universe", universe, "equal")
    _assert_same_growth(conformal_nt.study(bars=bars, **free | everything), "whole universe", universe, "equal")


def _assert_same_growth(run, name, ledger_run, ledger_name):
    found, booked = run.growth.filter(sizer=name), ledger_run.growth.filter(sizer=ledger_name)
    both = found.join(booked, on="timestamp", suffix="_booked")
    assert both.height == found.height
    if both["value_booked"].min() > 0.2 and booked["value"].min() > 0:  # nearer to ruin, rounding is all that is left
        np.testing.assert_allclose(both["value"], both["value_booked"], rtol=1e-3)


def every_limit_holds(run, market, options):
    targets, gross = run.weights, options.get("gross", 1)
    by_date = targets.group_by(DATE).agg(gross=WEIGHT.abs().sum(), net=WEIGHT.sum()).sort(DATE)
    assert by_date["gross"].max() <= gross * options.get("max_leverage", 1) + 1e-9
    assert targets["weight"].abs().max() <= options.get("max_weight", np.inf) + 1e-9
    if "max_group_weight" in options:
        grouped = targets.join(pl.read_parquet(options["groups"]), on="symbol").group_by(DATE, "group")
        assert grouped.agg(WEIGHT.abs().sum())["weight"].max() <= options["max_group_weight"] + 1e-9
    if options.get("selection") == "long-short":
        assert by_date["net"].abs().max() < 1e-9
    if market.has_opens and "band" not in options:
        for date, held in _gross_after_purchases(run, market).items():
            target = by_date.filter(date > DATE)["gross"][-1]
            assert held <= 1.05 * max(gross, target), date


def _gross_after_purchases(run, market):
    """At each open that directly follows a decision and adds to a position: the positions' value over the equity."""
    bars, gross = market.bars, {}
    decided = {market.dates.index(date) for date in run.weights["timestamp"]}
    for (date,), fills in run.fills.partition_by("timestamp", as_dict=True).items():
        held = dict(run.positions.filter(timestamp=date).select("symbol", "quantity").rows())
        adds = any(held.get(symbol, 0) * quantity > 0 for symbol, quantity in fills.select("symbol", "quantity").rows())
        is_plain = set(fills["reason"]) == {"rebalance"} and "halt" not in run.actions.filter(timestamp=date)["kind"]
        if adds and is_plain and market.dates.index(date) - 1 in decided:
            value, equity = 0.0, run.equity.filter(timestamp=date)["equity"][0]
            for symbol, quantity in held.items():
                bar = bars.filter(date >= DATE, symbol=symbol).row(-1, named=True)
                opened = bar["open"] if bar["timestamp"] == date else bar["close"]
                exposure = quantity * (market.multipliers or {}).get(symbol, 1)
                value, equity = value + abs(exposure * opened), equity - exposure * (bar["close"] - opened)
            gross[date] = value / equity
    return gross


def the_summary_follows_from_the_tables(run, options):
    (figures,) = run.summary["sizers"].values()
    equity, per_year = run.equity["equity"].to_numpy(), run.summary["periods_per_year"]
    assert figures["final_equity"] == pytest.approx(equity[-1], abs=0.005)
    assert figures["fees_paid"] == pytest.approx(run.fills["fee"].sum(), abs=0.005)
    assert figures["ruined"] == (equity.min() <= 0)
    if not figures["ruined"]:
        returns = equity[1:] / equity[:-1] - 1
        assert figures["total_return"] == pytest.approx(equity[-1] / equity[0] - 1, abs=1e-9)
        assert figures["max_drawdown"] == pytest.approx((equity / np.maximum.accumulate(equity)).min() - 1, abs=1e-9)
        assert figures["win_rate"] == pytest.approx((returns > 0).mean(), abs=1.5 / len(returns))
        assert figures["avg_exposure"] == pytest.approx(run.positions["weight"].abs().sum() / len(returns))
        assert figures["volatility"] in (None, pytest.approx(returns.std(ddof=1) * per_year**0.5))

    lower, actual = pl.col("lower"), pl.col("actual")
    judged = run.intervals.filter(run.equity["timestamp"][0] <= DATE, lower.is_finite(), actual.is_not_null())
    (calibrator,) = run.summary["calibrators"].values()
    assert calibrator["labels"] == judged.height
    assert calibrator["coverage"] == pytest.approx(judged.select(actual.is_between(lower, "upper").mean()).item())
