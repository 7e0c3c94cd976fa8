"""Daily bars from Yahoo Finance, through the optional yfinance package."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from conformal_nt.data.convert import check_target, convert_bars
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.errors import InputError, option

_COLUMNS = {name.title(): name for name in ("open", "high", "low", "close", "volume")}
_COLUMNS |= {"Adj Close": "adj_close", "Dividends": "dividend", "Stock Splits": "split"}


def download_bars(
    symbols: str | Sequence[str], out: str | Path, start: date | str | None = None, end: date | str | None = None
) -> Loaded:
    """Save the symbols' quoted and adjusted bars, as `convert_bars` does. `end` is included, and is yesterday by
    default, because today's bar may be unfinished. Nothing is written unless every symbol has bars.
    """
    given = symbols if isinstance(symbols, str) else " ".join(symbols)
    wanted = sorted(set(given.replace(",", " ").upper().split()))
    if not wanted:
        raise InputError("name at least one symbol to download")
    first = _day("start", start or date(1970, 1, 2))
    last = _day("end", end or date.today() - timedelta(days=1))
    if first > last:
        raise InputError(f"{option('start')} must not be after {option('end')}; the values are {first} and {last}")
    try:
        import yfinance
    except ImportError:
        raise InputError("downloading needs yfinance: install it, or this package's `download` extra") from None

    check_target(Path(out).expanduser())
    frames, currencies, unadjusted = [], {}, []
    for symbol in wanted:  # one at a time, because yfinance.download hides the currency and the cause of a failure
        ticker = yfinance.Ticker(symbol)
        try:  # up to today, because later splits have rescaled earlier prices
            history = ticker.history(start=str(first), auto_adjust=False, actions=True)
        except yfinance.exceptions.YFRateLimitError:
            raise InputError(f"Yahoo Finance's rate limit was reached at {symbol}. Try again later.") from None
        except (OSError, yfinance.exceptions.YFException) as error:
            raise InputError(f"Yahoo Finance could not be asked for {symbol}: {error}") from None
        if history.empty or (frame := _as_quoted(history).filter(pl.col("timestamp") <= last)).is_empty():
            raise InputError(
                f"Yahoo Finance gave no bars for {symbol} from {first} to {last}. Check its spelling and your network."
            )
        currencies[ticker.history_metadata.get("currency")] = symbol
        if len(currencies) > 1:
            both = " and ".join(f"{symbol} is in {currency}" for currency, symbol in currencies.items())
            raise InputError(f"a run has one currency, but {both}. Download each currency to a file of its own.")
        if frame["adj_close"][0] is None or ((frame["adj_close"] <= 0) & (frame["close"] > 0)).any():
            unadjusted.append(symbol)
            frame = frame.with_columns(adj_close=pl.lit(None, pl.Float64))
        frames.append(frame.with_columns(symbol=pl.lit(symbol)))
    bars = convert_bars(pl.concat(frames), out)
    if unadjusted:
        bars.note(f"Yahoo's Adj Close is unusable for {', '.join(unadjusted)}; splits and dividends stand in for it.")
    return bars


def _as_quoted(history: Any) -> pl.DataFrame:
    """Yahoo's prices, volumes and dividends are all restated for later splits. Undo that."""
    columns = {name: history[given].to_numpy(float) for given, name in _COLUMNS.items()}
    frame = pl.DataFrame({"timestamp": list(history.index.date), **columns}, nan_to_null=True)
    split, fall = pl.col("split").fill_null(0).replace(0, 1), pl.col("close").forward_fill().shift() / pl.col("close")
    missed = (split.log().abs() > 0.3) & ((fall / split).log().abs() < fall.log().abs())  # the close still jumps
    later = pl.when(missed).then(1).otherwise(split).cum_prod(reverse=True).shift(-1, fill_value=1)
    prices = pl.col("open", "high", "low", "close", "dividend")
    frame = frame.with_columns(prices * later, pl.col("volume") / later, split)
    return frame.filter(pl.col("close").is_not_null().cum_max())


def _day(name: str, value: date | str) -> date:
    try:
        return datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise InputError(f"{option(name)}: expected a date such as 2024-01-31; the value is {value!r}") from None
