import re

import polars as pl
import pytest

import conformal_nt
from tests.support.errors import refused
from tests.support.markets import QUICK, noisy_predictions, write_registry

GRID = """
predictions = "predictions.parquet"
horizon = 5
[grid]
calibrator = ["split", "mondrian"]
cost-bps = [0, 20]
sizers = ["equal", "score"]
"""


@pytest.fixture
def grid(tmp_path, steady_market):
    noisy_predictions(steady_market).write_parquet(tmp_path / "predictions.parquet")
    (tmp_path / "grid.toml").write_text(GRID)
    return tmp_path / "grid.toml"


def test_cells_equal_single_runs_resume_from_the_cache_and_are_never_stale(tmp_path, grid, steady_market):
    first = conformal_nt.sweep(grid, out=tmp_path / "out", jobs=1)
    single = conformal_nt.study(tmp_path / "predictions.parquet", horizon=5, calibrator="mondrian", cost_bps=20)
    trial = first.cells.filter(cell="calibrator=mondrian cost_bps=20", sizer="score").row(0, named=True)
    assert first.cells.height == 8
    assert trial["sharpe"] == pytest.approx(single.summary["sizers"]["score"]["net"]["sharpe"])

    next((tmp_path / "out/cache").glob("*.json")).unlink()
    resumed = conformal_nt.sweep(grid, out=tmp_path / "out")
    assert resumed.summary["cells_from_cache"] == 3
    assert resumed.cells.equals(first.cells)

    noisy_predictions(steady_market, seed=1).write_parquet(tmp_path / "predictions.parquet")
    assert conformal_nt.sweep(grid, out=tmp_path / "out", jobs=1).summary["cells_from_cache"] == 0


def test_engine_cells_share_one_forecast_and_a_failed_cell_loses_no_other(tmp_path, market, comparison):
    axes = {"data": [{"name": "simulated", "bars": market}], "top_k": [3, 5, 0], "cash": [1e6, 1]}
    run = conformal_nt.sweep({"horizon": 5, "min_train": 30, "size_step": 1, "grid": axes}, out=tmp_path, jobs=1)
    assert len(list(tmp_path.glob("cache/*.parquet"))) == 1
    assert len(run.summary["failed"]) == 4
    assert "buys not one size step" in run.summary["failed"]["data=simulated top_k=3 cash=1"]
    found = dict(run.cells.filter(cell="data=simulated top_k=3 cash=1000000.0").select("sizer", "sharpe").rows())
    assert found == pytest.approx({name: one["sharpe"] for name, one in comparison.summary["sizers"].items()})


def test_the_choice_never_sees_the_holdout(tmp_path, steady_market):
    later = pl.col("timestamp") >= pl.date(2001, 5, 1)
    changed = pl.concat(
        [steady_market.filter(~later), conformal_nt.simulate_bars(12, 500, seed=5, churn=0).filter(later)]
    )
    table = QUICK | {"mode": "study", "jumps": "real", "grid": {"data": [{"bars": steady_market}, {"bars": changed}]}}
    run = conformal_nt.sweep(table, out=tmp_path, holdout="2001-05-01", jobs=1)
    one, other = (run.cells.filter(cell=f"data={number}").drop("cell") for number in (1, 2))
    assert one.drop("per_year").equals(other.drop("per_year"))
    assert run.summary["holdout"]["periods"] > 20
    assert "On the holdout" in run.verdict


def test_more_trials_deflate_the_same_sharpe_ratio():
    from conformal_nt.research.sweeps.ranking import ranked

    def best(count):
        shared = {"per_year": 12, "periods": 120, "baseline": "equal", "difference": 1, "p_value": 0.01, "warnings": []}
        trials = [
            shared | {"sharpe": ratio, "edges": [{"ratio": ratio / 12**0.5, "skew": 0, "kurtosis": 3}] * 2}
            for ratio in [0.8, 0.0] * (count // 2)
        ]
        return ranked(trials, count).row(0, named=True)

    assert best(2)["deflated"] > 0.9 > 0.5 > best(100)["deflated"]
    assert (best(2)["p_value"], best(100)["p_value"]) == (0.02, 1.0)


def test_a_changed_plugin_misses_the_cache_and_a_crash_costs_one_cell(tmp_path, grid, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "import os\nclass Mine:\n    def weights(self, basket):\n        return basket.prediction * 0 + {}\n"
    table = {"predictions": "predictions.parquet", "horizon": 5, "grid": {"sizers": [["sweep_plugin:Mine"], ["equal"]]}}
    (tmp_path / "sweep_plugin.py").write_text(source.format("0.1"))
    assert not conformal_nt.sweep(table, out="out", jobs=1).summary["failed"]
    (tmp_path / "sweep_plugin.py").write_text(source.format("os._exit(1)"))
    assert conformal_nt.sweep(table, out="out").summary["failed"] == {"sizers=sweep_plugin:Mine": "its process died"}


def test_a_dask_cluster_gives_the_same_results(tmp_path, market, comparison):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        table = QUICK | {"bars": market, "grid": {"cost_bps": [5, 10, 20]}}
        run = conformal_nt.sweep(table, out=tmp_path, scheduler=cluster.scheduler_address)
    assert not run.summary["failed"]
    assert run.cells.filter(cell="cost_bps=5", sizer="equal")["sharpe"].item() == pytest.approx(
        comparison.summary["sizers"]["equal"]["sharpe"]
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"bars": "x"}, r"needs a \[grid\] table"),
        ({"bars": "x", "grid": {"top_k": 3}}, "must be a list"),
        ({"bars": "x", "grid": {"topk": [3]}}, "did you mean --top-k"),
        ({"bars": "x", "grid": {"top_k": [3]}}, "every cell failed.*no such file"),
        ({"bars": "x", "grid": {name: list(range(10)) for name in "abcde"}}, "100,000 cells"),
    ],
)
def test_a_bad_grid_is_refused_with_the_cause(tmp_path, table, message):
    with refused(message):
        conformal_nt.sweep(table, out=tmp_path)


def test_each_label_of_a_run_log_is_cached_under_its_own_predictions(tmp_path, steady_market):
    def write(name, seed):
        (tmp_path / "log/predictions" / name).mkdir(parents=True, exist_ok=True)
        noisy_predictions(steady_market, seed=seed).write_parquet(
            tmp_path / "log/predictions" / name / "predictions.parquet"
        )

    write("a", 0)
    write("b", 1)
    write_registry(tmp_path / "log", {"a": "a", "b": "b"})
    table = {"predictions": tmp_path / "log", "horizon": 5, "grid": {"label": ["a", "b"]}}
    conformal_nt.sweep(table, out=tmp_path / "out", jobs=1)
    write("b", 2)
    assert conformal_nt.sweep(table, out=tmp_path / "out", jobs=1).summary["cells_from_cache"] == 1


@pytest.mark.parametrize(
    ("skill", "said"), [(0, "does not stand clear"), (0.012, "stands clear"), (0.1, "^Probable leakage")]
)
def test_a_sweep_tells_a_rising_market_from_skill_and_skill_from_a_leak(tmp_path, skill, said):
    bars = conformal_nt.simulate_bars(14, 900, seed=1, churn=0)
    rising = bars.with_columns(pl.col("close") * 1.002 ** pl.col("timestamp").rank("dense"))
    predictions = noisy_predictions(rising, skill=skill)
    table = {"predictions": predictions, "horizon": 5, "sizers": "equal", "grid": {"top_k": [3, 6]}}
    run = conformal_nt.sweep(table, out=tmp_path, jobs=1)
    assert run.cells["sharpe"].min() > 2
    assert re.search(said, run.verdict)
    assert (run.cells["warnings"].list.len() > 0).all() == (skill == 0.1)
