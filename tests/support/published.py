"""The published methods, written plainly from their definitions, and a simulated panel to try them on.

Nothing here imports the package, so a mistake in it cannot hide on both sides of a comparison. Tables have a row for
each session and a column for each symbol, with NaN where there is no value.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

SESSIONS, SYMBOLS, SESSIONS_PER_FOLD = 300, 14, 62
SESSIONS_PER_YEAR = 252
LEAST_MISS_RATE = Fraction("0.001")
LEAST_SYMBOLS_FOR_IC = 10


class Panel(NamedTuple):
    prediction: np.ndarray
    actual: np.ndarray
    q_lower: np.ndarray
    q_upper: np.ndarray
    fold: np.ndarray
    """One number for each session."""


def simulated_panel(horizon):
    """Forecasts with a little skill, of labels that overlap, with the awkward cases of a real panel."""
    rng = np.random.default_rng(0)
    shape = (SESSIONS, SYMBOLS)
    volatility = np.linspace(0.004, 0.02, SYMBOLS)
    returns = volatility * rng.standard_t(5, (SESSIONS + horizon, SYMBOLS))
    returns[150:190] *= 3  # a storm, for feedback to answer
    actual = np.array([np.prod(1 + returns[t + 1 : t + 1 + horizon], axis=0) - 1 for t in range(SESSIONS)])

    prediction = 0.02 * actual + rng.normal(0.001, 0.01, shape)
    prediction[:, 3] = prediction[:, 2]  # two symbols that always tie
    prediction[200:225] = -np.abs(prediction[200:225])  # nothing is worth buying
    reach = volatility * math.sqrt(horizon) * rng.uniform(1, 3, (2, *shape))
    q_lower, q_upper = prediction - reach[0], prediction + reach[1]

    absent = rng.random(shape) < 0.03
    absent[:100, -1] = True  # a late listing
    absent[240:, 0] = True  # a delisting
    absent[110:115, :6] = True  # too few symbols for an IC
    for table in (prediction, actual, q_lower, q_upper):
        table[absent] = np.nan
    actual[rng.random(shape) < 0.02] = np.nan  # forecasts whose labels never come
    return Panel(prediction, actual, q_lower, q_upper, np.arange(SESSIONS) // SESSIONS_PER_FOLD)


DATES = np.busday_offset("2020-01-02", np.arange(SESSIONS))
NAMES = np.array([f"S{symbol:02}" for symbol in range(SYMBOLS)])


def as_rows(panel):
    """The panel as a user's file of predictions has it."""
    sessions, symbols = np.nonzero(~np.isnan(panel.prediction))
    values = {name: getattr(panel, name)[sessions, symbols] for name in ("prediction", "actual", "q_lower", "q_upper")}
    keys = {"timestamp": DATES[sessions], "symbol": NAMES[symbols], "fold": panel.fold[sessions]}
    return pl.DataFrame(keys | values).fill_nan(None)


def as_table(rows, column):
    """One column of a run's rows, by session and symbol."""
    table = np.full((SESSIONS, SYMBOLS), np.nan)
    sessions = np.searchsorted(DATES, rows["timestamp"].to_numpy())
    table[sessions, np.searchsorted(NAMES, rows["symbol"].to_list())] = rows[column].to_numpy()
    return table


# Intervals. Each method returns the lower and the upper bounds. `seed` is a fixed calibration set of scores.


def exact(number):
    """Rates are fractions here, because in floats 100 x 0.55 rounds up to rank 56."""
    return Fraction(str(number))


def threshold(scores, coverage):
    """The score of rank `ceil((n + 1) coverage)` among `n`, which is infinite above rank `n`."""
    scores = np.sort(scores[~np.isnan(scores)])
    rank = math.ceil((len(scores) + 1) * exact(coverage))
    return scores[rank - 1] if rank <= len(scores) else math.inf


def known_scores(scores, panel, session, horizon, refresh):
    """The rows of scores that a session may use. The label of session `t` first counts at `t + horizon + 1`."""
    if refresh == "fold":
        session = list(panel.fold).index(panel.fold[session])
    return scores[: max(session - horizon, 0)]


def split(panel, horizon, coverage, refresh="session", seed=()):
    """Split conformal (Lei and others, 2018): one threshold, from the absolute errors of all symbols."""
    errors = np.abs(panel.actual - panel.prediction)
    margin = np.empty(errors.shape)
    for session in range(len(errors)):
        pool = np.append(seed, known_scores(errors, panel, session, horizon, refresh))
        margin[session] = threshold(pool, coverage)
    return panel.prediction - margin, panel.prediction + margin


def mondrian(panel, horizon, coverage, refresh="session"):
    """Mondrian conformal (Vovk and others, 2003): a threshold for each symbol, from its own absolute errors."""
    errors = np.abs(panel.actual - panel.prediction)
    margin = np.empty(errors.shape)
    for session in range(len(errors)):
        pools = known_scores(errors, panel, session, horizon, refresh)
        for symbol in range(errors.shape[1]):
            margin[session, symbol] = threshold(pools[:, symbol], coverage)
    return panel.prediction - margin, panel.prediction + margin


def cqr(panel, horizon, coverage, refresh="session", seed=()):
    """Conformalized quantile regression (Romano and others, 2019): both quantiles move out by one threshold."""
    scores = np.maximum(panel.q_lower - panel.actual, panel.actual - panel.q_upper)
    margin = np.empty(scores.shape)
    for session in range(len(scores)):
        pool = np.append(seed, known_scores(scores, panel, session, horizon, refresh))
        margin[session] = threshold(pool, coverage)
    return panel.q_lower - margin, panel.q_upper + margin


def aci(panel, horizon, coverage, refresh="session", seed=(), gamma=0.01):
    """Adaptive conformal inference (Gibbs and Candès, 2021): split conformal at a miss rate that follows the misses.

    It also returns each session's miss rate. That moves once a session, by the share of the panel that missed, and
    stops short of 0 and 1.
    """
    errors = np.abs(panel.actual - panel.prediction)
    margin, miss_rates = np.empty(errors.shape), []
    miss_rate = target = 1 - exact(coverage)
    for session in range(len(errors)):
        pool = np.append(seed, known_scores(errors, panel, session, horizon, refresh))
        margin[session] = threshold(pool, 1 - miss_rate)
        miss_rates.append(float(miss_rate))
        if session >= horizon:
            # These labels arrive after today's interval, and are judged against the one that was issued for them.
            resolved = session - horizon
            misses = int(np.sum(errors[resolved] > margin[resolved]))
            labels = int(np.sum(~np.isnan(errors[resolved])))
            miss_rate += exact(gamma) * (target - Fraction(misses, labels))
            miss_rate = min(max(miss_rate, LEAST_MISS_RATE), 1 - LEAST_MISS_RATE)
    return panel.prediction - margin, panel.prediction + margin, np.array(miss_rates)


# The sizing study of Jansen, Machine Learning for Trading, third edition, section 17.4.


def rebalances(panel, horizon):
    """Every `horizon`-th session from the start of the second fold. The first has no widths, and does not trade."""
    return np.arange(list(panel.fold).index(1), len(panel.fold), horizon)


def weights(panel, widths, sessions, top_k, sizer):
    """A row of weights for each of `sessions`. They buy the highest positive forecasts that have a width."""
    table = np.zeros((len(sessions), widths.shape[1]))
    for row, session in enumerate(sessions):
        forecast, width = panel.prediction[session], widths[session]
        eligible = [symbol for symbol in range(len(width)) if forecast[symbol] > 0 and width[symbol] < math.inf]
        basket = sorted(eligible, key=lambda symbol: (-forecast[symbol], symbol))[:top_k]
        sizes = {"equal": np.ones(len(basket)), "inverse-width": 1 / width[basket], "score": forecast[basket]}[sizer]
        table[row, basket] = sizes / sizes.sum()
    return table


def period_returns(panel, sessions, held):
    """The sum of weight x label, before costs. A member without a label earns nothing."""
    return np.nansum(held * panel.actual[sessions], axis=1)


def statistics(returns, held, horizon):
    periods_per_year = SESSIONS_PER_YEAR / horizon
    value, peak, drawdown = 1.0, 1.0, 0.0
    for one in returns:
        value *= 1 + one
        peak = max(peak, value)
        drawdown = min(drawdown, value / peak - 1)
    downside = math.sqrt(np.mean(np.minimum(returns, 0) ** 2))
    return {
        "n_obs": len(returns),
        "sharpe": returns.mean() / returns.std(ddof=1) * math.sqrt(periods_per_year),
        "sortino": returns.mean() / downside * math.sqrt(periods_per_year),
        "total_return": value - 1,
        "ann_return": value ** (periods_per_year / len(returns)) - 1,
        "max_drawdown": drawdown,
        "win_rate": np.mean(returns > 0),
        "avg_turnover": np.mean([np.abs(held[row] - held[row - 1]).sum() / 2 for row in range(1, len(held))]),
    }


def ranks(values):
    """From 1, with ties sharing the mean of their ranks."""
    return [np.sum(values < one) + (np.sum(values == one) + 1) / 2 for one in values]


def newey_west_t(series, lags):
    """The t-statistic of the mean (Newey and West, 1987), with Bartlett weights and the factor `n / (n - 1)`."""
    n, deviations = len(series), series - series.mean()
    variance = deviations @ deviations / n
    for lag in range(1, lags + 1):
        variance += 2 * (1 - lag / (lags + 1)) * (deviations[lag:] @ deviations[:-lag]) / n
    variance *= n / (n - 1)
    return series.mean() / math.sqrt(variance / n)


def information_coefficient(panel, horizon):
    """Each session's Spearman correlation of forecasts and labels, summed up."""
    daily = []
    for forecast, actual in zip(panel.prediction, panel.actual, strict=True):
        both = ~np.isnan(forecast) & ~np.isnan(actual)
        if both.sum() >= LEAST_SYMBOLS_FOR_IC:
            daily.append(np.corrcoef(ranks(forecast[both]), ranks(actual[both]))[0, 1])
    daily = np.array(daily)
    lags = max(horizon - 1, math.floor(4 * (len(daily) / 100) ** (2 / 9)))
    return {
        "mean": daily.mean(),
        "hac_t": newey_west_t(daily, lags),
        "lags": lags,
        "share_positive": np.mean(daily > 0),
        "dates": len(daily),
    }
