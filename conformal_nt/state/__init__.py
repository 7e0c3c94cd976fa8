"""Saved state: named fields, their versions, and the migrations between them. Nothing is ever pickled."""

from conformal_nt.state.archive import pack, unpack
from conformal_nt.state.fields import Stateful, record

__all__ = ["Stateful", "pack", "record", "unpack"]
