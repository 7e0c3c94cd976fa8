"""The named calibrators, and the named parts that they are made of."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from conformal_nt.conformal.calibrator import Calibrator
from conformal_nt.conformal.dtaci import DtAci
from conformal_nt.conformal.groups import ByGroup, ByRegime, BySymbol, Grouping, Pooled
from conformal_nt.conformal.levels import Aci, Fixed, Level, Tracking
from conformal_nt.conformal.scores import AbsoluteScore, QuantileScore, ScaledScore, Score
from conformal_nt.conformal.tails import Tail
from conformal_nt.errors import InputError, option


class Recipe(NamedTuple):
    score: str = "absolute"
    pools: str = "all"
    level: str = "fixed"
    window: int = 0
    histogram: int = 0
    """The memory of a histogram that replaces the pool, while the score and the pools are the recipe's own."""


PRESETS = {
    "adaptive": Recipe(score="scaled", level="tracking", window=756, histogram=5040),
    "split": Recipe(),
    "mondrian": Recipe(pools="symbol"),
    "aci": Recipe(level="aci"),
    "mondrian-aci": Recipe(pools="symbol", level="aci"),
    "regime": Recipe(pools="regime"),
    "cqr": Recipe(score="quantile"),
}


def preset(
    name: str,
    horizon: int,
    coverage: float = 0.9,
    *,
    refresh: Literal["session", "fold"] = "session",
    gamma: float = 0.01,
    score: str | None = None,
    pools: str | None = None,
    level: str | None = None,
    window: int | None = None,
    tail: Tail = "both",
    levels: Iterable[float] = (),
    curve: bool = True,
) -> Calibrator:
    """A named calibrator, with any of its parts replaced.

    Args:
        name: One of `PRESETS`.
        gamma: The step of the `aci` level control.
        score: `"absolute"`, `"scaled"` or `"quantile"`.
        pools: `"all"`, `"symbol"`, `"regime"` or `"group"`.
        level: `"fixed"`, `"aci"`, `"dtaci"` or `"tracking"`.
        window: How many sessions of scores to keep. 0 keeps them all.

    The other arguments are those of `Calibrator`.

    >>> preset("mondrian", horizon=5, level="dtaci", tail="lower").recipe["pools"]
    'symbol'
    """
    recipe = _named("calibrator", name, PRESETS)
    score, pools = score or recipe.score, pools or recipe.pools
    histogram = bool(recipe.histogram) and (score, pools) == (recipe.score, recipe.pools)
    if window is None:
        window = recipe.histogram if histogram else recipe.window
    scores: dict[str, Score] = {
        "absolute": AbsoluteScore(),
        "scaled": ScaledScore(horizon),
        "quantile": QuantileScore(),
    }
    groupings: dict[str, Grouping] = {
        "all": Pooled(),
        "symbol": BySymbol(),
        "regime": ByRegime(horizon),
        "group": ByGroup(),
    }
    controls: dict[str, Level] = {"fixed": Fixed(), "aci": Aci(gamma), "dtaci": DtAci(), "tracking": Tracking(horizon)}
    return Calibrator(
        horizon,
        coverage,
        score=_named("score", score, scores),
        grouping=_named("pools", pools, groupings),
        level=_named("level", level or recipe.level, controls),
        window=window,
        refresh=refresh,
        tail=tail,
        levels=levels,
        histogram=histogram,
        curve=curve,
    )


def _named[T](keyword: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise InputError(f"{option(keyword)}: expected one of {', '.join(known)}; the value is {name!r}")
    return known[name]
