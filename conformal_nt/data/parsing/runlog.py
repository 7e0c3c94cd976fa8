"""The choice of one set of predictions from a *Machine Learning for Trading* run log."""

import sqlite3
from contextlib import closing
from pathlib import Path

from conformal_nt.errors import InputError, option
from conformal_nt.settings.reading import ReadOptions

_VALIDATION_SETS = """
    SELECT m.*, t.family, t.label, t.config_name,
        EXISTS (SELECT 1 FROM fold_metrics f WHERE f.prediction_hash = p.prediction_hash AND f.ic IS NULL) AS broken
    FROM prediction_sets p
    JOIN training_runs t ON t.training_hash = p.training_hash
    JOIN prediction_metrics m ON m.prediction_hash = p.prediction_hash
    WHERE p.split = 'validation'
    ORDER BY p.prediction_hash
"""


def registry_of(source: object) -> Path | None:
    """The registry, if `source` is a run log, its registry or the case study that holds it."""
    if not isinstance(source, str | Path):
        return None
    path = Path(source).expanduser()
    places = (path, path / "registry.db", path / "run_log" / "registry.db")
    return next((place for place in places if place.name == "registry.db" and place.is_file()), None)


def best_predictions(registry: Path, options: ReadOptions) -> tuple[Path, str]:
    """The file of the full-length validation set with the highest IC and one in every fold, and a sentence on it."""
    # In WAL mode even a reader writes beside the file, unless it is immutable; but then a pending log goes unread.
    pending = Path(f"{registry.resolve()}-wal")
    mode = "mode=ro" if pending.exists() and pending.stat().st_size else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{registry.resolve().as_uri()}?{mode}", uri=True)) as database:
            database.row_factory = sqlite3.Row
            sets = [dict(row) for row in database.execute(_VALIDATION_SETS)]
    except sqlite3.Error as error:
        raise InputError(f"{registry}: cannot be read as a run log's registry: {error}") from None

    for column, wanted in (("label", options.label), ("family", options.family)):
        known = sorted({str(row[column]) for row in sets})
        if wanted is not None:
            sets = [row for row in sets if row[column] == wanted]
            if not sets:
                others = ", ".join(known) or "none"
                raise InputError(f"{registry}: no validation set has {option(column, wanted)}; there are: {others}")
        elif column == "label" and len(known) > 1:
            raise InputError(f"{registry}: choose one of its labels with {option('label')}: {', '.join(known)}")

    for row in sets:
        row["ic"] = row.get("ic_mean") if row.get("ic_mean_daily") is None else row["ic_mean_daily"]
    usable = [row for row in sets if isinstance(row["ic"], int | float) and not row["broken"]]
    if not usable:
        raise InputError(f"{registry}: none of the {len(sets)} validation sets has an IC in every fold")
    most_days = max(row.get("ic_n_days") or 0 for row in usable)  # an IC over fewer days is not comparable
    usable = [row for row in usable if (row.get("ic_n_days") or 0) == most_days]
    best = max(usable, key=lambda row: row["ic"])
    folder = str(best["prediction_hash"])
    file = registry.parent / "predictions" / folder / "predictions.parquet"
    if Path(folder).name != folder or folder == ".." or not file.is_file():
        raise InputError(f"{registry}: the best validation set is {folder}, but the run log has no {file}")
    return file, (
        f"The predictions are {best['family']}/{best['config_name']} for {best['label']} ({folder}), chosen from "
        f"{len(usable)} in the run log for the highest validation IC, {best['ic']:.4f}. The choice saw these same "
        "dates, so all results are conditional on it."
    )
