"""Who is held and on which side, against plain sorts of the intervals table."""

import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conformal_nt
from conformal_nt import InputError, RunError
from conformal_nt.conformal import Forecast, Intervals
from conformal_nt.pipeline.schedule import Schedule
from conformal_nt.sizing import SELECTIONS, SIZERS, Candidates
from conformal_nt.sizing.cross_section import CrossSection
from conformal_nt.sizing.limits import Limits
from conformal_nt.sizing.selections import eligible
from tests.support.markets import QUICK, favouring, held, noisy_predictions, only, sectors, signed_predictions


@pytest.fixture(scope="module")
def bars():
    return conformal_nt.simulate_bars(12, 260, seed=6, churn=0)


def studied(bars, predictions=None, **options):
    options = {"horizon": 5, "top_k": 3, "sizers": "equal", "all_starts": False, "curve": False} | options
    return conformal_nt.study(signed_predictions(bars) if predictions is None else predictions, bars, **options)


def chosen(selection, prediction, top_k, width=None, buffer=1.0, last=None, unshortable=""):
    """The basket among symbols A, B and so on, whose slots are in the reverse order."""
    symbols, count = [*"ABCDEFGHIJKL"[: len(prediction)]][::-1], len(prediction)
    prediction = np.array(prediction[::-1], float)
    width = np.full(count, 0.1) if width is None else np.array(width[::-1])
    intervals = Intervals(prediction - width / 2, prediction + width / 2, width, width, 0.1, 1.0)
    everything = np.ones(count, bool)
    section = CrossSection(0, symbols, np.arange(count)[::-1], everything, everything, Forecast(prediction), intervals)
    before = {symbols.index(symbol): side for symbol, side in (last or {}).items()}
    candidates = Candidates(eligible(section), section, top_k, buffer, before, lambda name: name not in unshortable)
    sides = SELECTIONS[selection]().sides(candidates).tolist()
    return {symbol: side for symbol, side in zip(candidates.symbols, sides, strict=True) if side}


def test_the_basket_takes_positive_bounded_forecasts_and_breaks_ties_by_symbol():
    prediction, width = [1, np.nan, 4, 5, -1, 9, 2, 2], [0.1, np.nan, 0.1, 0.0, 0.1, np.inf, 0.1, 0.1]
    assert list(chosen("positive", prediction, 2, width)) == ["C", "G"]
    assert list(chosen("positive", prediction, 9, width)) == ["C", "G", "H", "A"]


@pytest.mark.parametrize(
    ("selection", "top_k", "expected"),
    [
        ("rank", 3, {"A": 1, "B": 1, "C": 1}),
        ("long-short", 1, {"A": 1, "E": -1}),
        ("long-short", 4, {"A": 1, "B": 1, "D": -1, "E": -1}),
        ("sign", 2, {"A": 1, "E": -1}),
        ("sign", 5, {"A": 1, "C": -1, "D": -1, "E": -1}),
    ],
)
def test_each_selection_gives_the_basket_of_its_definition(selection, top_k, expected):
    assert chosen(selection, [3, 0, -1, -2, -4], top_k) == expected


def test_a_symbol_that_cannot_be_borrowed_gives_its_place_to_the_next():
    assert chosen("long-short", [3, 0, -1, -2, -4], 1, unshortable="E") == {"A": 1, "D": -1}
    assert chosen("sign", [3, 0, -1, -2, -4], 2, unshortable="AE") == {"A": 1, "D": -1}
    assert chosen("long-short", [3, 0, -1, -2, -4], 2, unshortable="ABCD") == {"A": 1, "E": -1}


@given(
    st.lists(st.integers(-3, 3), min_size=1, max_size=12),
    st.lists(st.sampled_from([-1, 0, 1]), min_size=12, max_size=12),
    st.integers(1, 5),
    st.sampled_from([1, 1.5, 3]),
)
@settings(max_examples=200)
def test_a_long_short_basket_is_full_and_even_through_ties_and_any_last_basket(prediction, last, top_k, buffer):
    last = {symbol: side for symbol, side in zip("ABCDEFGHIJKL"[: len(prediction)], last, strict=False) if side}
    sides = list(chosen("long-short", prediction, top_k, buffer=buffer, last=last).values())
    assert sides.count(1) == sides.count(-1) == min(top_k, len(prediction) // 2)


@pytest.mark.parametrize("selection", ["rank", "long-short"])
@pytest.mark.parametrize("buffer", [1, 1.7])
def test_a_member_stays_while_it_ranks_within_the_buffer(bars, selection, buffer):
    run, last = studied(bars, selection=selection, buffer=buffer), {}
    for date, weights in held(run).items():
        order = run.intervals.filter(timestamp=date).sort("prediction", descending=True)["symbol"].to_list()
        expected = {}
        for side, ranking in ((1, order), (-1, order[::-1]))[: 1 + (selection == "long-short")]:
            kept = [symbol for symbol in ranking[: int(3 * buffer)] if last.get(symbol) == side]
            expected |= dict.fromkeys([*kept, *(symbol for symbol in ranking if symbol not in kept)][:3], side)
        last = {symbol: np.sign(weight) for symbol, weight in weights.items()}
        assert last == expected
    assert len(held(run)) > 40


def test_one_tranche_and_a_buffer_of_one_change_nothing(market, comparison):
    run = conformal_nt.compare(market, tranches=1, buffer=1, **QUICK)
    for name in ("weights", "fills", "equity", "starts"):
        assert run.tables[name].equals(comparison.tables[name])


@pytest.mark.parametrize("buffer", [1, 1.5])
def test_a_book_in_tranches_is_the_mean_of_books_that_rebalance_in_turn(bars, buffer):
    dates, options = bars["timestamp"].unique().sort(), {"selection": "long-short", "schedule": 6, "buffer": buffer}
    whole, first = (held(studied(bars, start=dates[60], tranches=count, **options)) for count in (3, 1))
    assert list(whole) == dates[60::2].to_list()
    predictions, sleeves = signed_predictions(bars), [first]
    for later in (2, 4):  # each sleeve starts with the first basket, so that is what its buffer keeps
        moved = predictions.filter(timestamp=dates[60]).with_columns(timestamp=dates[54 + later])
        own = predictions.update(moved, on=["timestamp", "symbol"])
        sleeves.append(held(studied(bars, own, start=dates[54 + later], **options)))
    for date, weights in whole.items():
        latest = [sleeve[max(one for one in sleeve if one <= date)] for sleeve in sleeves]
        mean = {symbol: sum(one.get(symbol, 0) for one in latest) / 3 for symbol in bars["symbol"].unique()}
        assert weights == pytest.approx({symbol: weight for symbol, weight in mean.items() if abs(weight) > 1e-12})


@pytest.mark.parametrize(("rule", "sessions", "tranches"), [("weekly", 5, 5), ("monthly", 21, 21), ("monthly", 21, 4)])
def test_every_tranche_has_one_turn_in_each_period_through_weekends_and_holidays(rule, sessions, tranches):
    schedule = Schedule(rule, sessions, None, 0.8, follows_predictions=False, tranches=tranches)
    days = np.busday_offset("2021-02-01", np.arange(260)).astype(int).tolist()
    turns = [schedule.advance(day, True, True, True).get(0, []) for n, day in enumerate(days) if n % 13 != 5]
    order = [tranche for today in turns[1:] for tranche in today]
    counts = np.bincount(order)
    assert counts.max() - counts.min() <= 1
    assert counts.min() >= (51 if rule == "weekly" else 11)


def test_tranches_are_refused_where_sparse_predictions_set_the_dates(bars):
    sparse = signed_predictions(bars).filter(pl.col("timestamp").dt.weekday() == 5)
    for job in (conformal_nt.compare, conformal_nt.study):
        with pytest.raises(InputError, match="`tranches` cannot be honoured"):
            job(bars=bars, predictions=sparse, horizon=5, tranches=2)


def test_a_study_refuses_a_buffer_that_would_remember_baskets_which_it_does_not_hold(bars):
    weekly = signed_predictions(bars).filter(pl.col("timestamp").dt.weekday() == 5)
    assert not studied(bars, weekly, buffer=2).weights.equals(studied(bars, weekly).weights)
    with pytest.raises(InputError, match="`buffer` cannot be honoured"):
        studied(bars, weekly, buffer=2, horizon=21)


@pytest.mark.parametrize("selection", ["long-short", "sign"])
@pytest.mark.parametrize("options", [{}, {"buffer": 1.5, "tranches": 2, "gross": 2, "max_weight": 0.4}])
def test_negating_the_forecasts_negates_the_weights_of_sizers_that_do_not_read_widths(bars, selection, options):
    predictions = signed_predictions(bars)
    options = options | {"selection": selection, "sizers": "equal,score,inverse-vol"}
    plain, negated = (
        studied(bars, predictions.with_columns(pl.col("prediction") * sign), **options).weights for sign in (1, -1)
    )
    assert plain["symbol"].equals(negated["symbol"])
    np.testing.assert_allclose(negated["weight"], -plain["weight"], 0, 1e-12)


def test_negating_the_forecasts_keeps_the_basket_of_inverse_width_and_turns_its_sides_over(bars):
    plain, negated = (
        studied(
            bars, signed_predictions(bars).with_columns(pl.col("prediction") * sign), selection="long-short",
            sizers="inverse-width",
        ).weights
        for sign in (1, -1)
    )  # fmt: skip
    assert plain["weight"].sign().to_list() == (-negated["weight"].sign()).to_list()
    np.testing.assert_allclose(negated["weight"], -plain["weight"], 0, 0.05)


def test_in_a_mirrored_market_a_symmetric_calibrator_negates_every_sizers_weights(bars):
    predictions = noisy_predictions(bars)
    options = {
        "selection": "long-short",
        "calibrator": "mondrian",
        "sizers": "inverse-width,relative-width,risk-budget",
    }
    plain, mirrored = (
        studied(None, predictions.with_columns(pl.col("prediction", "actual") * sign), **options) for sign in (1, -1)
    )
    np.testing.assert_allclose(mirrored.weights["weight"], -plain.weights["weight"], 0, 1e-12)
    np.testing.assert_allclose(mirrored.returns["return"], plain.returns["return"], 0, 1e-12)


@pytest.mark.parametrize("skill", [0.0, -0.3])
def test_with_scores_the_basket_is_the_top_k_by_score_on_every_date_however_flat_their_past_skill(bars, skill):
    scores = noisy_predictions(bars, skill=skill).select(
        "timestamp", "symbol", prediction=pl.col("prediction") * 1e3 - 9
    )
    for run in (
        studied(bars, scores, prediction_kind="score", min_train=30, schedule=1, sizers="score"),
        conformal_nt.compare(bars, predictions=scores, prediction_kind="score", schedule=1, sizers="score", **QUICK),
    ):
        baskets = held(run, "score")
        assert len(baskets) > 200
        for date, weights in baskets.items():
            assert weights.keys() == set(scores.filter(timestamp=date).top_k(3, by="prediction")["symbol"])
            assert sum(weights.values()) == pytest.approx(1)


class ForecastPerWidth:
    """Written for long positions."""

    def weights(self, basket):
        conviction = basket.prediction / basket.width
        return conviction / conviction.sum()


def test_a_sizer_written_for_long_positions_sizes_each_side_by_itself(bars):
    run = studied(bars, selection="long-short", sizers=[ForecastPerWidth()], max_weight=1)
    side, size = pl.col("weight").sign(), pl.col("prediction").abs() / pl.col("width")
    agreeing = run.weights.filter(pl.col("weight") != 0).filter(
        (side * pl.col("prediction") > 0).all().over("timestamp")
    )
    assert agreeing.height > 200
    expected = agreeing.select(side * size / size.sum().over("timestamp", side) / 2).to_series()
    np.testing.assert_allclose(agreeing["weight"], expected, 1e-9)


@pytest.mark.parametrize("selection", ["long-short", "sign"])
def test_every_sizer_holds_the_same_basket_on_the_same_sides_within_the_gross(bars, selection):
    options = {"selection": selection, "start": "2000-11-01", "gross": 2, "schedule": 21}
    baskets = held(studied(bars, **options))
    for sizer in SIZERS:
        run = studied(bars, sizers=sizer, **options)
        assert held(run, sizer).keys() == baskets.keys()
        for date, weights in held(run, sizer).items():
            assert all(weight * baskets[date][symbol] > 0 for symbol, weight in weights.items())
            assert sum(map(abs, weights.values())) <= 2 + 1e-9


@given(st.data(), st.integers(1, 10), st.floats(0.1, 1), st.floats(0.2, 1), st.booleans())
@settings(max_examples=150)
def test_group_caps_hold_and_leave_cash_only_when_no_symbol_has_room(data, count, max_group, max_weight, balanced):
    def drawn(values):
        return np.array(data.draw(st.lists(st.sampled_from(values), min_size=count, max_size=count)))

    sizes, groups, sides = drawn([1.0, 2.0, 7.0]), drawn([0, 1, 2]), drawn([1, -1] if balanced else [1])
    sizes = np.minimum(sizes / sizes.sum(), max_weight)
    limits = Limits(count, max_weight=max_weight, max_group_weight=max_group, balanced=balanced)
    capped = limits.applied(sizes * sides, count, groups) * sides
    totals = np.bincount(groups, capped)[groups]
    assert totals.max() <= max_group + 1e-9
    assert 0 <= capped.min() <= capped.max() <= max_weight + 1e-9
    assert capped.all() or (balanced and len(set(sides)) == 1)
    assert capped.sum() <= sizes.sum() + 1e-9
    if balanced:
        assert capped @ sides == pytest.approx(0, abs=1e-9)
    elif capped.sum() < sizes.sum() - 1e-9:
        assert ((totals > max_group - 1e-9) | (capped > max_weight - 1e-9)).all()


@pytest.mark.parametrize("tranches", [1, 2])
def test_a_capped_long_short_book_stays_neutral_and_within_each_groups_cap(bars, tranches):
    options = {"groups": sectors(bars, 4), "max_group_weight": 0.6, "gross": 2, "tranches": tranches}
    weights = studied(bars, selection="long-short", sizers="score", **options).weights.join(sectors(bars, 4), "symbol")
    assert weights.group_by("timestamp", "group").agg(pl.col("weight").abs().sum())["weight"].max() == pytest.approx(
        0.6
    )
    np.testing.assert_allclose(weights.group_by("timestamp").agg(pl.sum("weight"))["weight"], 0, atol=1e-12)


class BestAndWorstOfEachGroup:
    balanced = True

    def sides(self, candidates):
        assert isinstance(candidates.date, datetime.date)
        groups, sides = np.array(candidates.group), np.zeros(len(candidates), int)
        for group in set(groups):
            sides[(groups == group).nonzero()[0][[0, -1]]] = 1, -1
        return sides


def test_a_users_own_selection_gives_the_same_book_in_compare_study_and_sweep(bars, tmp_path):
    options = {"selection": "tests.sizing.test_selections:BestAndWorstOfEachGroup", "groups": sectors(bars)}
    options |= {"predictions": signed_predictions(bars), "bars": bars, "horizon": 5, "sizers": "equal"}
    tested, study = conformal_nt.compare(**options), conformal_nt.study(**options)
    assert tested.weights.equals(study.weights)
    by_group = study.weights.join(sectors(bars), "symbol").group_by("timestamp", "group")
    assert by_group.agg(low=pl.min("weight"), high=pl.max("weight")).select("low", "high").unique().rows() == [
        pytest.approx((-1 / 6, 1 / 6))
    ]
    swept = conformal_nt.sweep(options | {"grid": {"mode": ["study"]}}, out=tmp_path, jobs=1)
    assert swept.cells["sharpe"].item() == pytest.approx(study.summary["sizers"]["equal"]["net"]["sharpe"])


@pytest.mark.parametrize("sides", [[1], [0.5] * 12, [2] * 12, None])
def test_a_selection_that_gives_anything_but_sides_stops_the_run(bars, sides):
    class Broken:
        def sides(self, candidates):
            return sides

    with pytest.raises(RunError, match="must give -1, 0 or 1 for each of its 12 candidates"):
        studied(bars, selection=Broken())


def test_not_even_a_users_own_selection_shorts_what_cannot_be_borrowed(bars):
    class ShortEverything:
        def sides(self, candidates):
            return np.full(len(candidates), -1)

    terms = pl.DataFrame({"symbol": ["S03"], "shortable": [False]})
    run = studied(bars, favouring(bars), selection=ShortEverything(), instruments=terms)
    assert set(only(run, "weights", "equal")["symbol"]) == set(bars["symbol"]) - {"S03"}


def test_with_scores_the_side_is_the_scores_own_sign(steady_market):
    scores = signed_predictions(steady_market).with_columns(pl.col("prediction") * 100)
    run = studied(steady_market, scores, selection="sign", prediction_kind="score", min_train=30)
    both = run.weights.filter(pl.col("weight") != 0).drop("prediction").join(scores, on=["timestamp", "symbol"])
    assert set(both["weight"].sign()) == {-1, 1}
    assert (both["weight"].sign() == both["prediction"].sign()).all()


def test_a_sizer_is_told_the_size_that_it_last_gave_each_symbol_on_the_same_side(bars):
    told = {}

    class Listening:
        def weights(self, basket):
            told.update(
                {(basket.date, name): size for name, size in zip(basket.symbols, basket.previous_weights, strict=True)}
            )
            return basket.width / basket.width.sum()

    weights, last = studied(bars, selection="long-short", sizers=[Listening]).weights.filter(pl.col("weight") != 0), {}
    for (date,), rows in weights.partition_by("timestamp", as_dict=True).items():
        today = dict(rows.select("symbol", "weight").rows())
        for symbol, weight in today.items():  # each side has half of the gross
            assert told[date, symbol] == pytest.approx(max(2 * last.get(symbol, 0) * np.sign(weight), 0))
        last = today
    assert any(told.values())
