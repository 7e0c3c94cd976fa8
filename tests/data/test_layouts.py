import zipfile
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from conformal_nt import read_bars, simulate_bars
from conformal_nt.data.parsing.source import fingerprint
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.side_tables import read_series
from conformal_nt.settings.reading import ReadOptions
from tests.support.errors import refused


def days(source, **options):
    return [str(day) for day in read_bars(source, ReadOptions(**options)).frame["timestamp"]]


def test_chinese_headers_are_one_stock(saved):
    frame = read_bars(saved("日期,开盘,收盘,最高,最低,成交量\n2024-01-16,10,11,12,9,500\n")).frame
    assert frame.rows() == [(date(2024, 1, 16), "A", 10, 12, 9, 11, 500)]


@pytest.mark.parametrize(
    "names",
    [
        {"open": "시가", "high": "고가", "low": "저가", "close": "종가"},
        {"open": "Otwarcie", "close": "Zamkniecie"},
        {"open": "ACILIS", "high": "YUKSEK", "low": "DUSUK", "close": "KAPANIS"},
        {"close": "KURS", "volume": "UMSATZ"},
        {"symbol": "PAPIER", "close": "KURS"},
    ],
)
def test_fields_under_unknown_names_are_not_taken_for_symbols(saved, names):
    text = simulate_bars(1, 40).select("timestamp", *names).rename(names).write_csv()
    with refused(r"no close column.*--wide"):
        read_bars(saved(text))
    assert len(read_bars(saved(text), ReadOptions(columns=f"close={names['close']}")).frame) == 40


def test_a_wide_table_whose_names_are_not_tickers_needs_the_option(saved):
    file = saved("date,Apple,Shell\n2024-01-16,10,\n2024-01-17,11,20\n")
    with refused("--wide"):
        read_bars(file)
    bars = read_bars(file, ReadOptions(wide=True))
    assert (bars.frame["symbol"].to_list(), bars.repairs) == (["Apple", "Apple", "Shell"], {})


@pytest.mark.parametrize(
    "header", ["Date,A US Equity,Date,B LN Equity", "Date,Close,Date.1,Close.1", "Date,A.Close,,B.Close"]
)
def test_tables_side_by_side_with_their_own_dates_are_refused(saved, header):
    with refused("side by side"):
        read_bars(saved(f"{header}\n2024-01-16,10,2024-03-18,20\n"))


def test_tables_side_by_side_on_the_same_dates_are_read(saved):
    frame = read_bars(saved("Date,A US Equity,Date,B LN Equity\n2024-01-16,10,2024-01-16,20\n")).frame
    assert frame.select("symbol", "close").rows() == [("A US Equity", 10), ("B LN Equity", 20)]


@pytest.mark.parametrize("row", ["1705363200,10.0,11.0", "BTC,1705363200000,10.0", "2024-01-16,10,11"])
def test_a_file_with_no_header_is_told_so(saved, row):
    with refused("no header"):
        read_bars(saved(f"{row}\n{row}\n"))


def test_several_series_of_one_symbol_are_not_called_duplicates(saved):
    with refused(r"several series.*'SERIES': BL, EQ"):
        read_bars(saved("SYMBOL,SERIES,DATE1,CLOSE_PRICE\nA,BL,15-Jan-2024,480\nA,EQ,15-Jan-2024,505\n"))


def test_a_symbol_column_is_read_or_pointed_out(saved):
    rows = "20240112,A US,0.1\n20240112,B US,0.2\n"
    assert read_predictions(saved("friday_date,numerai_ticker,signal\n" + rows)).frame["symbol"][1] == "B US"
    with refused("--columns symbol=firm"):
        read_predictions(saved("friday_date,firm,signal\n" + rows))


def test_the_markets_midnight_in_utc_with_no_offset_needs_its_zone(saved):
    file = saved("date,close\n2024-01-14 23:00:00,1\n2024-01-15 23:00:00,2\n")
    with refused("--timezone"):
        read_bars(file)
    assert days(file, timezone="Europe/Berlin") == ["2024-01-15", "2024-01-16"]
    assert days(saved("date,close\n2024-01-16 16:00,1\n"), timezone="Asia/Tokyo") == ["2024-01-16"]


@pytest.mark.parametrize("zone", ["localtime", "Factory", "Mars/Olympus"])
def test_a_time_zone_that_is_no_place_is_refused(saved, zone):
    with refused("--timezone: expected"):
        days(saved("date,close\n2024-01-16 00:00Z,1\n"), timezone=zone)


def test_a_snapshot_at_midnight_closes_the_day_before(saved):
    file = saved("snapped_at,price\n2024-01-16 00:00:00 UTC,1\n2024-01-16 14:00:00 UTC,2\n")
    assert days(file) == ["2024-01-15", "2024-01-16"]


def test_bars_from_tuesday_to_saturday_are_a_day_late(saved):
    rows = "".join(f"2024-01-{day},{day}\n" for day in range(16, 21))
    assert days(saved("date,close\n" + rows))[0] == "2024-01-15"


@pytest.mark.parametrize(
    ("bars", "known_after", "first"), [(7, 0, "2024-01-14"), (7, 1, "2024-01-15"), (5, 0, "2024-01-15")]
)
def test_a_catalogs_bar_that_is_known_at_its_midnight_is_the_day_befores(tmp_path, bars, known_after, first):
    from nautilus_trader.model import Bar, BarType, Price, Quantity
    from nautilus_trader.persistence import ParquetDataCatalog

    kind, prices = BarType.from_str("BTC.SIM-1-DAY-LAST-EXTERNAL"), [Price(10, 2)] * 4
    midnights = [int((datetime(2024, 1, 15, tzinfo=UTC) + timedelta(day)).timestamp()) * 10**9 for day in range(9)]
    data = [Bar(kind, *prices, Quantity(1, 0), midnights[day], midnights[day + known_after]) for day in range(bars)]
    ParquetDataCatalog(str(tmp_path)).write_bars(data)
    assert days(tmp_path)[0] == first


@pytest.mark.parametrize("scale", [1, 1000])
def test_epochs_before_1973_are_dates(saved, scale):
    rows = "".join(f"{seconds * scale},10\n" for seconds in (-120_600, 138_600, 76_257_000))
    assert days(saved("time,close\n" + rows)) == ["1969-12-30", "1970-01-02", "1972-06-01"]


def test_a_series_takes_the_close_among_prefixed_prices(saved):
    assert read_series(saved("Date,VIX Open,VIX Close\n01/16/2024,20,21\n")).frame["value"].to_list() == [21]


def test_any_error_in_a_cell_is_a_missing_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "made.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["date", "2024-01-16", "2024-01-17", "2024-01-18"])
        sheet.write_column("B1", ["close", 11, None, 13])
        sheet.write_formula("B3", "=1/0", value="#DIV/0!")
    with zipfile.ZipFile(tmp_path / "made.xlsx") as made, zipfile.ZipFile(tmp_path / "A.xlsx", "w") as newer:
        for name in made.namelist():
            newer.writestr(name, made.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert read_bars(tmp_path / "A.xlsx").frame["close"].to_list() == [11, 13]


def test_a_sheet_that_is_not_there_is_refused(tmp_path):
    pl.DataFrame({"date": ["2024-01-16"], "close": [1]}).write_excel(tmp_path / "A.xlsx", "Raw")
    with refused("no sheet is named 'Adjusted'; it has Raw"):
        days(tmp_path / "A.xlsx", sheet="Adjusted")
    assert days(tmp_path / "A.xlsx", sheet="Adjusted,Raw") == ["2024-01-16"]


def test_a_pandas_series_or_a_wide_frame_is_a_table_of_predictions():
    wide = pd.DataFrame({"A": [0.1, 0.2], "B": [None, -0.3]}, pd.to_datetime(["2024-01-16", "2024-01-17"]))
    series = wide.stack().dropna()
    for source in (wide, series, series.swaplevel().rename("alpha")):
        assert read_predictions(source).frame.drop("timestamp").rows() == [("A", 0.1), ("A", 0.2), ("B", -0.3)]
    assert fingerprint(series) != fingerprint(2 * series)
