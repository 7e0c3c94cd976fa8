"""Where the names and the data are, in a grid of text that may have a title and footers."""

import re
from itertools import accumulate

from conformal_nt.data.parsing.columns import USUAL_NAMES, is_known, spelling
from conformal_nt.data.parsing.dates import looks_like_date
from conformal_nt.data.parsing.table import distinct_names, paired_name

HEAD_ROWS = 100
_NUMBER = re.compile(r"[-+]?\W?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_OF_A_TOTAL = r"account|portfolio|fund|grand|sub|net|overall|long|short|positions?|holdings|stocks|equit(?:y|ies)"
TOTAL = re.compile(
    rf"\W*(?:(?:{_OF_A_TOTAL})\W?){{0,2}}(?:totals?|(?-i:[Ss]um)|summe|gesamt)"
    rf"(?: (?:{_OF_A_TOTAL}|market|value|weights?|assets)){{0,2}}\W*",
    re.IGNORECASE,
)
TICKER = re.compile(r"[A-Z][-A-Z\d.=/]{0,9}")
# A name such as "IBM US Equity" or "Bank of America" is no remark.
_REMARK = re.compile(
    r"[#*`\u00a9].*|[^\W\d][^:]*:(?: .*)?|(?=.*\b[a-z]{2})\S+(?:\s+\S+){3,}|\S+(?:\s+\S+){5,}", re.DOTALL
)


def is_figure(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip("()%"))) or looks_like_date(cell)


def is_footer(row: list[str], usual: list[str]) -> bool:
    """Whether a row is surely a total or a remark, in a table whose rows of data are like `usual`.

    >>> data = ["2024-01-31", "SPY", "0.5"]
    >>> [is_footer(row, data) for row in (["Total", "", "1"], ["Source: our own", "", ""], ["", "SPY", "0.5"])]
    [True, True, False]
    """
    first, *others = [cell for cell in row if cell.strip("-\u2013\u2014")] or ["#"]
    if any(map(looks_like_date, row)) or any(map(TICKER.fullmatch, others)):
        return False
    if TOTAL.fullmatch(first):  # which may be a company's name, if its row is whole
        return any(map(looks_like_date, usual)) or len(others) + 1 < sum(map(bool, usual))
    is_one_sentence = not others or (others[-1].endswith(".") or first[0] == "#")  # split at its commas
    return (
        is_one_sentence
        and not any(map(is_figure, others))
        and _REMARK.fullmatch(" ".join((first, *others))) is not None
    )


def header_row(rows: list[list[str]]) -> int | None:
    """The row above the data that has the most usual names, or failing that the most cells."""
    above = rows[: next((at for at, row in enumerate(rows) if _is_dated(row) or _has_epoch(row)), len(rows))]
    # Only a dated table can have numbers for names, as the symbols of a wide one.
    is_name = bool if len(above) < len(rows) else lambda cell: bool(cell) and not is_figure(cell)
    counts = [(sum(map(is_known, row)), sum(map(is_name, row))) if len(row) > 1 else (0, 0) for row in above]
    # One usual name is no better than none: "Name, Prices" can be a title, and a wide table may have none.
    scores = [(known if known > 1 else 0, filled, known) for known, filled in counts]
    best = max(range(len(above)), key=lambda at: scores[at], default=None)
    return best if best is not None and scores[best][1] else None


def names_and_start(rows: list[list[str]], header: int) -> tuple[list[str], int, int]:
    """The columns' names, the first row of data, and how many rows of units or the like lie between."""
    data = next((at for at in range(header + 1, len(rows)) if _is_dated(rows[at])), None)
    if data is None:
        return distinct_names(rows[header]), header + 1, 0
    date_column = next(at for at, cell in enumerate(rows[data]) if looks_like_date(cell))
    for top in (header, header - 1):
        if 0 <= top < data - 1 and (names := _two_levels(rows[top], rows[top + 1], date_column)):
            return distinct_names(names), _first_values(rows, top + 2, data), 0
    start = _first_values(rows, header + 1, data)
    return distinct_names(rows[header]), start, sum(any(row) for row in rows[header + 1 : start])


def _is_dated(row: list[str]) -> bool:
    dates = [looks_like_date(cell) for cell in row]
    numbers = (_NUMBER.fullmatch(cell) for cell, is_date in zip(row, dates, strict=True) if not is_date)
    return len(row) > 1 and any(dates) and (dates[0] or any(numbers))


def _has_epoch(row: list[str]) -> bool:
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    return len(numbers) > 1 and not any(map(is_known, row)) and any(re.fullmatch(r"\d{9,19}", cell) for cell in numbers)


def _first_values(rows: list[list[str]], start: int, data: int) -> int:
    """A row that holds numbers is data even if its date is wrong, and must not be passed over."""
    return next(
        (at for at in range(start, data) if any(_NUMBER.fullmatch(cell) or looks_like_date(cell) for cell in rows[at])),
        data,
    )


def _two_levels(upper: list[str], lower: list[str], date_column: int) -> list[str] | None:
    """Names from a row of fields and a row of symbols, in either order, as yfinance writes them."""
    if not date_column < len(upper) == len(lower):
        return None
    # A merged cell holds its text once.
    upper = list(accumulate(upper, lambda last, cell: cell or last, initial=""))[1:]
    used = [at for at, cell in enumerate(lower) if cell and at != date_column]
    for fields, symbols in ((upper, lower), (lower, upper)):
        closes = [at for at in used if spelling(fields[at]) == "close"]
        labelled = spelling(symbols[date_column]).removesuffix("s") in USUAL_NAMES["symbol"]
        alone = not symbols[date_column] and not fields[date_column] and len({symbols[at] for at in used}) == 1
        if closes and all(symbols[at] for at in used) and (labelled or alone or len(closes) > 1):
            names = [paired_name(fields[at], symbols[at]) if at in used else "" for at in range(len(upper))]
            names[date_column] = "timestamp"
            return names
    return None
