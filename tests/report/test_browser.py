"""Each kind of page, opened from a file in Chromium."""

import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

PHONE, A4_BETWEEN_MARGINS = 390, 688
OVERFLOWING = """(width) => [...document.querySelectorAll("table, p, li, select, button, .main-svg, .infolayer text")]
    .filter((part) => part.getBoundingClientRect().right > width + 1 || part.getBoundingClientRect().left < -1)
    .map((part) => part.outerHTML.slice(0, 80))"""
CUT_CHARTS = """() => [...document.querySelectorAll(".plot")].filter((plot) => plot.clientWidth)
    .filter((plot) => plot.querySelector(".main-svg")?.clientWidth !== plot.clientWidth).length"""
CELLS = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"


@pytest.fixture(scope="module")
def page_of(request, tmp_path_factory):
    """Opens a run's page on a phone with no network, once. No page may raise an error or ask for anything."""
    from playwright.sync_api import sync_playwright

    pages, trouble = {}, []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        phone = browser.new_context(offline=True, has_touch=True, viewport={"width": PHONE, "height": 800})

        def opened(kind):
            if kind not in pages:
                path = tmp_path_factory.mktemp("page") / "report.html"
                path.write_text(request.getfixturevalue(kind).html(), "utf-8")
                pages[kind] = page = phone.new_page()
                page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
                page.on("pageerror", lambda error: trouble.append(error))
                page.on("dialog", lambda dialog: trouble.append(dialog))
                own = (path.as_uri(), "data:", "blob:")
                page.on("request", lambda asked: asked.url.startswith(own) or trouble.append(asked.url))
                page.goto(path.as_uri())
                page.wait_for_selector("body[data-ready]", timeout=120_000)
            assert trouble == []
            return pages[kind]

        yield opened
    assert trouble == []


def traces(page, selector):
    read = "(plot) => plot.data.map((one) => ({ x: [...one.x], y: [...one.y], z: one.z }))"
    return page.locator(selector).first.evaluate(read)


def share(text):
    return float(text.removesuffix("%")) / 100


def day(milliseconds):
    return np.datetime64(int(milliseconds), "ms").item().date()


@pytest.mark.parametrize("kind", ["long_short", "study", "one_tail", "sweep", "paper", "risk"])
def test_nothing_overflows_on_a_phone_or_in_print(page_of, kind):
    page = page_of(kind)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    assert (page.evaluate(OVERFLOWING, PHONE), page.evaluate(CUT_CHARTS)) == ([], 0)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    printed = page.evaluate(OVERFLOWING, A4_BETWEEN_MARGINS), page.evaluate(CUT_CHARTS)
    assert page.evaluate("document.body.clientWidth") > PHONE
    assert printed == ([], 0)


def test_a_drag_on_a_phone_does_not_zoom_a_chart(page_of):
    modes = page_of("risk").locator(".js-plotly-plot").evaluate_all("(all) => all.map((plot) => plot.layout.dragmode)")
    assert set(modes) == {False}


def test_the_holdings_shown_for_a_date_equal_the_positions_table(page_of, long_short):
    page, decisions = page_of("long_short"), long_short.weights["timestamp"].unique().sort()
    for sizer, decided in (("equal", decisions[0]), ("risk-budget", decisions[20]), ("risk-budget", decisions[-1])):
        page.select_option("#holdings [name=sizer]", sizer)
        page.select_option("#holdings [name=rebalance]", str(decided))
        later = long_short.equity.filter(pl.col("timestamp") > decided)["timestamp"].min()
        assert str(later or decided) in page.text_content("#holdings .table h3")
        rows = {row[0]: row[1:] for row in page.locator("#holdings tbody tr").evaluate_all(CELLS)}
        held = long_short.positions.filter(sizer=sizer, timestamp=later or decided)
        quantities = {symbol: float(row[-1].replace(",", "")) for symbol, row in rows.items() if row[-1] != "0"}
        assert quantities == pytest.approx(dict(held.select("symbol", "quantity").rows()), rel=1e-13)
        assert held["quantity"].min() < 0
        targets = long_short.weights.filter(sizer=sizer, timestamp=decided)
        forecasts = long_short.intervals.filter(timestamp=decided).join(held, on="symbol", how="semi")
        for table, column, at in ((held, "weight", 5), (targets, "weight", 4), (forecasts, "lower", 1)):
            for symbol, value in table.select("symbol", column).rows():
                assert share(rows[symbol][at]) == pytest.approx(value, abs=5.1e-5)


def test_the_weights_chart_has_every_symbol_and_date_and_starts_no_basket_early(page_of, study):
    (heat,) = traces(page_of("study"), "#holdings .plot")
    held = study.weights.filter(pl.col("weight") != 0, sizer="inverse-width")
    assert heat["y"] == held["symbol"].unique().sort().to_list()
    assert [day(edge) for edge in heat["x"][:-1]] == study.weights["timestamp"].unique().sort().to_list()
    assert np.count_nonzero(heat["z"]) == held.height


def test_a_studys_equity_is_dated_by_the_end_of_each_period(page_of, study):
    equal, growth = traces(page_of("study"), "figure .plot")[0], study.growth.filter(sizer="equal")
    assert [day(at) for at in equal["x"]] == [
        date.fromisoformat(study.summary["window"]["first"]),
        *growth["timestamp"],
    ]
    assert equal["y"] == pytest.approx([1, *growth["value"]], abs=1e-6)


def test_any_symbol_is_drawn_and_a_missing_bound_runs_off_the_chart(page_of, one_tail):
    page = page_of("one_tail")
    page.select_option("#symbols select", "S07")
    lower, upper, _, _, missed = traces(page, "#symbols .plot")
    first = date.fromisoformat(one_tail.summary["window"]["first"])
    own = one_tail.intervals.filter(pl.col("timestamp") >= first, symbol="S07")
    bounded = own["lower"].is_finite().to_numpy()
    assert np.array(lower["y"])[bounded] == pytest.approx(own["lower"].to_numpy()[bounded], abs=1e-3)
    assert set(upper["y"]) == {page.locator("#symbols .plot").evaluate("(plot) => plot.layout.yaxis.range[1]")}
    assert [day(at) for at in missed["x"]] == own.filter(pl.col("actual") < pl.col("lower"))["timestamp"].to_list()


def test_a_symbol_named_with_markup_stays_text(page_of, long_short):
    page, names = page_of("long_short"), {name for name in long_short.positions["symbol"] if "<" in name}
    assert len(names) == 3
    assert names <= set(page.locator("#holdings .ytick text").all_text_contents())
    assert names <= set(page.locator(".xtick text").all_text_contents())
    assert page.locator("img, svg a").count() == 0
