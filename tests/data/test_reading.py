import gzip
import sqlite3
from contextlib import closing
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformal_nt.data.bars import read_bars
from conformal_nt.data.check import check_bars
from conformal_nt.data.convert import convert_bars
from conformal_nt.data.parsing.limits import LIMITS
from conformal_nt.data.parsing.source import Loaded, fingerprint
from conformal_nt.data.predictions import read_predictions
from conformal_nt.data.side_tables import read_contracts, read_series
from conformal_nt.settings.reading import ReadOptions
from tests.support.errors import refused
from tests.support.shared import SHARED, needs_shared

DAYS = [date(2024, 1, 16), date(2024, 1, 17)]
CLEAN = [(DAYS[0], "A", 1234.5), (DAYS[1], "A", 1235.0)]


@pytest.mark.parametrize(
    "text",
    [
        "Prices\n\nDate;Close\n16.01.2024;1.234,5\n\n17.01.2024;1.235\n",
        '\ufeffDate,Close/Last\r\n"Jan 17, 2024","$1,235.00"\r\n"Jan 16, 2024","$1,234.50"\r\n',
        "date\tA\n2024-01-16 00:00:00+09:00\t1234.5\n2024-01-17 00:00:00+09:00\t1235\n",
        "time,close\n1705363200000,1234.5\n1705449600000,1235\n",
        "Price,Close\nTicker,A\nDate,\n2024-01-16,1234.5\n2024-01-17,1235\n",
    ],
)
def test_other_spellings_give_the_clean_result(saved, text):
    assert read_bars(saved(text)).frame.rows() == CLEAN


@pytest.mark.parametrize(
    ("rows", "message", "options", "closes"),
    [
        ("01/02/2024,1\n01/03/2024,2", "line 2.*--date-order", {"date_order": "dmy"}, [1, 2]),
        ('2024-01-16,"1,234"', "--decimal", {"decimal": "point"}, [1234]),
        ("2024-01-16 10:00,1\n2024-01-16 09:30,2", "--intraday", {"intraday": True}, [1]),
        ("2024-01-16,1\n2024-01-16,2", "A on 2024-01-16.*--duplicates", {"duplicates": "last"}, [2]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(saved, rows, message, options, closes):
    file = saved(f"date,close\n{rows}\n")
    with refused(message):
        read_bars(file)
    assert read_bars(file, ReadOptions(**options)).frame["close"].to_list() == closes


@pytest.mark.parametrize(
    ("row", "message"),
    [("2024-01-17", "line 4: expected 2"), ("2024-01-17,inf", "finite"), ("2024-01-17,-37.63", "--contracts")],
)
def test_a_bad_row_is_refused(saved, row, message):
    with refused(message):
        read_bars(saved(f"date,close\n2024-01-16,1\n\n{row}"))


@pytest.mark.parametrize(
    ("action", "before", "value", "adjusted"),
    [("split", 100, "2:1", 100), ("dividend", 51, "1", 51), ("Stock Splits", 50, "2", 50)],
)
def test_a_split_or_dividend_gives_no_false_return(saved, action, before, value, adjusted):
    frame = read_bars(saved(f"date,close,{action}\n2024-01-16,{before},0\n2024-01-17,50,{value}\n")).frame
    assert frame.get_column("adj_close", default=frame["close"]).to_list() == pytest.approx([before, adjusted])


def test_repairs_are_counted(saved):
    rows = "2024-01-12,0,89.025,88,89.03,5\n2024-01-15,1,1,1,1,5\n2024-01-17,1,1,1,1,0\n"
    bars = read_bars(saved("date,open,high,low,close,volume\n" + rows), ReadOptions(calendar="XNYS"))
    assert bars.frame.row(0)[2:4] == (None, 89.03)
    names = "bars_off_calendar_dropped sessions_without_bars non_positive_opens_unknown closes_outside_range"
    assert bars.repairs == dict.fromkeys([*names.split(), "zero_volumes"], 1)


def test_too_many_rows_are_refused(saved, monkeypatch):
    monkeypatch.setitem(LIMITS, "rows", 1)
    with refused("the limit is 1"):
        read_bars(saved("date,close\n2024-01-16,1\n2024-01-17,1\n"))


@pytest.mark.parametrize("out", ["bars.csv", "bars.parquet", "catalog", "bars.xlsx", "pandas"])
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(
        st.tuples(
            st.dates(date(1990, 1, 1), date(2030, 1, 1)), st.sampled_from(["NA", "007", "TRUE", "=X", "<script>"])
        ),
        st.integers(1, 10**8).map(lambda ticks: ticks / 10**4),
        min_size=1,
    )
)
def test_random_panels_round_trip(tmp_path_factory, out, closes):
    rows = sorted((*key, close) for key, close in closes.items())
    frame = pl.DataFrame(rows, ["timestamp", "symbol", "close"], orient="row")
    source = tmp_path_factory.mktemp("panel") / out
    if out == "pandas":
        source = frame.to_pandas().set_index(["symbol", "timestamp"])
    elif out == "bars.xlsx":
        frame.write_excel(source)
    else:
        convert_bars(frame, source)
    assert read_bars(source).frame.select(frame.columns).rows() == rows


def test_a_conversion_never_overwrites_its_source(saved):
    file = saved("date,close\n2024-01-16,1\n")
    with refused("would change the source"):
        convert_bars(file, file)


def test_a_run_log_gives_its_best_set_with_an_ic_in_every_fold(tmp_path):
    with closing(sqlite3.connect(tmp_path / "registry.db")) as database:
        database.executescript("""
            CREATE TABLE training_runs AS SELECT 't' training_hash, 'gbm' family, 'ret' label, 'c' config_name;
            CREATE TABLE prediction_metrics(prediction_hash, ic_mean);
            INSERT INTO prediction_metrics VALUES ('a', 0.1), ('b', 0.2), ('c', 0.3);
            CREATE TABLE prediction_sets AS
                SELECT prediction_hash, 't' training_hash, 'validation' split FROM prediction_metrics;
            CREATE TABLE fold_metrics AS SELECT 'c' prediction_hash, NULL ic;
        """)
    (folder := tmp_path / "predictions" / "b").mkdir(parents=True)
    given = {"timestamp": DAYS[:1], "product": ["ES"], "y_score": [0.01], "y_true": [0.02], "fold_id": [3]}
    pl.DataFrame(given).write_parquet(folder / "predictions.parquet")
    loaded = read_predictions(tmp_path, ReadOptions(label="ret"))
    assert loaded.frame.rows() == [(DAYS[0], "ES", 0.01, 0.02, 3)]
    assert "conditional" in loaded.notes[0]


def test_a_rate_file_may_have_dots_and_per_cents(saved):
    assert read_series(saved("DATE,DTB3\n2024-01-16,.\n2024-01-17,5.2%\n")).frame.rows() == [(DAYS[1], 0.052)]


def test_contracts_in_two_currencies_are_refused(saved):
    with refused(r"FDAX.*one currency"):
        read_contracts(saved("symbol,multiplier,currency\nES,50,USD\nFDAX,25,EUR\n"), ReadOptions(), Loaded.of("c.csv"))


@needs_shared
@pytest.mark.parametrize(
    ("name", "rows", "first", "close"),
    [
        ("alpaca.csv", 300, "2021-02-18", 364.74),
        ("alpha_vantage.csv", 100, "2021-09-08", 138.67),
        ("databento_ohlcv_1d.csv", 300, "2020-06-29", 280.59),
        ("interactive_brokers.csv", 10, "2023-08-08", 249.62),
        ("investing_com_etf.csv", 300, "2025-03-12", 196.08),
        ("metatrader5.csv", 300, "2006-01-02", 1.1821),
        ("nasdaq_com.csv", 20, "2020-12-31", 132.69),
        ("nasdaq_nordic_semicolon.csv", 250, "2018-10-10", 16.52),
        ("stooq.txt", 300, "2025-01-06", 243.897),
        ("tiingo.csv", 300, "2015-05-27", 132.045),
        ("wide_close_only.csv", 6000, "2021-10-20", 147.752),
        ("yahoo_legacy.csv", 253, "2015-11-11", 116.11),
        ("yfinance_multiheader.csv", 125, "2025-09-08", 50.19173),
        ("yfinance_multiticker.csv", 1338, "2014-10-01", 124.67),
    ],
)
def test_vendor_files_load_with_no_options(name, rows, first, close):
    frame = read_bars(SHARED / "data" / "vendor-files" / name).frame
    assert (len(frame), str(frame["timestamp"][0]), frame["close"][0]) == (rows, first, pytest.approx(close))


@needs_shared
def test_the_check_finds_the_stray_good_friday():
    assert check_bars(SHARED / "data" / "stocks" / "bars.parquet").stray_dates == [date(2017, 4, 14)]


def test_a_folder_or_glob_takes_symbols_from_file_names(tmp_path):
    (tmp_path / "NA.csv").write_text("Date,Close\n2024-01-16,1\n")
    (tmp_path / "BRK.B.csv.gz").write_bytes(gzip.compress(b"Date;Close\n16.01.2024;2,5\n"))
    for source in (tmp_path, tmp_path / "*.csv*"):
        assert read_bars(source).frame.rows() == [(DAYS[0], "BRK.B", 2.5), (DAYS[0], "NA", 1.0)]


def test_a_fingerprint_follows_the_content(saved):
    first, again, other = (fingerprint(saved(text)) for text in ("a", "a", "b"))
    assert first == again != other


def test_midnight_in_another_zone_does_not_move_bars_silently(saved):
    file = saved("date,close\n2024-01-14 23:00Z,1\n2024-01-21 23:00Z,2\n")
    with refused("--timezone"):
        read_bars(file)
    assert read_bars(file, ReadOptions(timezone="Europe/Berlin")).frame["timestamp"][0] == date(2024, 1, 15)
