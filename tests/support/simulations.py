"""Seeded simulations of the verdict's tests, whose truth is known."""

from statistics import NormalDist

import numpy as np
import polars as pl
from scipy.signal import lfilter

from conformal_nt.analysis.coverage import rates
from conformal_nt.analysis.performance import Periods
from conformal_nt.analysis.signal import judge_signal, published_ic
from conformal_nt.analysis.significance import compare_sizers
from conformal_nt.research.sweeps.ranking import ranked, sweep_verdict
from conformal_nt.research.sweeps.tasks import measured_trials

YEAR, SYMBOLS, HORIZON = 252, 20, 21
SIZERS = ["equal", "inverse-width", "score", "inverse-vol"]
NO_STARTS = pl.DataFrame(schema={"sharpe": pl.Float64})


def persistent(rng, shape, half_life):
    """Noise of unit variance, which keeps half of its value after `half_life` rows."""
    kept, shocks = 0.5 ** (1 / half_life), rng.standard_normal(shape)
    shocks[1:] *= np.sqrt(1 - kept**2)
    return lfilter([1.0], [1.0, -kept], shocks, axis=0)


def shocks(rng, shape):
    """Fat-tailed, of unit variance."""
    return rng.standard_t(5, shape) * np.sqrt(3 / 5)


def daily_returns(rng, sessions):
    """One market factor, a drift, clustered volatility, and nothing that can be forecast."""
    volatility = 0.012 * np.exp(0.35 * persistent(rng, (sessions, 1), 40) + 0.3 * rng.standard_normal(SYMBOLS))
    return 3e-4 + volatility * (0.6 * shocks(rng, (sessions, 1)) + 0.8 * shocks(rng, (sessions, SYMBOLS)))


def summed(returns, horizon):
    running = np.vstack((np.zeros((1, returns.shape[1])), returns.cumsum(axis=0)))
    return running[horizon:] - running[:-horizon]


def as_periods(returns, benchmark, per_year, per_horizon):
    zeros, names = np.zeros(len(returns)), SIZERS[: returns.shape[1]]
    return Periods(
        np.arange(len(returns)), names, returns, 0 * returns, 0 * returns, zeros, benchmark, per_year, per_horizon
    )


def noise_ranks_returns(runs, years, horizon, half_life):
    """The share of runs in which noise is said to rank returns, and in which its Newey-West t is 2 or more."""
    claims = []
    for seed in range(runs):
        rng = np.random.default_rng([1, seed])
        labels = summed(daily_returns(rng, years * YEAR + horizon - 1), horizon)
        ranks = [
            values.argsort(axis=1).argsort(axis=1) for values in (persistent(rng, labels.shape, half_life), labels)
        ]
        daily = 1 - 6 * np.square(ranks[0] - ranks[1]).sum(axis=1) / (SYMBOLS * (SYMBOLS**2 - 1))
        finding = judge_signal(daily, horizon, horizon)["finding"]
        claims.append((finding == "skill", published_ic(daily, horizon)["hac_t"] >= 2))
    return np.mean(claims, axis=0)


def yearly_bars_hold(runs, years, correlation):
    """The share of yearly error bars that hold the truth, for intervals whose true coverage is 90%."""
    year_of = np.arange(years * YEAR)[:, None] // YEAR == np.arange(years)
    counts, held = np.full((years * YEAR, 1), float(SYMBOLS)), []
    for seed in range(runs):
        noise = np.random.default_rng([2, seed]).standard_normal((years * YEAR + HORIZON - 1, SYMBOLS + 1))
        labels = summed(np.sqrt(correlation) * noise[:, :1] + np.sqrt(1 - correlation) * noise[:, 1:], HORIZON)
        hits = (np.abs(labels) <= NormalDist().inv_cdf(0.95) * np.sqrt(HORIZON)).sum(axis=1, keepdims=True) * 1.0
        coverage, error = rates(hits * year_of, counts * year_of, HORIZON, (hits, counts))
        held.append(np.abs(coverage - 0.9) <= error)
    return np.mean(held)


def sweep_claims_skill(runs, years, trials):
    """The share of sweeps whose best trial stands clear of luck, when each holds the top five by its own noise."""
    claims = []
    for seed in range(runs):
        rng = np.random.default_rng([3, seed])
        monthly = (1 + daily_returns(rng, years * YEAR)).reshape(-1, HORIZON, SYMBOLS).prod(axis=1) - 1
        found = []
        for number in range(trials):
            basket = persistent(rng, monthly.shape, 3).argsort(axis=1)[:, :5]
            earned = np.take_along_axis(monthly, basket, axis=1).mean(axis=1, keepdims=True)
            (trial,) = measured_trials(as_periods(earned, monthly.mean(axis=1), 12.0, 1))
            found.append(trial | {"cell": str(number), "warnings": []})
        claims.append("stands clear" in sweep_verdict(ranked(found, trials), None))
    return np.mean(claims)


def sizers_compared(seed, years, gap, per_horizon):
    """Four sizers of one true Sharpe ratio, but for inverse-width, which is ahead by `gap`."""
    rng, per_year = np.random.default_rng([4, seed]), 12 * per_horizon
    count = years * per_year
    volatility = np.exp(0.35 * persistent(rng, (count, 1), 2 * per_horizon) - 0.35**2)
    noise = volatility * (shocks(rng, (count, 1)) + 0.25 * shocks(rng, (count, 4))) / np.hypot(1, 0.25)
    returns = 0.15 * (noise / per_year**0.5 + np.array([0.5, 0.5 + gap, 0.5, 0.5]) / per_year)
    return compare_sizers(as_periods(returns, np.zeros(count), per_year, per_horizon), NO_STARTS)


def false_winners_and_power(runs, years, per_horizon):
    """How often equal sizers differ at 5%; the usual smallest gap that is stated; and how often that gap is found."""
    alike = [sizers_compared(seed, years, 0.0, per_horizon) for seed in range(runs)]
    gap = float(np.median([table.sort("p_value", "p_value_alone")["detectable"][0] for table in alike]))
    apart = [sizers_compared(runs + seed, years, gap, per_horizon).row(0, named=True) for seed in range(runs)]
    false_winners = np.mean([table["p_value"].min() <= 0.05 for table in alike])
    return false_winners, gap, np.mean([pair["p_value"] <= 0.05 and pair["difference"] > 0 for pair in apart])
