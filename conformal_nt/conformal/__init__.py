"""Online conformal intervals for a cross-section at a time. Nothing here knows of files or of the engine."""

from conformal_nt.conformal.calibrator import Calibrator
from conformal_nt.conformal.groups import ByGroup, ByRegime, BySymbol, Grouping, Pooled
from conformal_nt.conformal.levels import Aci, Fixed, Level, Tracking
from conformal_nt.conformal.presets import PRESETS, preset
from conformal_nt.conformal.scores import AbsoluteScore, Band, QuantileScore, ScaledScore, Score
from conformal_nt.conformal.sections import Forecast, Intervals

__all__ = [
    "PRESETS",
    "AbsoluteScore",
    "Aci",
    "Band",
    "ByGroup",
    "ByRegime",
    "BySymbol",
    "Calibrator",
    "Fixed",
    "Forecast",
    "Grouping",
    "Intervals",
    "Level",
    "Pooled",
    "QuantileScore",
    "ScaledScore",
    "Score",
    "Tracking",
    "preset",
]
