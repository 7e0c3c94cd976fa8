"""Selections, sizers and limits: a cross-section in, weights out."""

from conformal_nt.sizing.basket import Basket
from conformal_nt.sizing.selections import SELECTIONS, Candidates, Selection
from conformal_nt.sizing.sizers import SIZERS, LearningSizer, Sizer

__all__ = ["SELECTIONS", "SIZERS", "Basket", "Candidates", "LearningSizer", "Selection", "Sizer"]
