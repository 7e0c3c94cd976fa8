"""The named calibrators, and the named parts that they are made of."""

from typing import Literal, NamedTuple

from conformal_nt.conformal.calibrator import Calibrator
from conformal_nt.conformal.groups import ByGroup, ByRegime, BySymbol, Grouping, Pooled
from conformal_nt.conformal.levels import Aci, Fixed, Level, Tracking
from conformal_nt.conformal.scores import AbsoluteScore, QuantileScore, ScaledScore, Score
from conformal_nt.errors import InputError


class Recipe(NamedTuple):
    score: str = "absolute"
    pools: str = "all"
    level: str = "fixed"
    window: int = 0


PRESETS = {
    "adaptive": Recipe(score="scaled", level="tracking", window=756),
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
) -> Calibrator:
    """A named calibrator, with any of its parts replaced. A `window` of 0 keeps every score."""
    recipe = _named("calibrator", name, PRESETS)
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
    levels: dict[str, Level] = {"fixed": Fixed(), "aci": Aci(gamma), "tracking": Tracking(horizon)}
    return Calibrator(
        horizon,
        coverage,
        score=_named("score", score or recipe.score, scores),
        grouping=_named("pools", pools or recipe.pools, groupings),
        level=_named("level", level or recipe.level, levels),
        window=recipe.window if window is None else window,
        refresh=refresh,
    )


def _named[T](option: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise InputError(f"--{option}: expected one of {', '.join(known)}; the value is {name!r}")
    return known[name]
