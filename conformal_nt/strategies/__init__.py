"""The NautilusTrader strategy and its config."""

from conformal_nt.strategies.config import ConformalStrategyConfig
from conformal_nt.strategies.strategy import ConformalStrategy

__all__ = ["ConformalStrategy", "ConformalStrategyConfig"]
