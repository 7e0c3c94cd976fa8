"""The backtest of the loss bound, beside RiskMetrics and historical simulation."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl
from scipy.special import bdtr, chdtrc, xlogy

from conformal_nt.analysis.bootstrap import LEVEL
from conformal_nt.analysis.cells import dates
from conformal_nt.analysis.coverage import REGIMES, STRESS, regimes_of
from conformal_nt.arrays import Bools, Floats, Ints
from conformal_nt.bounds.book_scale import shares_of_scale
from conformal_nt.bounds.loss_bound import LossBounds
from conformal_nt.forecast.history import History

METHODS = ("conformal", "RiskMetrics", "historical simulation")
BASEL_SESSIONS, BASEL_YELLOW, BASEL_RED = 250, 0.95, 0.9999
NOT_KEPT = "Not kept"
LEAST_EXPECTED = 2  # breaches, before a record can show that a bound holds
NORMAL = NormalDist()
TESTS = pl.Schema(
    {"sizer": pl.String, "level": pl.Float64, "method": pl.String, "sessions": pl.Int64, "breaches": pl.Int64}
    | dict.fromkeys(("breach_rate", "kupiec_p", "christoffersen_p", "loss_over_es", "pinball"), pl.Float64)
    | {"basel": pl.String}
)
GROUPS = pl.Schema(
    {"sizer": pl.String, "level": pl.Float64, "method": pl.String, "by": pl.String, "group": pl.String}
    | {"sessions": pl.Int64, "breach_rate": pl.Float64}
)


def risk_tables(
    bounds: Sequence[LossBounds], books: list[str], levels: Sequence[float], state: Floats
) -> dict[str, pl.DataFrame]:
    """`state` is the market's at each of `bounds`. All methods are judged on the same sessions: those with a position,
    a conformal bound and a known loss."""
    days = np.array([one.day for one in bounds])
    var, es, volatility, historical, past_losses = (np.array(field) for field in list(zip(*bounds, strict=True))[1:])
    loss = np.vstack((past_losses[1:], np.full(len(books), np.nan)))
    years = dates(days).dt.year().to_numpy()
    tests, groups = [], []
    for book, name in enumerate(books):
        for column, level in enumerate(levels):
            z, losses = NORMAL.inv_cdf(level), loss[:, book]
            methods = (
                (var[:, book, column], es[:, book, column]),
                (z * volatility[:, book], NORMAL.pdf(z) / (1 - level) * volatility[:, book]),
                (historical[:, book, column], np.full(len(days), np.nan)),
            )
            judged = (var[:, book, column] > 0) & np.isfinite(losses)
            members = {("year", str(year)): years == year for year in np.unique(years[judged]).tolist()}
            members |= {
                ("regime", regime): member
                for regime, member in zip((*REGIMES, STRESS), regimes_of(state, judged).T, strict=True)
            }
            for method, (bound, shortfall) in zip(METHODS, methods, strict=True):
                if judged.any():
                    tests.append(
                        (name, level, method, *_tested(losses[judged], bound[judged], shortfall[judged], 1 - level))
                    )
                    groups += [
                        (name, level, method, *key, *_rate((losses > bound)[judged & member]))
                        for key, member in members.items()
                        if (judged & member).any()
                    ]
    cells = var.size // len(days)
    risk = pl.DataFrame(
        {
            "timestamp": dates(days.repeat(cells)),
            "sizer": pl.Series(books).gather(np.tile(np.arange(len(books)).repeat(len(levels)), len(days))),
            "level": np.tile(levels, len(days) * len(books)),
            "var": var.ravel(),
            "es": es.ravel(),
            "loss": loss.repeat(len(levels)) + 0.0,
        },
        nan_to_null=True,
    )
    return {
        "risk": risk,
        "risk_tests": pl.DataFrame(tests, TESTS, orient="row").fill_nan(None),
        "risk_breaches": pl.DataFrame(groups, GROUPS, orient="row"),
    }


def shown_first(books: Iterable[str]) -> list[str]:
    """A headline speaks of the first of these, and a menu opens on it."""
    return sorted(dict.fromkeys(books), key=lambda name: name != "inverse-width")


def standing(breaches: int, sessions: int, level: float) -> str:
    """Whether a bound has held, in words."""
    allowed = 1 - level
    is_over = breaches > allowed * sessions
    if is_over and kupiec(breaches, sessions, allowed) < LEVEL:
        return NOT_KEPT
    if allowed * sessions < LEAST_EXPECTED:
        return "Too few to judge"
    return "Kept, within chance" if is_over else "Kept"


def risk_summary(tables: dict[str, pl.DataFrame], sizer: str) -> dict[str, Any]:
    """What to say of one book's bound, at its highest level, and the figures of every book's."""
    tests = tables["risk_tests"]
    own = tests.filter(pl.col("level") == pl.max("level").over("sizer"), sizer=sizer).rows_by_key(
        "method", named=True, unique=True
    )
    figures = {
        name: {str(row.pop("level")): row for row in rows.drop("sizer", "method").iter_rows(named=True)}
        for (name,), rows in tests.filter(method="conformal").partition_by("sizer", as_dict=True).items()
    }
    if not own:
        return {"text": "The loss bound has no record yet: it needs a position, and about 100 sessions of scores."} | {
            "sizers": figures
        }
    ours, theirs = own["conformal"], own["RiskMetrics"]
    kept = standing(ours["breaches"], ours["sessions"], ours["level"])
    text = (
        f"{kept}: the {100 * ours['level']:g}% loss bound of {sizer} was passed on {ours['breach_rate']:.1%} of "
        f"{ours['sessions']:,} sessions, for a target of {1 - ours['level']:.1%}. RiskMetrics' was passed on "
        f"{theirs['breach_rate']:.1%}."
    )
    if (ours["christoffersen_p"] or 1.0) < LEVEL:
        text += " The conformal bound's breaches cluster: one makes the next more likely."
    return {"text": text, "sizers": figures}


def next_session_text(tables: dict[str, pl.DataFrame], sizer: str) -> str:
    """One book's last bound, at its highest level; nothing if it has none."""
    last = tables["risk"].filter(sizer=sizer).sort("timestamp", "level").row(-1, named=True)
    if not last["var"]:
        return ""
    return (
        f"For the session after {last['timestamp']} the bound is a loss of {last['var']:.2%}, and a loss beyond it "
        f"is expected to be {last['es']:.2%}."
    )


def risk_shares(history: History, symbols: list[str], day: int, books: dict[str, tuple[Ints, Floats]]) -> pl.DataFrame:
    """Each position's part of the last bound. `books` has each one's slots and weights."""
    rows = [
        (name, symbols[slot], weight, share)
        for name, (slots, weights) in books.items()
        for slot, weight, share in zip(slots, weights, shares_of_scale(history, slots, weights), strict=True)
    ]
    schema = {"sizer": pl.String, "symbol": pl.String, "weight": pl.Float64, "share": pl.Float64}
    table = pl.DataFrame(rows, schema, orient="row").sort("sizer", "share", descending=[False, True])
    return table.select(dates([day] * table.height), pl.all())


def kupiec(breaches: int, sessions: int, rate: float) -> float:
    """The p-value of the number of breaches.

    Kupiec (1995), Techniques for Verifying the Accuracy of Risk Measurement Models.
    """
    return _chi_square(_likelihood(breaches, sessions, breaches / sessions) - _likelihood(breaches, sessions, rate))


def christoffersen(breached: Bools) -> float:
    """The p-value of breaches being independent of whether there was one the session before.

    Christoffersen (1998), Evaluating Interval Forecasts.
    """
    parts = [part for after in (False, True) if len(part := breached[1:][breached[:-1] == after])]
    if len(parts) < 2:
        return math.nan
    own = sum(_likelihood(int(part.sum()), len(part), float(part.mean())) for part in parts)
    return _chi_square(own - _likelihood(int(breached[1:].sum()), len(breached) - 1, float(breached[1:].mean())))


def traffic_light(breached: Bools, rate: float) -> str:
    """The Basel zone of the last 250 sessions. At 99% it is yellow from five breaches, and red from ten."""
    recent = breached[-BASEL_SESSIONS:]
    count = int(recent.sum())
    chance = bdtr(count, len(recent), rate)
    return "green" if chance < BASEL_YELLOW or not count else "yellow" if chance < BASEL_RED else "red"


def _tested(losses: Floats, bound: Floats, shortfall: Floats, rate: float) -> tuple[Any, ...]:
    breached = losses > bound
    count = int(breached.sum())
    over_shortfall = float(np.mean(losses[breached] / shortfall[breached])) if count and shortfall.all() else math.nan
    pinball = float(np.mean((losses - bound) * (breached - rate)))
    tests = kupiec(count, len(losses), rate), christoffersen(breached)
    return len(losses), count, count / len(losses), *tests, over_shortfall, pinball, traffic_light(breached, rate)


def _rate(breached: Bools | Ints) -> tuple[int, float]:
    return len(breached), np.count_nonzero(breached) / len(breached)


def _likelihood(breaches: int, sessions: int, rate: float) -> float:
    return float(xlogy(breaches, rate) + xlogy(sessions - breaches, 1 - rate))


def _chi_square(gain: float) -> float:
    """The p-value of a gain in log-likelihood from one more parameter."""
    return float(chdtrc(1, 2 * max(gain, 0.0)))
