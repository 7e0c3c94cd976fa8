"""The real sample that skfolio ships."""

import polars as pl

NOTICE = (
    "The prices are skfolio's sample of 20 S&P 500 stocks, 1990 to 2022, closes only. skfolio provides it for "
    "examples and tests: it is stale, and not for investment, trading or commercial use. All 20 survived, which "
    "flatters every return."
)


def sample_bars() -> pl.DataFrame:
    from skfolio.datasets import load_sp500_dataset  # takes a second to import

    closes = load_sp500_dataset()
    wide = pl.from_pandas(closes.rename_axis("timestamp").reset_index()).cast({"timestamp": pl.Date})
    return wide.unpivot(index="timestamp", variable_name="symbol", value_name="close").sort("timestamp", "symbol")
