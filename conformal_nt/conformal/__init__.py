"""Online conformal intervals for a cross-section at a time. Nothing here knows of files or of the engine."""

from conformal_nt.conformal.calibrator import Calibrator
from conformal_nt.conformal.dtaci import DtAci
from conformal_nt.conformal.groups import ByGroup, ByRegime, BySymbol, Grouping, Pooled
from conformal_nt.conformal.levels import Aci, Fixed, Level, ProbingLevel, Tracking
from conformal_nt.conformal.presets import PRESETS, preset
from conformal_nt.conformal.score_limits import CURVE_LEVELS, Tally
from conformal_nt.conformal.scores import AbsoluteScore, Band, QuantileScore, ScaledScore, Score
from conformal_nt.conformal.sections import Bounds, Forecast, Intervals
from conformal_nt.conformal.tails import TAILS, Tail

__all__ = [
    "CURVE_LEVELS",
    "PRESETS",
    "TAILS",
    "AbsoluteScore",
    "Aci",
    "Band",
    "Bounds",
    "ByGroup",
    "ByRegime",
    "BySymbol",
    "Calibrator",
    "DtAci",
    "Fixed",
    "Forecast",
    "Grouping",
    "Intervals",
    "Level",
    "Pooled",
    "ProbingLevel",
    "QuantileScore",
    "ScaledScore",
    "Score",
    "Tail",
    "Tally",
    "Tracking",
    "preset",
]
