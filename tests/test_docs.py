"""The examples, and the code in the docs, as a reader would run them."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import polars as pl
import pytest

import conformal_nt
from conformal_nt.cli import main
from conformal_nt.settings.base import flag
from conformal_nt.settings.paper import PaperSettings
from tests.support.markets import as_futures, noisy_predictions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(python|sh|toml)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_prints_its_result(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert re.search("sizer|equity", capsys.readouterr().out)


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
    others = "out config help bars sizer follow json orders holdout scheduler jobs group no-all-starts"
    others += " holdings cash capital send report-lag wait-seconds"
    known = {*map(flag, PaperSettings.__struct_fields__), *map(flag, others.split())}
    assert set(re.findall(r"(?<![\w|-])--[a-z][a-z-]+", text)) <= known
