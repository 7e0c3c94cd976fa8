"""Random markets and options against every oracle. `pytest -m slow tests/differential` draws thousands."""

import numpy as np
import polars as pl
import pytest

import conformal_nt
from tests.differential import oracles
from tests.differential.markets import draw_market
from tests.differential.options import draw_options

QUICK_DRAWS, ALL_DRAWS = 10, 2000
RARE = (714, 762, 1230)  # heavy fees on futures, a purchase after a gap, and a dividend as a long halt ends
QUICK = {*range(QUICK_DRAWS), *RARE}
SEEDS = [pytest.param(seed, marks=() if seed in QUICK else pytest.mark.slow) for seed in range(ALL_DRAWS)]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_of_running_a_random_market_agrees(seed, tmp_path):
    rng = np.random.default_rng(seed)
    market, sizing, options, run = a_run_that_trades(rng, tmp_path)

    oracles.the_books_agree_with_a_plain_ledger(run, market, options)
    oracles.no_false_jump_is_booked_and_no_true_one_erased(run, market)
    oracles.every_limit_holds(run, market, options)
    oracles.the_summary_follows_from_the_tables(run, options)
    oracles.the_future_changes_nothing(run, market, options, rng)
    oracles.a_study_and_the_benchmark_take_what_the_ledger_takes(market, sizing)
    oracles.a_paper_account_equals_the_backtest(run, market, options, rng, tmp_path)


def a_run_that_trades(rng, folder):
    """Some draws rightly hold cash throughout, as when no forecast is positive. They are drawn again."""
    for _ in range(3):
        market = draw_market(rng)
        sizing, frictions = draw_options(rng, market, folder)
        try:
            return market, sizing, *_run_with_answers(market, sizing | frictions, folder / "jumps.csv")
        except conformal_nt.InputError as error:
            if not str(error).startswith("nothing traded"):
                raise
    pytest.fail("three draws in a row traded nothing")


def _run_with_answers(market, options, path):
    """Only the jumps that stop the run are answered, so those that no book holds are left out."""
    answered = set()
    while True:
        try:
            return options, conformal_nt.compare(market.bars, **options)
        except conformal_nt.InputError as error:
            if not (asked := oracles.jumps_asked_about(error)):
                raise
            assert asked <= market.dates_of("unstated") - answered
        answered |= asked
        pl.DataFrame(list(answered), ["timestamp", "symbol"], orient="row").with_columns(
            verdict=pl.lit("split")
        ).write_csv(path)
        options = options | {"jumps": path}
