"""Selection, sizers and limits: a cross-section in, weights out. Nothing here knows of the engine."""

from conformal_nt.sizing.basket import Basket
from conformal_nt.sizing.sizers import SIZERS, LearningSizer, Sizer

__all__ = ["SIZERS", "Basket", "LearningSizer", "Sizer"]
