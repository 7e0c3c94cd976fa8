"""How each kind of saved object has changed. A migration works on plain trees, and imports none of the classes.

The first step in a list takes version 1 to version 2, and so on. To change what a class saves, append a step.
"""

from collections.abc import Callable
from typing import Any

from conformal_nt.state.migrations.calibrators import STEPS as OF_CALIBRATORS
from conformal_nt.state.migrations.format_2 import STEPS as OF_TRADERS

MIGRATIONS: dict[str, list[Callable[[dict[str, Any]], dict[str, Any]]]] = OF_CALIBRATORS | OF_TRADERS
