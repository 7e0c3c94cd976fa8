"""Run folders of every format. Their tables open as they are."""

from pathlib import Path

from conformal_nt.state.formats import RUN_FORMAT, require_readable
from conformal_nt.state.migrations.format_2 import Tree


def can_draw_again(summary: Tree, folder: Path) -> bool:
    """Today's page needs tables that a folder of format 1 lacks, so that one keeps the page that it has."""
    require_readable(folder, summary["run_format"], RUN_FORMAT)
    return bool(summary["run_format"] > 1)
