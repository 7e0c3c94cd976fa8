"""The largest input that is read. 5,000 symbols for 30 years of seven-day weeks is 55 million rows."""

from conformal_nt.errors import InputError

LIMITS = {"rows": 60_000_000, "symbols": 50_000}


def check_limit(name: str, what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise InputError(
            f"{name}: at least {count:,} {what}, and the limit is {LIMITS[what]:,}. Use fewer symbols or years."
        )
