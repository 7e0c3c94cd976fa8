import sqlite3
from contextlib import closing

import pytest

from conformal_nt.data.predictions import read_predictions
from tests.support.markets import table, write_registry


@pytest.fixture
def registry(tmp_path):
    """Still open in WAL mode, with the sets' lengths not yet in its main file."""
    write_registry(tmp_path, {"short": "ret", "whole": "ret"})
    for name, value in (("short", 1), ("whole", 2)):
        (tmp_path / "predictions" / name).mkdir(parents=True)
        table(prediction={"A": [value]}).write_parquet(tmp_path / "predictions" / name / "predictions.parquet")
    with closing(sqlite3.connect(tmp_path / "registry.db")) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            ALTER TABLE prediction_metrics ADD ic_n_days DEFAULT 2000;
            UPDATE prediction_metrics SET ic_n_days = 60, ic_mean = 0.2 WHERE prediction_hash = 'short';
        """)
        yield database


def test_only_the_sets_with_the_most_days_are_compared_even_while_the_log_is_written(tmp_path, registry):
    assert read_predictions(tmp_path).frame["prediction"].item() == 2


def test_a_registry_in_wal_mode_is_read_in_a_read_only_folder(tmp_path, registry):
    registry.close()
    tmp_path.chmod(0o555)
    try:
        assert read_predictions(tmp_path).frame["prediction"].item() == 2
    finally:
        tmp_path.chmod(0o755)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["predictions", "registry.db"]
