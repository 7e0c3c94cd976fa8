"""A seeded market with regimes, fat tails, listings and delistings."""

import math

import numpy as np
import polars as pl

REGIME_VOLATILITY = np.array([0.7, 1.0, 2.2])
REGIME_SHARES = (0.45, 0.4, 0.15)
REGIME_SESSIONS = 60
TAIL_DEGREES = 4


def simulate_bars(symbols: int = 20, sessions: int = 1000, *, seed: int = 0, churn: float = 0.2) -> pl.DataFrame:
    """Daily bars on weekdays from 2000. About a share `churn` of the symbols list late, and as many are delisted.

    Returns have one market factor and no predictable part beyond a constant drift.

    >>> simulate_bars(3, 10, churn=0).shape
    (30, 7)
    """
    rng = np.random.default_rng(seed)

    def shocks(columns: int) -> np.ndarray:
        return rng.standard_t(TAIL_DEGREES, (sessions, columns)) / math.sqrt(TAIL_DEGREES / (TAIL_DEGREES - 2))

    spell = (rng.random(sessions) < 1 / REGIME_SESSIONS).cumsum()
    regime = rng.choice(REGIME_VOLATILITY, spell[-1] + 1, p=REGIME_SHARES)[spell, None]
    volatility = regime * np.exp(rng.normal(np.log(0.012), 0.5, symbols))
    returns = 3e-4 + volatility * (0.6 * shocks(1) + 0.8 * shocks(symbols))
    close = rng.uniform(20, 200, symbols) * np.exp(returns.cumsum(0))
    opened = close * np.exp(-0.7 * returns + 0.3 * volatility * rng.standard_normal(close.shape))
    reach = np.exp(0.5 * volatility * rng.random(close.shape))

    first = np.where(rng.random(symbols) < churn, rng.integers(0, sessions // 2 + 1, symbols), 0)
    last = np.where(rng.random(symbols) < churn, rng.integers(sessions // 2, sessions, symbols), sessions)
    first[0], last[0] = 0, sessions  # so that every session has a bar
    session = np.arange(sessions)[:, None]
    listed = (session >= first) & (session <= last)
    rows, columns = listed.nonzero()
    names = pl.Series([f"S{number:0{len(str(symbols))}}" for number in range(symbols)])
    return pl.DataFrame(
        {
            "timestamp": np.busday_offset("2000-01-03", np.arange(sessions))[rows],
            "symbol": names.gather(columns),
            "open": opened[listed],
            "high": (np.maximum(opened, close) * reach)[listed],
            "low": (np.minimum(opened, close) / reach)[listed],
            "close": close[listed],
            "volume": np.ceil(rng.lognormal(14, 0.5, len(rows))),
        }
    )
