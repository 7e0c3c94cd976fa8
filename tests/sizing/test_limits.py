"""Limits hold in every target, whatever has scaled or mixed it."""

import polars as pl
import pytest

import conformal_nt
from tests.support.markets import as_futures, day, sectors, signed_predictions, spells, table, trade

DATE, WEIGHT = pl.col("timestamp"), pl.col("weight")
SCALINGS = {
    "a volatility target": {"target_vol": 0.4},
    "leverage": {"target_vol": 0.4, "max_leverage": 3},
    "a loss budget": {"sizers": ["risk-budget"], "loss_budget": 0.3, "max_leverage": 3},
    "tranches": {"target_vol": 0.4, "max_leverage": 3, "tranches": 3},
    "a sizer that borrows": {"sizers": ["relative-width"], "max_leverage": 3, "gross": 2},
}


@pytest.fixture(scope="module")
def bars(steady_market):
    return steady_market.filter(DATE.rank("dense") <= 150)


def targets(bars, **options):
    options = {"horizon": 5, "top_k": 4, "sizers": ["inverse-width"], "all_starts": False} | options
    return conformal_nt.study(signed_predictions(bars), bars, **options).weights


@pytest.mark.parametrize("selection", ["rank", "long-short", "sign"])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_the_caps_are_shares_of_equity_after_any_scaling(bars, scaling, selection):
    groups = sectors(bars)
    weights = targets(
        bars, selection=selection, groups=groups, max_weight=0.1, max_group_weight=0.25, **SCALINGS[scaling]
    )
    assert weights["weight"].abs().max() == pytest.approx(0.1)
    assert (
        weights.join(groups, on="symbol").group_by(DATE, "group").agg(WEIGHT.abs().sum())["weight"].max() < 0.25 + 1e-9
    )


def test_only_the_default_cap_grows_with_leverage(bars):
    weights = targets(bars, selection="rank", top_k=12, sizers=["score"], target_vol=1, max_leverage=2)
    assert weights.group_by(DATE).agg(WEIGHT.sum())["weight"].max() == pytest.approx(2)
    assert 3 / 12 < weights["weight"].max() <= 2 * 3 / 12


def test_a_cap_never_takes_a_book_past_its_volatility_target():
    """It moves weight from the calm symbol to the wild one."""
    swings = {"CALM": 0.002, "WILD": 0.04}
    bars = table(
        close={name: [100 * (1 + size * (session % 2)) for session in range(120)] for name, size in swings.items()}
    )
    options = {
        "selection": "rank",
        "top_k": 2,
        "sizers": ["inverse-vol"],
        "gross": 0.5,
        "target_vol": 0.05,
        "max_leverage": 4,
    }
    free, capped = (
        targets(bars, start=day(80), **options, **cap).filter(symbol="WILD") for cap in ({}, {"max_weight": 0.5})
    )
    assert (capped["weight"] < 2 * free["weight"]).all()
    assert (capped["weight"] > free["weight"]).all()


@pytest.mark.parametrize(
    "options", [{"tranches": 4}, {"sizers": ["relative-width"]}, {"tranches": 2, "target_vol": 0.3, "max_weight": 0.2}]
)
def test_a_long_short_target_is_neutral_in_money_on_every_date(bars, options):
    weights = targets(bars, selection="long-short", universe=spells(bars), **options)
    sums = weights.group_by(DATE).agg(net=WEIGHT.sum(), gross=WEIGHT.abs().sum())
    assert sums["net"].abs().max() < 1e-9
    assert sums["gross"].median() > 0.5


@pytest.mark.parametrize("is_futures", [False, True])
@pytest.mark.parametrize("gross", [0.5, 1, 2])
def test_the_gross_holds_in_positions_while_a_sale_waits(gross, is_futures):
    bars = table(close={"A": [10] * 3 + [None] * 4 + [10] * 3, "B": [10] * 10})
    terms = {"contracts": as_futures(bars)[1].with_columns(multiplier=1.0)} if is_futures else {}
    run = trade(bars, {"A": [1, 1, -1], "B": [-1, -1, 1]}, gross=gross, **terms)
    assert run.exposure["gross"].max() == pytest.approx(gross, rel=1e-3)
    assert run.positions.filter(timestamp=day(9)).select("symbol", "weight").rows() == [
        ("B", pytest.approx(gross, rel=1e-3))
    ]
