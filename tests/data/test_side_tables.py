from datetime import date

import polars as pl
import xlsxwriter

import conformal_nt
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.side_tables import read_features, read_groups
from conformal_nt.settings.reading import ReadOptions
from tests.support.errors import refused
from tests.support.markets import day, table


def saved(path, text, encoding="utf-8"):
    path.write_text(text, encoding)
    return path


def test_features_keep_their_names_and_gaps_and_leave_out_text(tmp_path):
    loaded = read_features(
        saved(tmp_path / "f.csv", "Date;Ticker;P/E;note;mom\n31.01.2024;B;;x;0,5\n31.01.2024;A;12,25;y;-1\n")
    )
    assert loaded.frame.columns == ["timestamp", "symbol", "P/E", "mom"]
    assert loaded.frame.rows() == [(date(2024, 1, 31), "A", 12.25, -1), (date(2024, 1, 31), "B", None, 0.5)]
    assert "note" in loaded.notes[0]


def test_groups_ignore_case_and_a_symbol_has_only_one(tmp_path):
    def groups(text):
        return read_groups(saved(tmp_path / "g.csv", text), ReadOptions(), Loaded.of("g.csv"))

    assert groups("ticker,Sector\nA,Tech\nB,tech\n") == {"A": "Tech", "B": "Tech"}
    with refused("a symbol has one group"):
        groups("ticker,Sector\nA,Tech\nA,Energy\n")


def test_duplicate_predictions_are_refused_with_their_symbol_and_date():
    once = table(prediction={"A": [0.01, 0.02]})
    with refused(r"duplicate keys.*A on 2020-01-07"):
        read_predictions(pl.concat([once, once.tail(1)]))


def test_a_check_finds_an_unadjusted_split_and_a_frozen_quote():
    check = conformal_nt.check_bars(table(close={"SPLIT": [100, 101] * 3 + [50.2, 51], "STILL": [9, 7, 7, 7, 7, 7]}))
    assert check.splits.select("timestamp", "symbol").rows() == [(day(6), "SPLIT")]
    assert check.frozen.select("symbol", "first", "bars").rows() == [("STILL", day(1), 5)]


def test_a_run_says_which_jump_it_took_as_real_without_evidence(steady_market):
    fallen = pl.when((pl.col("symbol") == "S03") & (pl.col("timestamp") >= date(2001, 3, 1))).then(0.58).otherwise(1)
    bars = steady_market.select("timestamp", "symbol", pl.col("close") * fallen)
    assert "S03 -42% on 2001-03-01" in conformal_nt.compare(bars, sizers="equal").summary["notes"][0]


def test_a_hole_in_the_adjusted_close_carries_the_last_ratio():
    bars = conformal_nt.read_bars(table(close={"A": [10, 12, 14]}, adj_close={"A": [5, None, 14]}))
    assert bars.frame["adj_close"].to_list() == [5, 6, 14]


def test_encoding_and_columns_settle_a_file_that_is_refused_without_them(tmp_path):
    path = saved(tmp_path / "b.csv", "Datum;Papier;Kurs\n31.01.2024;MÜL;1,5\n", "cp1252")
    with refused("--encoding"):
        conformal_nt.read_bars(path)
    options = ReadOptions(encoding="cp1252", columns="close=Kurs,symbol=Papier")
    assert conformal_nt.read_bars(path, options).frame.rows() == [(date(2024, 1, 31), "MÜL", 1.5)]


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        for name, close in (("old", 1), ("new", 2)):
            table(close={"A": [close] * 2}).write_excel(book, name)
    with refused("--sheet"):
        conformal_nt.read_bars(tmp_path / "b.xlsx")
    assert conformal_nt.read_bars(tmp_path / "b.xlsx", ReadOptions(sheet="new")).frame["close"].to_list() == [2, 2]


def test_a_catalog_of_closes_can_be_traded_and_reads_back_without_a_volume(tmp_path):
    from nautilus_trader.persistence import ParquetDataCatalog

    conformal_nt.convert_bars(table(close={"A": [10, 11]}), tmp_path / "catalog")
    assert all(bar.volume > 10**9 for bar in ParquetDataCatalog(str(tmp_path / "catalog")).query_bars())
    assert "volume" not in conformal_nt.read_bars(tmp_path / "catalog").frame.columns
