"""Migrations of what `PanelCalibrator.save` writes."""

import io

import numpy as np
import polars as pl

from conformal_nt.state.formats import PANEL_FORMAT, require_readable
from conformal_nt.state.migrations.format_2 import Tree


def upgraded_panel(saved: Tree, name: object) -> Tree:
    require_readable(name, saved["panel_format"], PANEL_FORMAT)
    if saved["panel_format"] > 1:
        return saved
    # Format 1 kept no stated returns among its last bars, and nothing of the size of its labels.
    feed, seen = saved["stream"]["feed"], io.BytesIO()
    added = dict.fromkeys(("return", "delisting_delay"), pl.lit(None, pl.Float64))
    pl.read_parquet(feed["recent"].tobytes()).with_columns(**added).write_parquet(seen)
    feed = feed | {"label_size": 0.0, "were_late": False, "unpriced": []}
    feed["recent"] = np.frombuffer(seen.getvalue(), np.uint8)
    return saved | {"answers": [], "stream": saved["stream"] | {"feed": feed}}
