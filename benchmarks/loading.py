"""How load time grows with ten times the rows: python -m benchmarks.loading"""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from conformal_nt.data.bars import read_bars


def panel(symbols: int, days: int = 1000) -> pl.DataFrame:
    row = np.arange(symbols * days)
    close = np.random.default_rng(0).uniform(10, 100, len(row)).round(2)
    return pl.DataFrame({"timestamp": row // symbols, "symbol": row % symbols, "close": close}).with_columns(
        pl.col("timestamp").cast(pl.Date), pl.col("symbol").cast(pl.String).str.zfill(5), open="close"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for kind, write in (("csv", pl.DataFrame.write_csv), ("parquet", pl.DataFrame.write_parquet)):
            file, seconds = Path(folder) / f"bars.{kind}", []
            for symbols in (100, 1000):
                write(panel(symbols), file)
                seconds.append(min(timeit.repeat(partial(read_bars, file), number=1, repeat=3)))
            small, large = seconds
            print(f"{kind}: 100,000 rows {small:.3f} s, 1,000,000 rows {large:.3f} s, ratio {large / small:.1f}")


if __name__ == "__main__":
    main()
