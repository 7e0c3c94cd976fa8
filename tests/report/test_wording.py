"""What the page and the terminal say."""

import html
import json
import re
from pathlib import Path

import pytest

import conformal_nt
from conformal_nt.cli.run_summary import show_run
from conformal_nt.report.explorers import holdings_data, symbols_data
from conformal_nt.report.sections.coverage import standing


def words(run):
    body = run.html().partition("<body>")[2].partition("<footer")[0]
    return " ".join(html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", " ", body)).split())


def test_warnings_come_before_the_verdict_and_are_said_once(long_short):
    warning = "Ruin: equal lost all of its equity."
    changed = {"warnings": [warning], "verdict": f"{warning} Nothing differs."}
    text = words(conformal_nt.Run(long_short.summary | changed, long_short.tables))
    assert f"{warning} Nothing differs." in text
    assert text.count(warning) == 1
    assert text.index(long_short.summary["window"]["first"]) < text.index(warning)


def test_a_long_short_page_answers_in_words_and_lists_only_the_settings_in_force(long_short):
    text = words(long_short)
    assert re.search(r"ept: losses passed 3% in [\d.]+% of periods, and 5% is allowed", text)
    assert re.search(r"shorts, under their upper bound.*?and the target is 95%", text)
    assert "breaches still cluster" in text
    assert "borrow-bps: 50" in text
    assert "tranches" not in text
    assert "long only" not in text


def test_a_paper_page_opens_with_the_account_and_gives_no_yearly_figure_for_three_weeks(paper):
    opening, rest = words(paper).split("Only one sizer ran")
    for part in (f"{paper.summary['account']['equity']:,.2f}", "Cash", "Positions", "next open", "Recent coverage"):
        assert part in opening
    assert "day(s) old" in opening
    assert "S03 33.0% 30.0% 1,250" in opening
    assert "S04 -40 The market was closed." in opening
    assert "equal too short too short too short" in rest


def test_a_sweep_shows_each_trials_warning(sweep):
    assert len(re.findall(r"luck\. Probable leakage\.", words(sweep))) == sweep.cells.height


@pytest.mark.parametrize(
    ("coverage", "error", "opening"),
    [(0.91, 0.02, "Kept:"), (0.89, 0.02, "Kept, within chance:"), (0.87, 0.02, "Not kept:"), (0.5, None, "Too few")],
)
def test_coverage_is_judged_with_its_error(coverage, error, opening):
    assert standing({"labels": 1000, "coverage": coverage, "error": error}, 0.9).startswith(opening)


@pytest.mark.parametrize("data", [holdings_data, symbols_data])
def test_data_too_large_for_the_page_skips_dates_and_says_so(long_short, data):
    whole = data(long_short.summary, long_short.tables, 10**7)
    thinned = data(long_short.summary, long_short.tables, len(whole) // 2)
    assert json.loads(whole)["note"] == ""
    assert len(thinned) <= len(whole) // 2
    assert re.search(r"one \w+ in \d+.*parquet has them all", json.loads(thinned)["note"])


@pytest.mark.parametrize("kind", ["long_short", "study", "one_tail", "sweep", "paper", "risk"])
def test_the_terminal_summary_is_short_and_has_the_verdict(kind, request, capsys):
    run = request.getfixturevalue(kind)
    capsys.readouterr()
    show_run(run, Path("[bold]"))
    shown = capsys.readouterr().out
    assert run.verdict in " ".join(shown.split())
    assert "Report: [bold]" in shown
    assert len(shown.splitlines()) < 55
