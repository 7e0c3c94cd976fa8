"""`risk` against GJR-GARCH from `arch` on the same reweighted history, and its cost per session as history grows.

python -m benchmarks.risk
"""

import numpy as np
import polars as pl
from arch import arch_model

import conformal_nt
from benchmarks.timing import in_turn, seconds, show

SYMBOLS, YEAR, MEMORY, EVERY = 60, 252, 1000, 21


def market(years: int) -> tuple[pl.DataFrame, pl.DataFrame, np.ndarray]:
    """Bars, a monthly long-short book as a wide table, and the daily returns."""
    bars = conformal_nt.simulate_bars(SYMBOLS, years * YEAR, seed=16, churn=0)
    closes = bars.pivot("symbol", index="timestamp", values="close")
    dates = closes["timestamp"][YEAR::EVERY]
    weights = np.random.default_rng(0).normal(0.01, 0.02, (len(dates), SYMBOLS))
    book = pl.DataFrame(weights, closes.columns[1:]).insert_column(0, dates)
    return bars, book, np.nan_to_num(closes.select(pl.exclude("timestamp").pct_change()).to_numpy())


def garch(book: pl.DataFrame, returns: np.ndarray, every: int) -> np.ndarray:
    """The 99% bound, from a fit a year and the past residuals' quantile.

    The weights are replayed and filtered `every` so many sessions: 1 is what a daily job does. Anything more takes the
    sessions until then in one pass, which only a backtest can, and only while the weights stay the same.
    """
    weights, bounds = book.drop("timestamp").to_numpy(), []
    for today in range(YEAR, len(returns), every):
        first = max(today + 1 - MEMORY, 0)
        replayed = 100 * returns[first : today + every] @ weights[(today - YEAR) // EVERY]
        model, known = arch_model(replayed, mean="Zero", p=1, o=1, q=1, rescale=False), today + 1 - first
        if today % YEAR == 0:
            fitted = model.fit(last_obs=known, disp="off", show_warning=False).params
        filtered = model.fix(fitted)
        variance = filtered.forecast(horizon=1, start=known - 1).variance.to_numpy()[:, 0]
        bounds += list(-np.quantile(filtered.std_resid[:known], 0.01) * np.sqrt(variance) / 100)
    return np.array(bounds)


def main() -> None:
    (bars, book, returns), (long_bars, long_book, _) = market(20), market(100)
    jobs = {
        "risk": lambda: seconds(lambda: conformal_nt.risk(book, bars)),
        "long": lambda: seconds(lambda: conformal_nt.risk(long_book, long_bars)),
        "daily": lambda: seconds(lambda: garch(book, returns, 1)),
        "monthly": lambda: seconds(lambda: garch(book, returns, EVERY)),
    }
    times = in_turn(jobs, 3)
    show("risk / GJR-GARCH filtered each session, 20 years x 60 symbols", times["risk"], times["daily"])
    show("risk / GJR-GARCH filtered once for each set of weights", times["risk"], times["monthly"])
    show("risk, a session in 100 years / in 20", times["long"] / YEAR * 10, times["risk"] / YEAR * 50, "ms")


if __name__ == "__main__":
    main()
