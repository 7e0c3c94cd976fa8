"""Size top-K portfolios in NautilusTrader from online conformal prediction intervals.

Names load when first used, so that importing the package, and `--help`, cost almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from conformal_nt.errors import InputError, RunError

if TYPE_CHECKING:
    from conformal_nt.data.bars import read_bars as read_bars
    from conformal_nt.data.check import check_bars as check_bars
    from conformal_nt.data.convert import convert_bars as convert_bars
    from conformal_nt.data.download import download_bars as download_bars
    from conformal_nt.data.simulated import simulate_bars as simulate_bars
    from conformal_nt.paper.commands import paper_init as paper_init
    from conformal_nt.paper.commands import paper_report as paper_report
    from conformal_nt.paper.commands import paper_run as paper_run
    from conformal_nt.paper.mirror import broker_adopt as broker_adopt
    from conformal_nt.paper.mirror import broker_connect as broker_connect
    from conformal_nt.paper.mirror import broker_sync as broker_sync
    from conformal_nt.paper.status import paper_status as paper_status
    from conformal_nt.report.run import Run as Run
    from conformal_nt.report.run import read_run as read_run
    from conformal_nt.research.compare import compare as compare
    from conformal_nt.research.compare import demo as demo
    from conformal_nt.research.online.panel_calibrator import PanelCalibrator as PanelCalibrator
    from conformal_nt.research.risk import risk as risk
    from conformal_nt.research.study import calibrate as calibrate
    from conformal_nt.research.study import study as study
    from conformal_nt.research.sweeps.sweep import sweep as sweep

_MODULES = {
    "research.compare": ("compare", "demo"),
    "data.bars": ("read_bars",),
    "data.check": ("check_bars",),
    "data.convert": ("convert_bars",),
    "data.download": ("download_bars",),
    "data.simulated": ("simulate_bars",),
    "paper.mirror": ("broker_adopt", "broker_connect", "broker_sync"),
    "research.online.panel_calibrator": ("PanelCalibrator",),
    "paper.commands": ("paper_init", "paper_report", "paper_run"),
    "paper.status": ("paper_status",),
    "report.run": ("Run", "read_run"),
    "research.risk": ("risk",),
    "research.study": ("calibrate", "study"),
    "research.sweeps.sweep": ("sweep",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = ["InputError", "RunError"]
__all__ += _HOMES


def _load(name: str) -> Any:
    from conformal_nt.settings.signatures import with_options_spelled_out

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if not isinstance(found, type):
        found = with_options_spelled_out(found)
        found.__module__ = __name__  # where a worker process will find it
    globals()[name] = found
    return found


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
