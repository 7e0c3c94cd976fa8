"""Daily bars from Yahoo Finance, through the optional yfinance package."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path

from conformal_nt.data.convert import convert_bars
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.errors import InputError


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
    first = _day("--start", start or date(1970, 1, 2))
    last = _day("--end", end or date.today() - timedelta(days=1))
    if first > last:
        raise InputError(f"--start must not be after --end; the values are {first} and {last}")
    try:
        import yfinance
    except ImportError:
        raise InputError("downloading needs yfinance: install it, or this package's `download` extra") from None

    frame = yfinance.download(
        wanted, start=str(first), end=str(last + timedelta(days=1)), auto_adjust=False, ignore_tz=True, progress=False
    )
    found = [] if frame is None or frame.empty else frame["Close"].dropna(axis="columns", how="all").columns
    if missing := [symbol for symbol in wanted if symbol not in found]:
        raise InputError(
            f"Yahoo Finance gave no bars for {', '.join(missing)} from {first} to {last}. Check the spelling and "
            "the connection."
        )
    return convert_bars(frame, out)


def _day(flag: str, value: date | str) -> date:
    try:
        return datetime.fromisoformat(str(value)).date()
    except ValueError:
        raise InputError(f"{flag}: expected a date such as 2024-01-31; the value is {value!r}") from None
