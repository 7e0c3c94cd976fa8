"""The Python interface, as an editor, a type checker and a notebook see it."""

import inspect
import re
import sys

import pytest
from mypy import api as mypy

import conformal_nt
from conformal_nt.cli import main
from conformal_nt.errors import flag
from conformal_nt.settings.run import Settings
from scripts import generate

PROGRAM = """
import conformal_nt
run = conformal_nt.compare("b.csv", top_k=5, sizers=["equal"], start="2020-01-02", risk_free=0.04, levels=[0.8])
run.equity.head()
conformal_nt.read_bars("b.csv", date_order="dmy")
conformal_nt.compare("b.csv", topk=5)  # wrong
conformal_nt.compare("b.csv", top_k="five")  # wrong
conformal_nt.calibrate("p.csv", cash=5)  # wrong
conformal_nt.comprae  # wrong
run.equty  # wrong
"""


def test_a_type_checker_rejects_just_the_misspelt_and_the_mistyped(monkeypatch, tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MYPYPATH", str(generate.ROOT))
    without_libraries = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]  # for speed
    report = mypy.run([*without_libraries, str(program)])[0]
    wrong = [number for number, line in enumerate(PROGRAM.splitlines(), 1) if "wrong" in line]
    assert [int(number) for number in re.findall(r"program.py:(\d+): error", report)] == wrong, report


def test_the_generated_files_are_current():
    assert generate.KEYWORDS.read_text() == generate.keywords()
    assert generate.REFERENCE.read_text() == generate.reference()


def test_a_notebook_sees_every_option_with_its_default_and_its_meaning():
    parameters = inspect.signature(conformal_nt.compare).parameters
    assert set(Settings.option_names()) <= parameters.keys()
    assert parameters["top_k"].default == 20
    assert "top_k: Symbols in the basket." in conformal_nt.compare.__doc__


def test_an_error_names_a_keyword_in_python_and_a_flag_on_the_command_line(monkeypatch, capsys, tmp_path):
    with pytest.raises(conformal_nt.InputError, match=r"^`topk` is not an option; did you mean `top_k`\?"):
        conformal_nt.compare("b.csv", topk=5)
    path = tmp_path / "--bars.csv"
    path.write_text("date,symbol,close\n01/02/2024,A,1\n01/03/2024,A,2\n")
    with pytest.raises(conformal_nt.InputError, match=r"/--bars\.csv.*date_order"):
        conformal_nt.read_bars(path)
    assert conformal_nt.check_bars(path, date_order="dmy").per_symbol["last"][0].month == 3
    monkeypatch.setattr(sys, "argv", ["conformal-nt", "data", "check", str(path)])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "--date-order" in capsys.readouterr().err


def test_help_is_short_and_still_names_every_option(monkeypatch, capsys):
    pages = []
    for option in ("--help", "--help-all"):
        monkeypatch.setattr(sys, "argv", ["conformal-nt", "compare", option])
        with pytest.raises(SystemExit, match="0"):
            main()
        pages.append(capsys.readouterr().out)
    assert len(pages[0].splitlines()) < 60
    assert [name for name in Settings.option_names() if flag(name) not in pages[0]] == []
    assert "Starting cash" in pages[1]
