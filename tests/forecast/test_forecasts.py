import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.linear_model import Ridge as SklearnRidge
from sklearn.metrics import mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import conformal_nt
from conformal_nt import InputError
from conformal_nt.forecast.history import History
from conformal_nt.forecast.labels import Labels
from conformal_nt.forecast.quantile import LinearQuantileRegressor
from conformal_nt.forecast.ridge import Ridge
from tests.support.markets import QUICK, noisy_predictions, rescaled


def test_the_running_ridge_equals_scikit_learns():
    rng, ridge = np.random.default_rng(0), Ridge(shrinkage=0.3)
    features = rng.normal([0, 1e9, 3], [1, 50, 0], (400, 3))
    labels = features[:, 0] + rng.normal(size=400)
    for rows in np.split(np.arange(400), 20):
        ridge.add(features[rows].T, labels[rows])
    ridge.fit()
    oracle = make_pipeline(StandardScaler(), SklearnRidge(alpha=0.3 * 400)).fit(features, labels)
    np.testing.assert_allclose(ridge.predict(features.T), oracle.predict(features), atol=1e-7)


@pytest.mark.parametrize(("quantile", "alpha"), [(0.05, 0.0), (0.5, 0.01), (0.95, 0.001)])
@pytest.mark.parametrize("first_rows", [40, 2000])
def test_the_dual_quantile_fit_has_scikit_learns_loss(quantile, alpha, first_rows, monkeypatch):
    monkeypatch.setattr("conformal_nt.forecast.quantile.FIRST_ROWS", first_rows)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 5))
    labels = features[:, 0] + rng.standard_t(3, 600) * np.exp(features[:, 1] / 2)

    def loss(kind):
        model = kind(quantile=quantile, alpha=alpha).fit(features, labels)
        return mean_pinball_loss(labels, model.predict(features), alpha=quantile) + alpha * np.abs(model.coef_).sum()

    assert loss(LinearQuantileRegressor) == pytest.approx(loss(QuantileRegressor), rel=1e-9)


@given(st.integers(0, 999), st.integers(1, 9))
def test_labels_compound_the_returns_that_are_known(seed, horizon):
    rng, labels = np.random.default_rng(seed), Labels(horizon)
    returns = rng.choice([np.nan, -0.9, -1.0, 0.02, -0.03, 0.4], (30, 3), p=[0.2, 0.03, 0.02, 0.3, 0.3, 0.15])
    for session, today in enumerate(returns):
        found = labels.advance(today, ~np.isnan(today))
        if session >= horizon:
            window = np.nan_to_num(returns[session - horizon + 1 : session + 1])
            expected = (1 + window).prod(0) - 1
            np.testing.assert_allclose(found, expected + 0 * returns[session - horizon], atol=1e-12)


def test_a_gap_adds_no_zero_return_to_volatility():
    returns, history = np.random.default_rng(0).normal(0.001, 0.02, (300, 2)), History()
    returns[::3, 1] = np.nan
    for today in returns:
        history.add(today)
    np.testing.assert_allclose(history.volatility(np.arange(2)), np.nanstd(returns[-63:], 0, ddof=1))
    np.testing.assert_allclose(history.returns(np.arange(2), 100), returns[-100:], atol=1e-12)


def test_one_extreme_return_that_is_real_changes_few_later_picks():
    bars = conformal_nt.simulate_bars(30, 1000, seed=2, churn=0)
    session = pl.col("timestamp").rank("dense")
    soared = rescaled(bars, (pl.col("symbol") == "S07") & (session >= 150), 100)

    def picks(given):
        weights = conformal_nt.compare(given, top_k=5, sizers="equal", jumps="real").weights
        return set(
            weights.filter(pl.col("weight") > 0, pl.col("timestamp") > pl.date(2002, 1, 1))
            .select("timestamp", "symbol")
            .rows()
        )

    clean = picks(bars)
    assert len(clean & picks(soared)) > 0.85 * len(clean)


def test_the_built_in_features_are_momentum_and_volatility_over_their_stated_windows():
    returns, history = np.random.default_rng(0).normal(0.001, 0.02, (300, 2)), History()
    for today in returns:
        history.add(today)
    momentum = [returns[-window:].sum(0) for window in (5, 21, 63, 126, 252)]
    volatility = [np.sqrt(np.mean(returns[-window:] ** 2, 0)) for window in (21, 63)]
    np.testing.assert_allclose(history.features(), momentum + volatility)


def test_a_model_is_fitted_on_resolved_labels_only(steady_market):
    newest = []

    class Spy(LinearRegression):
        def fit(self, X, y):
            self.newest_ = X.max()
            return super().fit(X, y + 0.01)

        def predict(self, X):
            newest.append(X.max() - self.newest_)
            return super().predict(X)

    features = steady_market.select("timestamp", "symbol", session=pl.col("timestamp").rank("dense"))
    conformal_nt.compare(steady_market, features=features, model=Spy(), refit_every=7, **QUICK)
    assert min(newest) == 5 + 1
    assert max(newest) == 5 + 7


def test_a_feature_that_knows_part_of_the_outcome_is_learnt_and_flagged_as_leakage(steady_market):
    features = noisy_predictions(steady_market, skill=0.07).select("timestamp", "symbol", oracle="prediction")
    summary = conformal_nt.compare(steady_market, features=features, **QUICK).summary
    assert summary["ic"]["mean"] > 0.25
    assert summary["signal"]["text"].startswith("Probable leakage")


@pytest.mark.parametrize("model", ["gbm", RandomForestRegressor(3, max_depth=2), "sklearn.linear_model:BayesianRidge"])
def test_any_regressor_runs_and_repeats_exactly(market, model):
    first, second = (conformal_nt.compare(market, model=model, sizers="equal", **QUICK) for _ in range(2))
    assert first.fills.equals(second.fills)
    assert first.intervals["prediction"].n_unique() > 10


@pytest.mark.parametrize("model", ["linear", "gbm", GradientBoostingRegressor(loss="quantile", n_estimators=5)])
def test_cqr_fits_its_own_quantiles_and_covers(steady_market, model):
    run = conformal_nt.compare(steady_market, calibrator="cqr", quantile_model=model, sizers="inverse-width", **QUICK)
    assert run.summary["calibrators"]["cqr"]["coverage"] == pytest.approx(0.9, abs=0.08)
    assert (run.intervals["q_upper"] - run.intervals["q_lower"]).min() > 0


def test_cqr_works_from_predictions_alone(steady_market):
    run = conformal_nt.calibrate(
        noisy_predictions(steady_market), horizon=5, calibrator="cqr", min_train=30, curve=False
    )
    assert run.summary["calibrators"]["cqr"]["coverage"] == pytest.approx(0.9, abs=0.08)


def test_a_quantile_model_that_fits_a_mean_is_refused(market):
    with pytest.raises(InputError, match="loss='quantile'"):
        conformal_nt.compare(market, calibrator="cqr", quantile_model=GradientBoostingRegressor())
