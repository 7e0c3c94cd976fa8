"""One meaning, written as people really export it: each reader gets that meaning, or refuses and names the cause."""

import csv
import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import conformal_nt
from conformal_nt.data.holdings import read_holdings
from conformal_nt.data.inputs import Inputs, read_tables
from conformal_nt.data.panel import Panel
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.universe import read_universe
from conformal_nt.data.user_tables import Membership
from conformal_nt.data.weights import priced, read_weights
from conformal_nt.days import day_of
from conformal_nt.settings.run import Settings
from tests.differential.markets import pick
from tests.support.errors import refused
from tests.support.markets import favouring, signed_predictions

SYMBOLS = ["AAA", "LOW", "BRK.B", "SUM", "7203", "OPEN"]
DATES = [datetime.date(2021, 1, 14), datetime.date(2021, 2, 15), datetime.date(2021, 3, 16)]
KEYS = pl.DataFrame({"timestamp": DATES}).join(pl.DataFrame({"symbol": sorted(SYMBOLS)}), how="cross")
PANEL = Panel(KEYS.with_columns(close=1.0), "the bars")
LAYOUTS = 20
TITLES = [["Export for a long/short book"], ["Prepared on 16 March 2021, in the evening"], ["Fund", "Our Fund Ltd"], []]
FOOTERS = [
    ["\xa0"],
    ["Risks include equity, market and other risks."],
    ["Past results are no guide", " and prices may fall."],
    ["Source: our own records"],
    ["* Not audited"],
]
OTHER_TABLE = [["Sector", "Weight"], ["Technology", "0.6"], ["Energy", "0.4"]]


def exported(rng, folder, header, rows, *, total=None, beside=OTHER_TABLE, keeps_order=False):
    """The table among titles, totals and footers, with columns that nobody needs, as text or as a workbook."""
    header, rows, total = list(header), [list(map(str, row)) for row in rows], total and list(total)
    if not keeps_order:
        if rng.random() < 0.3:
            header = [pick(rng, [str.upper, str.title])(name) for name in header]
        for name, cell in (("Note", "Checked by the desk"), ("", "x")):
            if rng.random() < 0.3:
                at = int(rng.integers(1, len(header) + 1))
                header.insert(at, name)
                for row in rows:
                    row.insert(at, cell)
                total = total and [*total[:at], "", *total[at:]]
    lines = [pick(rng, TITLES) for _ in range(rng.integers(3))] + [header, *rows]
    if rng.random() < 0.2:
        lines.insert(len(lines) - 1, pick(rng, [[], header]))
    if total and rng.random() < 0.5:
        lines.append(total[: pick(rng, [None, len(total) - 1])])
    if rng.random() < 0.3:
        lines += [[], *beside]
    lines += [pick(rng, FOOTERS) for _ in range(rng.integers(3))]
    if rng.random() < 0.4:  # as a spreadsheet saves it
        width = max(map(len, lines)) + int(rng.integers(2))
        lines = [[*line, *[""] * (width - len(line))] for line in lines]
    return written(folder, lines, pick(rng, [",", ",", "\t", "|", "xlsx"]))


def written(folder, lines, separator=","):
    path = folder / ("table.xlsx" if separator == "xlsx" else "table.csv")
    if separator == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, line in enumerate(lines):
                sheet.write_row(number, 0, line)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows(lines)
    return path


def text(folder, content):
    (folder / "table.csv").write_text(content)
    return folder / "table.csv"


def some_symbols(rng):
    return rng.permutation(SYMBOLS)[: rng.integers(2, 6)].tolist()


def side(rng, size):
    return pick(rng, [str.upper, str.title])("long" if size > 0 else "short")


def weights_in(path):
    frame = priced(read_weights(path), PANEL).frame.filter(pl.col("weight") != 0)
    return {(date, symbol): round(weight, 9) for date, symbol, _, weight in frame.rows()}


def table_in(path, role):
    inputs = Inputs(Settings.from_options({role: path}))
    read_tables(inputs)
    return inputs


@pytest.mark.parametrize("seed", range(LAYOUTS))
def test_holdings_mean_the_same_in_any_layout(tmp_path, seed):
    rng = np.random.default_rng(seed)
    held = {symbol: int(pick(rng, [-40, 7, 120, 1500])) for symbol in some_symbols(rng)}
    if rng.random() < 0.5:
        header = ["Symbol", pick(rng, ["Quantity", "Shares", "Qty (Quantity)"]), "Price", "Market Value"]
        rows = [[symbol, units, 9.5, 9.5 * units] for symbol, units in held.items()] + [["Cash", "", "", 25000]]
    else:
        header = ["Ticker", "Qty", pick(rng, ["Side", "Type", "L/S"]), "Value"]
        rows = [[symbol, abs(units), side(rng, units), 9.5] for symbol, units in held.items()]
        rows.append(["Cash balance", "", "", 25000])
    trades = [["Trade Date", "Action", "Symbol", "Shares", "Price"], ["03/15/2021", "Buy", next(iter(held)), "20", "9"]]
    path = exported(rng, tmp_path, header, rows, total=["Account Total", "--", "--", "575"], beside=trades)
    found = read_holdings(path, symbols=SYMBOLS)
    assert (found.positions, found.cash) == ({symbol: Decimal(units) for symbol, units in held.items()}, 25000)
    shorts = sum(units < 0 for units in held.values())
    assert found.notes[0] == f"Read {len(held)} positions, {shorts} short, and 25,000 in cash."


def test_the_positions_are_found_in_a_statement_of_many_sections(tmp_path):
    statement = """Statement,Header,Field Name,Field Value
Statement,Data,Period,"March 16, 2021"
Mark-to-Market Performance Summary,Header,Asset Category,Symbol,Prior Quantity,Current Quantity
Mark-to-Market Performance Summary,Data,Stocks,AAA,200,100
Trades,Header,DataDiscriminator,Symbol,Date/Time,Quantity
Trades,Data,Order,AAA,"2021-03-03, 10:00:00",-100
Open Positions,Header,DataDiscriminator,Currency,Symbol,Quantity,Value
Open Positions,Data,Summary,USD,AAA,100,950
Open Positions,Data,Lot,USD,AAA,100,950
Open Positions,Total,,USD,,,950
Open Positions,Header,DataDiscriminator,Currency,Symbol,Quantity,Value
Open Positions,Data,Summary,USD,LOW,-5,-50
"""
    found = read_holdings(text(tmp_path, statement), symbols=SYMBOLS, cash=1)
    assert found.positions == {"AAA": 100, "LOW": -5}
    assert any("line 5 (Trades, Header" in note for note in found.notes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Trades,Header,Symbol,Date/Time,Quantity\nTrades,Data,AAA,2021-06-03,-100\n", "a list of trades"),
        ("Run Date,Action,Symbol,Quantity\n06/03/2021,YOU BOUGHT,AAA,5\n", "a list of trades.*'Run Date'"),
        ("date,symbol,quantity\n2021-06-03,AAA,5\n2021-06-04,AAA,5\n", "a list of trades.*ignore=date"),
        ("date,symbol,side,quantity\n2021-06-03,AAA,buy,5\n", "a list of trades"),
        ("Recent transactions\nSymbol,Quantity\nAAA,5\n", "headed 'Recent transactions'"),
        ("Symbol,Quantity\nAAA,5\n\nSymbol,Quantity\nAAA,6\n", "two tables.*line 1.*line 4"),
        ("Symbol,Quantity\nAAA,5\n\nTicker,Units Owed\nLOW,6\n", "two tables"),
        ("Symbol,Quantity\nAAA,5\n\nShort positions\nLOW,6\n", "'Short positions' may change"),
        ("Symbol,Quantity\nAccount one\nAAA,5\nAccount two\nAAA,6\n", "'Account one' may change"),
        ("Symbol,Quantity,Value\nAAA,5,9\nShort Positions,,7612\nLOW,6,9\n", "'Short Positions' may change"),
        ("Symbol,Quantity\nAAA,5\nSecurities sold short at fair value,\nLOW,6\n", "sold short.*may change"),
        ("Symbol,Quantity,Short Quantity\nAAA,5,2\n", "'Short Quantity' may say"),
        ("Symbol,Side,Quantity,Commission\nAAA,BUY,5,1\n", "a list of trades"),
        ("ReportDate,Symbol,Quantity\n20210603,AAA,5\n20210604,AAA,5\n", "ignore=ReportDate"),
        ("Account No.,Symbol,Quantity\n1,AAA,5\n2,AAA,5\n", "of one account"),
        ("Symbol,Quantity\nAAA,5\nBRK B,40 shares\n", "quantity must be a finite number"),
        ("\xa0\n", "the file is empty"),
        ("Symbol,Quantity (000s)\nAAA,5\n", "has the unit '000'"),
        ("Symbol,Quantity,Stance\nAAA,5,L\nLOW,6,S\n", "'Stance' says that some rows are short"),
        ("Symbol,Quantity,Is Short\nAAA,5,true\n", "'Is Short' may say"),
        ("Symbol,Name,Quantity,Price\nAAA,A Co,5,95\nLOW,6,95\n", "line 3: expected 4 fields"),
        ("Symbol,Quantity\nAAA,5\nLOW,1,200\n", "line 3: expected 2 fields"),
    ],
)
def test_holdings_that_could_mean_something_else_are_refused(tmp_path, content, cause):
    with refused(cause):
        read_holdings(text(tmp_path, content), symbols=SYMBOLS, cash=1)


@pytest.mark.parametrize("seed", range(LAYOUTS))
def test_weights_mean_the_same_in_any_layout(tmp_path, seed):
    rng = np.random.default_rng(seed)
    book = {(date, symbol): pick(rng, [-0.25, 0.085, 0.5]) for date in DATES for symbol in some_symbols(rng)}
    if rng.random() < 0.25:
        rows = [[date, *(book.get((date, symbol), pick(rng, ["", 0])) for symbol in SYMBOLS), 1] for date in DATES]
        path = exported(rng, tmp_path, ["date", *SYMBOLS, "Total"], rows, keeps_order=True)
    else:
        name, times, sign = pick(
            rng, [("weight", 1, ""), ("Weight (%)", 100, ""), ("weight %", 100, "%"), ("weight", 100, "%"),
                  ("weight_pct", 100, ""), ("weight (bps)", 1e4, "")]
        )  # fmt: skip
        has_sides, rows = rng.random() < 0.5, []
        for (date, symbol), weight in book.items():
            size = f"{(abs(weight) if has_sides else weight) * times:g}{sign}"
            rows.append([date, symbol, *[side(rng, weight)] * has_sides, size])
        header = ["date", "ticker", *[pick(rng, ["side", "direction", "position"])] * has_sides, name]
        path = exported(rng, tmp_path, header, rows, total=["Total", *[""] * (len(header) - 2), "1"])
    assert weights_in(path) == book


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,AAA,LOW\n2021-01-14,0.5,0.5\n2021-02-15,,\n", "line 3: this date has no weights"),
        ("date,ticker,weight\n2021-01-14,AAA,50\n", "put a % sign"),
        ("date,ticker,weight (%)\n2021-01-14,AAA,0.5\n2021-01-14,LOW,0.5\n", "may be fractions already"),
        ("date,ticker,weight\n2021-01-14,AAA,5%\n2021-01-14,LOW,6\n", "a per cent or a fraction"),
        ("date,ticker,weight (USD)\n2021-01-14,AAA,5\n", "is an amount"),
        ("Weights in per cent\ndate,ticker,weight\n2021-01-14,AAA,5\n", "may change what its rows mean"),
        ("date,ticker,weight\n,,%\n2021-01-14,AAA,5\n", "a per cent or a fraction"),
        ("date,ticker,weight,leg\n2021-01-14,AAA,0.5,long\n2021-01-14,LOW,0.5,short\n", "side=leg"),
        ("date,ticker,weight,book\n2021-01-14,AAA,0.5,long\n2021-01-14,LOW,0.5,short\n", "side=book"),
        ("date,ticker,weight,action\n2021-01-14,AAA,0.5,add\n2021-02-15,AAA,0.5,remove\n", "may give changes"),
        ("date,ticker,side,weight\n2021-01-14,AAA,long,-0.5\n", "the side is long"),
        ("date,fund,ticker,weight\n2021-01-14,F,AAA,1\n2021-01-14,G,LOW,0.5\n2021-01-14,G,SUM,0.5\n", "sizer=fund"),
        ("date,ticker,weight\n2021-01-14,AAA,1\n\nHedges\ndate,ticker,weight\n2021-01-14,LOW,1\n", "two tables"),
        ("date,ticker,weight\n2021-01-14,AAA,0.6\n2021-01-14,Vanguard Total,0.4\n", "no bars.*Vanguard Total"),
        ("date,ticker,weight,side\n2021-01-14,AAA,0.5,sell\n", "may give changes"),
        ("date,ticker,weight,unit\n2021-01-14,AAA,5,%\n", "may give a unit"),
        ("date,AAA,LOW\n2021-01-14,60%,4\n", "a per cent or a fraction"),
        ("date,AAA,LOW\n2021-01-14,0.5,#REF!\n", "'LOW' must hold signed weights"),
        ("date,ticker,weight\n2021-01-14,aaa,1\n", "no bars.*aaa"),
    ],
)
def test_weights_that_could_mean_something_else_are_refused(tmp_path, content, cause):
    with refused(cause):
        weights_in(text(tmp_path, content))


def test_a_run_says_what_it_understood_of_the_weights(tmp_path):
    path = text(tmp_path, "date,AAA,LOW,cash\n2021-01-04,,,\n2021-01-14,0.6,-0.25,0.65\n")
    assert (
        "Read the weights of 1 book on 1 date. On 2021-01-14, it has 2 positions, 1 short: 85.0% gross and 35.0% net."
        in priced(read_weights(path), PANEL).notes
    )


def _universe_layouts(rng, lists):
    """Each form's header and rows."""
    changes = [
        (date, sorted(now - before), sorted(before - now))
        for (date, now), before in zip(lists.items(), [set(), *lists.values()], strict=False)
    ]
    spells = [
        (symbol, date, next((later for later in DATES if later > date and symbol not in lists[later]), None))
        for date, added, _ in changes
        for symbol in added
    ]
    spells = [(symbol, start, end - datetime.timedelta(1) if end else "2099-12-31") for symbol, start, end in spells]
    add, remove = pick(rng, [("add", "remove"), ("Additions", "Deletions"), ("A", "D"), ("IN", "OUT"), ("+1", "-1")])
    log = [
        (date, one, word)
        for date, *both in changes
        for word, some in zip((add, remove), both, strict=True)
        for one in some
    ]
    side_by_side = [(date, ",".join(new), ",".join(old)) for date, new, old in changes]
    joined = pick(rng, [",".join, ", ".join, " ".join, ";".join, str])
    return {
        "lists": (["date", "ticker"], [(date, symbol) for date, members in lists.items() for symbol in members]),
        "cells": (["date", "tickers"], [(date, joined(sorted(members))) for date, members in lists.items()]),
        "spells": (["symbol", "start", "end"], spells),
        "qlib": (None, spells),

        "log": (["date", "ticker", pick(rng, ["action", "change", "event"])], log[:: pick(rng, [1, -1])]),
        "side by side": (["date", "added", "removed"], side_by_side),
    }  # fmt: skip


@pytest.mark.parametrize("seed", range(LAYOUTS))
def test_a_universe_means_the_same_in_any_layout(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lists = {date: set(some_symbols(rng)) for date in DATES}
    for form, (header, rows) in _universe_layouts(rng, lists).items():
        found = read_universe(exported(rng, tmp_path, header, rows) if header else written(tmp_path, rows, "\t"))
        membership, before = Membership(found.frame), set()
        for date, members in lists.items():
            for day, expected in ((day_of(date) - 1, before), (day_of(date), members)):
                assert set(np.array(SYMBOLS)[membership.on(day, SYMBOLS)]) == expected, form
            before = members
        assert f": {len(set().union(*lists.values()))} symbols, with" in found.notes[-1]


@pytest.mark.parametrize("content", ["symbol\nAAA\nLOW\n", "Ticker,Name\nAAA,A Co\nLOW,Low Co\n"])
def test_a_list_without_dates_is_the_universe_for_all_time(tmp_path, content):
    found = read_universe(text(tmp_path, content))
    assert found.notes == ["Read the universe as one list for all time: 2 symbols."]
    assert Membership(found.frame).on(-5000, SYMBOLS).tolist() == [True, True, False, False, False, False]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,ticker,action\n2021-01-14,AAA,add\n2021-02-15,LOW,remove\n", "line 3.*lacks some additions"),
        ("date,ticker,action\n2021-01-14,AAA,add\n2021-02-15,AAA,rename\n", "a change is add or remove"),
        ("date,ticker,what\n2021-01-14,AAA,add\n2021-01-14,AAA,remove\n", "added and removed on one date"),
        ("date,ticker,member\n2021-01-14,AAA,1\n2021-01-14,LOW,1\n2021-02-15,LOW,0\n", "may be changes"),
        ("date,ticker,in_spx\n2021-01-14,AAA,1\n2021-01-14,LOW,0\n", "member=in_spx"),
        ("date,ticker,index\n2021-01-14,AAA,SPX\n2021-01-14,LOW,NDX\n", "of one index"),
        ("month,ticker\n2021-01,AAA\n2021-02,LOW\n", "must give whole dates"),
        ("edition,ticker\nfirst,AAA\nsecond,AAA\n", "names each symbol once"),
        ("date,added,gone\n2021-01-14,AAA,\n2021-02-15,,AAA\n", "no removed column"),
        ("ticker,since,until\nAAA,2021-01-14,\nLOW,2021-02-15,\n", "may be changes"),
        ("date,ticker,end\n2021-01-14,AAA,2021-02-15\n", "spells need the columns"),
    ],
)
def test_a_universe_that_could_mean_something_else_is_refused(tmp_path, content, cause):
    with refused(cause):
        read_universe(text(tmp_path, content))


@pytest.mark.parametrize("seed", range(LAYOUTS))
def test_instruments_groups_and_contracts_mean_the_same_in_any_layout(tmp_path, seed):
    rng = np.random.default_rng(seed)
    symbols, yes, no = some_symbols(rng), *pick(rng, [("yes", "no"), ("TRUE", "FALSE"), ("1", "0")])
    terms = {symbol: {"shortable": bool(rng.integers(2)), "borrow_bps": pick(rng, [30, 900])} for symbol in symbols}
    rows = [(symbol, yes if own["shortable"] else no, own["borrow_bps"]) for symbol, own in terms.items()]
    header = ["symbol", pick(rng, ["shortable", "can_borrow"]), pick(rng, ["borrow_bps", "Borrow fee (bps)"])]
    assert table_in(exported(rng, tmp_path, header, rows, total=["Total", "", "9"]), "instruments").terms == terms

    groups = {symbol: pick(rng, ["Stock", "Real Estate", "Energy"]) for symbol in symbols}
    found = table_in(exported(rng, tmp_path, ["ticker", "sector"], groups.items(), total=["Total", ""]), "groups")
    assert groups.items() <= found.groups.items()

    sizes = {symbol: pick(rng, [50, 0.5]) for symbol in symbols}
    assert table_in(exported(rng, tmp_path, ["root", "point value"], sizes.items()), "contracts").multipliers == sizes


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_row_that_only_looks_like_a_remark_or_a_header_is_data(tmp_path, as_frame):
    def source(content):
        return pl.read_csv(text(tmp_path, content), separator=";") if as_frame else text(tmp_path, content)

    held = read_holdings(source("Name;Symbol;Quantity\nTesla Inc;TSLA;120\nToyota Motor;7203.T;1 200\n"), cash=1)
    assert held.positions == {"TSLA": 120, "7203.T": 1200}
    terms = source("symbol;shortable;liquidity;vol;borrow_bps\nAAA;yes;a;b;30\nGME;no;Low;High;\nBRK B;no;;;\n")
    assert set(table_in(terms, "instruments").terms) == {"AAA", "GME", "BRK B"}
    groups = source("symbol;group\nAAA;GROWTH\nLOW;VALUE\nUS 10 Year Treasury Note;Fixed Income\n")
    assert len(table_in(groups, "groups").groups) == 3
    assert len(read_universe(source("symbol;start;end\nAAA;2021-01-14;\nSUM;;\nIBM US Equity;;\n")).frame) == 3


def test_a_universe_may_be_a_mask_or_a_frame_of_lists(tmp_path):
    expected = [
        ("AAA", DATES[0], DATES[1] - datetime.timedelta(1)),
        ("LOW", DATES[0], DATES[1] - datetime.timedelta(1)),
    ]
    lists = pl.DataFrame({"date": DATES[:2], "tickers": [["AAA", "LOW"], ["LOW"]]})
    for source in (text(tmp_path, "date,AAA,LOW\n2021-01-14,1,True\n2021-02-15,,True\n"), lists, lists.to_pandas()):
        assert read_universe(source).frame.rows()[:2] == expected
    for cells in ([["AAA", "LOW"], "LOW"], ["AAA,LOW", ["LOW"]]):  # lists in only some of the cells
        assert read_universe(lists.to_pandas().assign(tickers=cells)).frame.equals(read_universe(lists).frame)


@pytest.fixture(scope="module")
def bars():
    return conformal_nt.simulate_bars(4, 260, seed=7, churn=0)


def study(bars, **options):
    return conformal_nt.study(signed_predictions(bars), bars, horizon=5, top_k=2, sizers="equal", **options)


@pytest.mark.parametrize("role", ["instruments", "universe"])
@pytest.mark.parametrize("spelt", ["s0", "S0.US", "NYSE:S0", "S0 US Equity", "S-0"])
def test_a_symbol_that_nearly_matches_stops_the_run(bars, role, spelt):
    with refused(f"'{spelt}' could be 'S0'"):
        study(bars, **{role: pl.DataFrame({"symbol": [spelt, "S1"], "shortable": False})})


def test_terms_that_are_not_read_are_refused_if_they_may_matter_and_named_if_not(bars):
    terms = pl.DataFrame({"symbol": ["S0", "GONE"], "size_step": 1, "exchange": "XNYS"})
    notes = " ".join(study(bars, instruments=terms).summary["notes"])
    assert "not read: exchange." in notes
    assert "not used: GONE." in notes
    for name, cause in (("hard_to_borrow", "looks like a term"), ("min notional (k)", "has the unit 'k'")):
        with refused(cause):
            study(bars, instruments=terms.with_columns(pl.lit(1).alias(name)))


@pytest.mark.parametrize("seed", range(8))
def test_a_benchmark_gives_its_true_beta_or_is_refused_for_skipping_sessions(tmp_path, bars, seed):
    rng, prices = np.random.default_rng(seed), bars.filter(symbol="S1").select("timestamp", "close")
    place, options = np.arange(len(prices)), {"horizon": 5, "top_k": 1, "sizers": "equal", "cost_bps": 0}
    kept = [place >= 0, rng.random(len(place)) > 0.05, place % 7 > 1, place % 5 == 0, np.abs(place - 150) > 12][
        seed % 5
    ]
    rows = [*prices.filter(kept).rows(), pick(rng, FOOTERS)[:1]]
    path = written(tmp_path, [["Index levels"], ["Date", pick(rng, ["Close", "SPX"])], *rows])
    options |= {"predictions": favouring(bars, "S1"), "benchmark": path}
    if seed % 5 > 2:
        with refused("skips sessions"):
            conformal_nt.compare(bars.drop("open"), **options)
        return
    run = conformal_nt.compare(bars.drop("open"), **options)
    assert run.summary["sizers"]["equal"]["beta"] == pytest.approx(1, abs=0.03)
    assert any("The benchmark has no price on" in note for note in run.summary["notes"]) == (not kept.all())


def test_a_forecast_of_a_cross_validation_is_dated_by_its_cutoff():
    frame = pl.DataFrame({"unique_id": "AAA", "ds": DATES[1:], "cutoff": DATES[:-1], "y": 0.01, "prediction": 0.002})
    assert read_predictions(frame).frame["timestamp"].to_list() == DATES[:-1]
    assert read_predictions(frame, Settings(columns=("timestamp=ds",))).frame["timestamp"].to_list() == DATES[1:]
    assert read_predictions(frame.rename({"ds": "date"})).frame["timestamp"].to_list() == DATES[1:]
    with refused("this cutoff has several steps"):
        read_predictions(frame.with_columns(cutoff=DATES[0]))
