"""Other start dates follow the schedule that is traded, and leave it alone."""

from collections import Counter

import pytest

import conformal_nt
from conformal_nt.days import date_of
from conformal_nt.pipeline.schedule import Schedule
from tests.support.markets import signed_predictions


@pytest.mark.parametrize("week", [5, 7])
@pytest.mark.parametrize("tranches", [1, 2])
@pytest.mark.parametrize(("rule", "sessions"), [("weekly", 5), ("monthly", 21), (10, 10)])
def test_every_start_has_as_many_rebalances_as_the_traded_one(rule, sessions, tranches, week):
    schedule = Schedule(rule, sessions, None, 0.8, follows_predictions=False, tranches=tranches, other_starts=True)
    days = [day for day in range(18_000, 18_365) if date_of(day).weekday() < week]
    turns = Counter(track for day in days for track in schedule.advance(day, True, True, True))
    assert len(turns) > 1
    assert all(0 <= turns[0] - count <= 1 for count in turns.values())


def test_other_start_dates_do_not_change_what_a_sizer_that_learns_trades(steady_market):
    options = {"horizon": 5, "top_k": 3, "buffer": 2, "sizers": ["risk-budget"], "loss_budget": 0.005}
    alone, beside = (
        conformal_nt.study(signed_predictions(steady_market), steady_market, all_starts=all_starts, **options)
        for all_starts in (False, True)
    )
    assert beside.starts.height == 5
    assert beside.weights.equals(alone.weights)
    assert beside.summary["risk_budget"] == alone.summary["risk_budget"]
