import json
import subprocess
import sys

import polars as pl
import pytest

from conformal_nt.cli import main
from tests.support.markets import noisy_predictions


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, steady_market):
    monkeypatch.chdir(tmp_path)
    bars = steady_market.with_columns(pl.col("symbol").replace("S00", "A[bold]"))
    bars.write_csv("bars.csv")
    noisy_predictions(bars).write_parquet("predictions.parquet")

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["conformal-nt", *line.split()])
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main()
        return "".join(capsys.readouterr())

    return run


def test_the_command_line_wins_over_a_config_file_whose_paths_are_its_own(tmp_path, command):
    (tmp_path / "configs").mkdir()
    config = '\ufeffhorizon = 5\r\ntop-k = 2\r\nstart = 2000-06-01\r\npredictions = "../predictions.parquet"\r\n'
    (tmp_path / "configs/run.toml").write_text(config)
    shown = command(
        "compare bars.csv --config configs/run.toml --top-k 4 --sizers Equal,score --refresh Session --out run"
    )
    settings = json.loads((tmp_path / "run/summary.json").read_text())["settings"]
    assert (settings["horizon"], settings["top_k"], settings["start"]) == (5, 4, "2000-06-01")
    assert "whole universe" in shown


def test_calibrate_and_data_commands_show_their_results(tmp_path, command):
    assert "mondrian" in command("calibrate predictions.parquet --horizon 5 --versus mondrian --no-curve --out out")
    assert "[bold]" in command("data check bars.csv")
    assert "6,000 bars of 12" in command("data convert bars.csv --out bars.parquet")
    assert pl.read_parquet(tmp_path / "bars.parquet").height == 6000


def test_the_paper_commands_work_in_turn(command):
    assert "fill(s)" in command("paper init a.db bars.csv --sizer score --horizon 5 --start 2001-11-02")
    assert "0 new session(s)" in command("paper run a.db", status=4)
    assert "Orders for the next open" in command("paper status a.db")
    assert json.loads(command("paper status a.db --json --orders orders.csv"))["sizer"] == "score"
    assert "nothing to compare" in command("paper report a.db --out report")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare missing.csv --out run", "missing.csv: no such file"),
        ("compare bars.csv --horizon soon --out run", "--horizon: expected `int`"),
        ("compare bars.csv --config bars.csv --out run", "bars.csv: not valid TOML"),
        ("compare bars.csv --out bars.csv", "is a file"),
        ("compare bars.csv", "--out DIR is needed"),
        ("paper run nothing.db", "no such account"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(command, line, message):
    shown = command(line, status=2)
    assert message in shown
    assert shown.count("\n") == 1


@pytest.mark.parametrize(
    "arguments", ["--help", "compare --help", "compare x --topk 3", "calibrate x --top-k many --out y"]
)
def test_help_and_a_mistyped_option_import_no_numerical_library(arguments):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "conformal_nt", *arguments.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "pandas", "scipy", "nautilus_trader"}


def test_the_demo_runs_with_no_files_and_passes_on_the_samples_notice(tmp_path, command):
    assert "skfolio" in command("demo")
    summary = json.loads((tmp_path / "demo-run/summary.json").read_text())
    assert (summary["data"]["symbols"], summary["settings"]["top_k"]) == (20, 5)
    assert summary["calibrators"]["adaptive"]["coverage"] == pytest.approx(0.9, abs=0.005)
