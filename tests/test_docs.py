"""The examples, and the code in the docs, as a reader would run them."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import nbclient
import nbformat
import polars as pl
import pytest
import typer.main

import conformal_nt
from conformal_nt.cli import main
from conformal_nt.cli.app import app
from tests.support.markets import as_futures, noisy_predictions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(python|sh|toml)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_prints_its_result(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert re.search("sizer|equity", capsys.readouterr().out)


def test_the_notebook_runs_from_a_model_to_a_loss_bound(tmp_path):
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))
    assert 88 < float(re.search(r"intervals held ([\d.]+)%", printed)[1]) < 92
    assert "cannot be told apart" in printed
    assert printed.count("99% loss bound") == 2


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda path: path.stem)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bars = conformal_nt.simulate_bars(12, 700, churn=0)
    futures, contracts = as_futures(bars)
    vix = bars.filter(symbol="S00").select("timestamp", vix=pl.col("close"))
    files = {
        "bars": bars,
        "predictions": noisy_predictions(bars),
        "futures": futures,
        "contracts": contracts,
        "vix": vix,
    }
    for name, table in files.items():
        table.write_csv(f"{name}.csv")
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        for line in re.findall(r"^conformal-nt .*", code, re.MULTILINE):
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit, match="^4$" if "paper run" in line else "^0$"):  # these bars are years old
                main()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_the_links_and_options_that_a_page_names_exist(page):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    known = {"--help", "--help-all", "--group", "--no-all-starts", *flags_of(typer.main.get_command(app))}
    assert set(re.findall(r"(?<![\w|-])--[a-z][a-z-]+", text)) <= known


def flags_of(command):
    yield from (flag for parameter in command.params for flag in parameter.opts)
    for subcommand in getattr(command, "commands", {}).values():
        yield from flags_of(subcommand)
