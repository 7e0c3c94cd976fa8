"""One session of 60 symbols against MAPIE and crepes, the default's cost as history grows, and the quantile fit."""

import warnings

import numpy as np
from crepes import ConformalRegressor
from mapie.regression import TimeSeriesRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from benchmarks.timing import in_turn, seconds, show
from conformal_nt.conformal import Forecast, preset
from conformal_nt.forecast.quantile import LinearQuantileRegressor

SYMBOLS, HORIZON, YEAR = 60, 21, 252
rng = np.random.default_rng(0)


def ours(name: str, years: int, curve: bool = True, symbols: int = SYMBOLS):
    """A calibrator with that much history, and the call that times a year of its sessions."""
    calibrator = preset(name, HORIZON, curve=curve)

    def milliseconds() -> float:
        predictions, returns, outcomes = rng.normal(0, 0.02, (3, YEAR, symbols))
        ranges = np.abs(returns) + 0.01

        def year() -> None:
            for session in range(YEAR):
                calibrator.issue(
                    Forecast(predictions[session], returns[session], true_range=ranges[session], floored=True)
                )
                if calibrator.due:
                    calibrator.resolve(outcomes[session])

        return 1e3 * seconds(year) / YEAR

    for _ in range(years):
        milliseconds()
    return calibrator, milliseconds


def mapie(years: int):
    features, outcomes = rng.normal(size=(years * YEAR * SYMBOLS, 1)), rng.normal(size=years * YEAR * SYMBOLS)
    peer = TimeSeriesRegressor(LinearRegression().fit(features, outcomes), method="aci", cv="prefit")
    peer.fit(features, outcomes)

    def session() -> None:
        peer.predict(features[:SYMBOLS], confidence_level=0.9, allow_infinite_bounds=True)
        peer.adapt_conformal_inference(features[:SYMBOLS], outcomes[:SYMBOLS], gamma=0.01, confidence_level=0.9)

    return lambda: 1e3 * seconds(session)


def crepes(years: int):
    """Over a year in one call, which spreads its set-up most thinly."""
    bins = np.tile(np.arange(SYMBOLS), years * YEAR)
    peer, rows = ConformalRegressor().fit(rng.normal(size=len(bins)), bins=bins), YEAR * SYMBOLS
    outcomes = rng.normal(size=rows)
    return lambda: (
        1e3
        * seconds(lambda: peer.predict_int_online(np.zeros(rows), outcomes, bins=bins[:rows], confidence=0.9))
        / YEAR
    )


def quantile_fit() -> None:
    features = rng.normal(size=(20_000, 7))
    labels = 0.01 * features[:, 0] + 0.03 * rng.standard_t(4, len(features)) * np.exp(features[:, 1] / 3)
    models = [kind(quantile=0.05, alpha=1e-3) for kind in (LinearQuantileRegressor, QuantileRegressor)]
    times = [seconds(lambda model=model: model.fit(features, labels)) for model in models]
    losses = [
        mean_pinball_loss(labels, one.predict(features), alpha=0.05) + 1e-3 * np.abs(one.coef_).sum() for one in models
    ]
    show(f"quantile fit / scikit-learn's (losses differ by {abs(losses[0] - losses[1]):.0e})", *times)


def main() -> None:
    warnings.simplefilter("ignore")
    show(
        "aci / MAPIE, two years of scores",
        *in_turn({"ours": ours("aci", 2, curve=False)[1], "peer": mapie(2)}, 3).values(),
        "ms",
    )
    show(
        "aci / MAPIE, ten years of scores",
        *in_turn({"ours": ours("aci", 10, curve=False)[1], "peer": mapie(10)}, 3).values(),
        "ms",
    )
    show(
        "mondrian / crepes, ten years",
        *in_turn({"ours": ours("mondrian", 10, curve=False)[1], "peer": crepes(10)}, 3).values(),
        "ms",
    )
    (old, time_old), (young, time_young) = ours("adaptive", 50), ours("adaptive", 5)
    show("adaptive, state after 50 / 5 years", len(old.to_bytes()) / 1e6, len(young.to_bytes()) / 1e6, "MB")
    show("adaptive, a session after 50 / 5 years", *in_turn({"old": time_old, "young": time_young}, 5).values(), "ms")
    plain, large = ours("adaptive", 5, curve=False)[1], ours("adaptive", 1, symbols=3000)[1]
    show("adaptive, with / without the curve", *in_turn({"with": time_young, "without": plain}, 5).values(), "ms")
    show("adaptive, 3,000 / 60 symbols", *in_turn({"large": large, "small": time_young}, 3).values(), "ms")
    quantile_fit()


if __name__ == "__main__":
    main()
