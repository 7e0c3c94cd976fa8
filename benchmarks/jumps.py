"""How the rules for jumps fare on real bars: `python -m benchmarks.jumps BARS...`.

Splits that nothing states are planted at random, with and without a missing bar before them. Then the panel's own
news days are stretched to the same sizes, to see how many real moves would be erased.
"""

import sys

import numpy as np
import polars as pl

import conformal_nt

KEYS = ["timestamp", "symbol"]
RATIOS = [2, 3, 4, 5, 10, 20, 1 / 2, 1 / 3, 1 / 5, 1 / 10]
APART = 40  # sessions between two changes to one symbol
NEWS_MOVES, NEWS_VOLUME = 6, 2  # times the usual ones
PRICES = pl.col("^(open|high|low|close|adj_close)$")
PLACE = pl.int_range(pl.len()).over("symbol")


def planted_splits(bars: pl.DataFrame, *, after_a_gap: bool, count: int = 3000, seed: int = 0) -> dict[str, float]:
    """The shares that are repaired, that stop a book that holds them, and that are booked as gains or losses."""
    rng = np.random.default_rng(seed)
    places = bars.filter(PLACE >= APART, (PLACE + pl.col("symbol").rank("dense")) % APART == 0).select(KEYS)
    planted = places.sample(min(count, len(places)), seed=seed)
    planted = planted.with_columns(ratio=rng.choice(RATIOS, len(planted)))
    factor = pl.col("ratio").fill_null(1).cum_prod().over("symbol")
    changed = bars.join(planted, on=KEYS, how="left", maintain_order="left")
    changed = changed.filter(factor.log10().abs().cum_max().over("symbol") < 6)
    if after_a_gap:
        changed = changed.filter(pl.col("ratio").shift(-1).over("symbol").is_null())
    verdicts = _verdicts(changed.with_columns(PRICES / factor, pl.col("volume") * factor))
    repaired = verdicts.is_in(["change of scale"]).mean()
    stopped = verdicts.str.starts_with("stops").mean()
    return {"splits": len(verdicts), "repaired": repaired, "stopped": stopped, "booked": 1 - repaired - stopped}


def stretched_news(bars: pl.DataFrame, seed: int = 0) -> dict[str, float]:
    """The share of news days that is erased, once every price of the bar is moved further from the last close."""
    last = pl.col("close").shift().over("symbol")
    move, volume = (pl.col("close") / last).log(), pl.col("volume")
    usual_move, usual_volume = (one.rolling_median(21).shift().over("symbol") for one in (move.abs(), volume))
    is_news = (move.abs() > NEWS_MOVES * usual_move) & (volume > NEWS_VOLUME * usual_volume) & (move.abs() < 0.25)
    bars = bars.with_columns(is_news=is_news.fill_null(False), move=move, last=last, block=PLACE // APART)
    is_chosen = pl.col("is_news") & (pl.col("is_news").cum_sum().over("symbol", "block") == 1)
    is_chosen &= pl.col("block") % 2 == 1
    sizes = np.abs(np.log(np.random.default_rng(seed).choice(RATIOS, len(bars))))
    bars = bars.with_columns(ratio=pl.when(is_chosen).then(pl.Series(sizes) / pl.col("move").abs()))

    stretch = pl.col("ratio").fill_null(1) - 1
    level = (stretch * pl.col("move").fill_null(0)).cum_sum().shift(fill_value=0).over("symbol")
    bars = bars.filter(level.abs().cum_max().over("symbol") < 14).drop("adj_close", strict=False)
    changed = bars.with_columns(PRICES * (PRICES / pl.col("last")).fill_null(1).pow(stretch) * level.exp())
    verdicts = _verdicts(changed)
    erased = verdicts.is_in(["change of scale", "bad close"]).mean()
    return {"news days": len(verdicts), "erased": erased, "stopped": verdicts.str.starts_with("stops").mean()}


def _verdicts(changed: pl.DataFrame) -> pl.Series:
    """What a run makes of each row that has a `ratio`."""
    jumps = conformal_nt.check_bars(changed.select(*KEYS, PRICES, "volume")).jumps
    return changed.drop_nulls("ratio").join(jumps, on=KEYS, how="left")["verdict"].fill_null("real")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        panel = conformal_nt.read_bars(path).frame
        for name, shares in (
            ("splits", planted_splits(panel, after_a_gap=False)),
            ("splits after a gap", planted_splits(panel, after_a_gap=True)),
            ("news", stretched_news(panel)),
        ):
            print(path, name, {key: round(value, 4) for key, value in shares.items()})
