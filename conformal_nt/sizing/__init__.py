"""Top-K selection, sizers, and the book that turns weights into orders. Nothing here knows of the engine."""

from conformal_nt.sizing.basket import Basket
from conformal_nt.sizing.sizers import SIZERS, LearningSizer, Sizer

__all__ = ["SIZERS", "Basket", "LearningSizer", "Sizer"]
