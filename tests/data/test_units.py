import polars as pl
import pytest

from conformal_nt import simulate_bars
from conformal_nt.data.guards import check_booked_labels, check_features
from conformal_nt.data.intake import load_inputs
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.rates import read_rates
from conformal_nt.data.side_tables import read_features
from conformal_nt.settings.reading import DEFAULT_READING
from conformal_nt.settings.run import Settings
from tests.support.errors import refused
from tests.support.markets import noisy_predictions

ACTUAL, CLOSE = pl.col("actual"), pl.col("close")


def panel_of(bars):
    return load_inputs(bars, Settings()).panel


@pytest.fixture
def rates(tmp_path):
    def read(header, row, unit=None):
        (tmp_path / "rf.csv").write_text(f"date,{header}\n2024-01-16,{row}\n2024-01-17,{row}\n")
        loaded, settled = read_rates(tmp_path / "rf.csv", DEFAULT_READING, unit)
        return loaded.frame["value"][0], settled

    return read


@pytest.mark.parametrize(
    ("header", "row", "yearly", "unit"),
    [
        ("DTB3", "0.05", 0.0005, "percent"),
        ("rate", "5.2", 0.052, "percent"),
        ("rate", "0.05%", 0.0005, "percent"),
        ("Rate (%)", "0.05", 0.0005, "percent"),
        ("rate_fraction", "0.05", 0.05, "fraction"),
        ("Mkt-RF,RF", "0.1,0.016", 0.04032, "daily-percent"),
    ],
)
def test_a_name_a_sign_or_the_values_settle_a_rates_unit_and_that_unit_reads_the_same(rates, header, row, yearly, unit):
    assert rates(header, row) == rates(header, row, unit) == (pytest.approx(yearly), unit)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("rate", "0.05"),
        ("RF", "0.016"),
        ("DTB3", "0.0525"),
        ("Mkt-RF,RF", "0.001,0.00016"),
        ("rate", "525"),
        ("bps", "5"),
    ],
)
def test_a_rate_whose_unit_is_not_settled_is_asked_about(rates, header, row):
    with refused("--risk-free-unit"):
        rates(header, row)


def test_a_given_unit_is_not_judged(rates):
    assert rates("DTB3", "0.6", "fraction") == (0.6, "fraction")
    assert rates("rate", "0.0002", "daily-fraction")[0] == pytest.approx(0.0504)


@pytest.mark.parametrize("span", [1, 5, 20])
def test_without_bars_labels_shorter_than_the_horizon_are_not_booked(steady_market, span):
    predictions = read_predictions(noisy_predictions(steady_market, span))
    check_booked_labels(predictions, None, span)
    with refused(f"pass --horizon {span},"):
        check_booked_labels(predictions, None, 21)


@pytest.mark.parametrize("label", [ACTUAL - ACTUAL.mean(), ACTUAL - ACTUAL.median(), ACTUAL.rank() / 100])
def test_labels_centred_on_each_date_are_not_booked_with_or_without_bars(steady_market, label):
    predictions = read_predictions(noisy_predictions(steady_market).with_columns(label.over("timestamp")))
    for panel in (None, panel_of(steady_market)):
        with refused("demeaned or ranked"):
            check_booked_labels(predictions, panel, 5)


def test_labels_net_of_a_benchmark_are_not_booked(steady_market):
    plain, panel = noisy_predictions(steady_market), panel_of(steady_market)
    check_booked_labels(read_predictions(plain), panel, 5)
    net = plain.with_columns(ACTUAL - 0.5 * ACTUAL.mean().over("timestamp"))
    with refused(r"disagrees with the returns.*ignore="):
        check_booked_labels(read_predictions(net), panel, 5)


@pytest.mark.parametrize("name", ["actual", "y_true", "target", "fwd_ret_21d", "next_return"])
def test_a_feature_named_as_a_label_is_refused(steady_market, name):
    features = steady_market.select("timestamp", "symbol", CLOSE.alias(name), forward_pe=CLOSE, target_price=CLOSE)
    with refused(f"'{name}' is named as a label"):
        read_features(features)
    assert read_features(features.drop(name)).frame.width == 4


@pytest.mark.parametrize("span", [1, 7, 21])
def test_a_feature_that_holds_later_returns_is_refused_whatever_its_name(steady_market, span):
    panel = panel_of(steady_market)
    honest = steady_market.select("timestamp", "symbol", momentum=CLOSE.pct_change(span).over("symbol"), flat=1)
    check_features(read_features(honest), panel, 21)
    leaking = honest.with_columns(x7=pl.col("momentum").shift(-span).over("symbol"))
    with refused(r"'x7'.*holds the future"):
        check_features(read_features(leaking), panel, 21)


@pytest.mark.parametrize(("every", "horizon"), [(5, 4), (21, 1)])
def test_weekly_or_monthly_bars_need_a_horizon(every, horizon):
    sparse = simulate_bars(1, 300).gather_every(every)
    assert load_inputs(sparse, Settings.from_options({"horizon": 21})).panel
    with refused(f"such as --horizon {horizon}"):
        load_inputs(sparse, Settings.from_options({}))
