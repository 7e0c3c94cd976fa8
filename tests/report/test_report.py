import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import conformal_nt
from conformal_nt import InputError
from tests.support.markets import QUICK, noisy_predictions

CONTRACT = {
    "intervals": "timestamp symbol prediction lower upper actual",
    "weights": "timestamp sizer symbol weight",
    "fills": "timestamp sizer symbol quantity price fee",
    "actions": "timestamp sizer symbol kind quantity cash",
    "positions": "timestamp sizer symbol quantity weight",
    "equity": "timestamp sizer cash equity interest",
}


def test_the_run_folder_has_the_promised_files_and_reads_back(tmp_path, comparison):
    comparison.save(tmp_path)
    for name, columns in CONTRACT.items():
        table = pl.read_parquet(tmp_path / f"{name}.parquet")
        assert table.columns[: len(columns.split())] == columns.split()
        assert table.schema["timestamp"] == pl.Date
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {"sharpe", "sortino", "ann_return", "max_drawdown", "win_rate", "avg_turnover"} <= summary["sizers"][
        "score"
    ].keys()
    assert len(summary["inputs"]["bars"]["sha256"]) == 64
    assert conformal_nt.read_run(tmp_path).html() == (tmp_path / "report.html").read_text()


def test_a_run_replaces_only_an_earlier_run_of_its_own_kind(tmp_path, comparison, steady_market):
    (tmp_path / "notes.txt").write_text("mine")
    comparison.save(tmp_path)
    comparison.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="holds the results of `compare`"):
        conformal_nt.study(noisy_predictions(steady_market), out=tmp_path)
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(InputError, match="is not from a run"):
        comparison.save(tmp_path)


def test_a_failed_save_leaves_the_earlier_run_whole(tmp_path, comparison):
    comparison.save(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    broken = conformal_nt.Run(comparison.summary | {"verdict": "new"}, comparison.tables | {"growth": pl.DataFrame()})
    with pytest.raises(Exception, match="sizer"):
        broken.save(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_two_runs_that_finish_together_do_not_mix_their_files(tmp_path, market, comparison):
    runs = [comparison, conformal_nt.compare(market, **QUICK | {"top_k": 5})]
    for _ in range(6):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda run: run.save(tmp_path), runs))
        found = conformal_nt.read_run(tmp_path)
        (saved,) = (run for run in runs if run.summary["settings"] == found.summary["settings"])
        assert all(found.tables[name].equals(table) for name, table in saved.tables.items())


def test_the_demo_does_not_replace_a_users_own_run(tmp_path, comparison):
    comparison.save(tmp_path)
    with pytest.raises(InputError, match="holds the results of `compare`"):
        conformal_nt.demo(out=tmp_path)


def test_a_truncated_table_is_named(tmp_path, comparison):
    comparison.save(tmp_path)
    (tmp_path / "fills.parquet").write_bytes((tmp_path / "fills.parquet").read_bytes()[:900])
    with pytest.raises(InputError, match=r"fills\.parquet: cannot be read"):
        conformal_nt.read_run(tmp_path)


def test_a_notebook_gets_the_report_in_a_frame(comparison):
    shown = comparison._repr_html_()
    assert shown.startswith('<iframe srcdoc="&lt;!doctype html&gt;')
    assert comparison.verdict in repr(comparison)


def test_too_few_labels_for_any_bound_still_give_a_report_that_says_so(steady_market):
    run = conformal_nt.calibrate(noisy_predictions(steady_market).head(3), horizon=5)
    assert "No bounded interval has a resolved label yet" in run.html()
