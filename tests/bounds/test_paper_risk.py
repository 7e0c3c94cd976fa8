"""The loss bound in a paper account's status."""

import numpy as np
import polars as pl
import pytest

import conformal_nt
from tests.support.accounts import Feed


def test_status_gives_the_backtests_bound_in_money_now_and_after_the_waiting_orders(tmp_path, steady_market):
    feed = Feed(tmp_path, steady_market, selection="long-short")
    flat = conformal_nt.paper_status(feed.account).summary["risk"][1]
    feed.send(201)
    status, run = conformal_nt.paper_status(feed.account).summary, feed.backtest(feed.through(201))
    bound, expected = status["risk"][1], run.risk.row(-1, named=True)
    assert (bound["var"], bound["es"]) == pytest.approx(
        np.array([expected["var"], expected["es"]]) * status["equity"], abs=0.01
    )
    assert bound["var_after_orders"] == bound["var"]
    assert flat["var"] == 0
    assert flat["var_after_orders"] == pytest.approx(bound["var"], rel=0.3)


def test_status_says_when_the_breaches_are_beyond_chance(tmp_path, steady_market):
    session = pl.col("timestamp").rank("dense").cast(pl.Int64)
    ever_worse = (-0.002 * (1.5 ** (session - 205).clip(0, 12) - 1) * 3).exp()
    falling = steady_market.with_columns(pl.col("open", "high", "low", "close") * ever_worse)
    feed = Feed(tmp_path, falling, selection="rank", jumps="real")
    feed.send(204)
    assert not any("beyond chance" in line for line in conformal_nt.paper_status(feed.account).summary["messages"])
    feed.send(217)
    assert any("beyond chance" in line for line in conformal_nt.paper_status(feed.account).summary["messages"])
