from datetime import date

import numpy as np
import polars as pl
import pytest

from conformal_nt import InputError, convert_bars, read_bars, simulate_bars
from conformal_nt.data.bars import read_bars_after
from conformal_nt.settings.reading import ReadOptions
from tests.support.errors import refused
from tests.support.markets import day, table

CLOSE, RETURN = pl.col("close"), pl.col("return")
CRSP = """PERMNO,date,TICKER,PRC,RET,DLRET
10001,20240108,OLD,100,C,
10001,20240109,OLD,-51,0.02,
10001,20240110,NEW,0,-99.0,
10001,20240111,NEW,51,0.1,
10001,20240112,NEW,,,-0.3
10002,20240111,OLD,10,-66.0,
10002,20240112,OLD,11,B,S
"""
WRONG = {
    "per cent": 100 * RETURN,
    "log returns": RETURN.log1p(),
    "one plus": 1 + RETURN,
    "next bar's return": RETURN.shift(-1).over("symbol"),
    "does not follow": (CLOSE.shift(-21) / CLOSE - 1).over("symbol"),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "A.csv").write_text(text, encoding="utf-8")
        return read_bars(tmp_path / "A.csv", ReadOptions(**options))

    return read_text


@pytest.fixture(scope="module")
def bars():
    return simulate_bars(4, 120, churn=0).with_columns(CLOSE.pct_change().over("symbol").alias("return"))


def test_crsp_is_keyed_by_permno_and_its_returns_come_from_ret(read):
    frame = read(CRSP).frame.sort("symbol", "timestamp")
    assert frame["symbol"].to_list() == ["10001"] * 3 + ["10002"] * 2
    assert frame["close"].to_list() == [100, 51, 51, 10, 11]
    assert frame["return"].to_list() == [None, 0.02, 0.1, None, None]
    assert frame["adj_close"].to_list() == pytest.approx([100, 102, 112.2, 10, 11])


def test_a_delisting_return_on_a_row_with_no_price_moves_to_the_last_bar(read):
    delisted = read(CRSP).frame.drop_nulls("delisting_return")
    assert delisted.select("timestamp", "symbol", "delisting_return").rows() == [(date(2024, 1, 11), "10001", -0.3)]


def test_the_return_of_a_row_with_no_close_is_not_lost(read):
    frame = read("date,close,ret\n2024-01-08,100,\n2024-01-09,,0.1\n2024-01-10,121,0.1\n").frame
    assert frame["adj_close"].to_list() == pytest.approx([100, 121])


def test_a_previous_close_that_allows_for_a_bonus_issue_gives_no_loss(read):
    rows = "1.SZ,20240110,10.5,10\n1.SZ,20240109,13,12.5\n1.SZ,20240108,12.5,\n"
    frame = read("ts_code,trade_date,close,pre_close\n" + rows).frame
    assert frame["return"].to_list() == pytest.approx([None, 0.04, 0.05])
    assert frame["adj_close"].to_list() == pytest.approx([12.5, 13, 13.65])


def test_the_factor_of_jpx_applies_from_the_next_bar(read):
    rows = "2024-01-09,1365,120,1\n2024-01-10,1365,120,0.83333333\n2024-01-11,1365,101,1\n"
    frame = read("Date,SecuritiesCode,Close,AdjustmentFactor\n" + rows).frame
    assert frame["adj_close"].to_list() == pytest.approx([120, 120, 121.2])


def test_later_rows_change_no_earlier_adjusted_close(bars):
    paying = bars.with_columns(RETURN + 1e-4)
    early = paying.head(200)
    assert read_bars(paying).frame.head(200).equals(read_bars(early).frame)


def test_converted_returns_read_back_the_same(tmp_path, bars):
    written = convert_bars(bars.with_columns(RETURN + 1e-4), tmp_path / "bars.parquet").frame
    again = read_bars(tmp_path / "bars.parquet").frame
    assert again["adj_close"].equals(written["adj_close"])
    assert again["return"].to_list() == pytest.approx(written["return"].to_list())


@pytest.mark.parametrize(("fault", "wrong"), WRONG.items(), ids=WRONG)
def test_a_column_that_is_only_named_as_a_return_is_refused_with_its_cause(bars, fault, wrong):
    misnamed = bars.with_columns(wrong.alias("return"))
    with pytest.raises(InputError, match=f"{fault}.*ignore="):
        read_bars(misnamed)
    assert read_bars(misnamed, ReadOptions(columns="ignore=return")).frame.equals(bars.drop("return"))


def test_one_symbol_in_per_cent_is_not_outvoted_by_the_others(bars):
    with pytest.raises(InputError, match="per cent"):
        read_bars(bars.with_columns(RETURN * pl.when(symbol="S0").then(100).otherwise(1)))


@pytest.mark.parametrize("stated", [RETURN, pl.col("adj_close").pct_change().over("symbol"), *WRONG.values()])
def test_an_adjusted_close_stands_beside_a_total_a_price_or_a_misnamed_return(bars, stated):
    paid = pl.when(pl.col("timestamp") >= date(2000, 3, 1)).then(1.0).otherwise(0.97)
    given = bars.with_columns(adj_close=CLOSE * paid).with_columns(stated.alias("return"))
    assert read_bars(given).frame["adj_close"].equals(given["adj_close"])


def test_a_return_that_contradicts_the_adjusted_close_is_refused():
    closes = {"A": [100, 101, 50, 51]}
    with pytest.raises(InputError, match="give different returns"):
        read_bars(table(close=closes, adj_close=closes, **{"return": {"A": [None, 0.01, -0.01, 0.02]}}))


@pytest.mark.parametrize(
    "name", ["adj_factor", "CFACPR", "AdjustmentFactor", "ajexdi", "RETX", "复权因子", "split_adj"]
)
def test_an_unread_column_that_looks_like_an_adjustment_stops_the_read(read, name):
    text = f"date,close,{name}\n2024-01-08,100,1\n2024-01-09,80,1.25\n"
    with pytest.raises(InputError, match=f"{name}' looks like an adjustment"):
        read(text)
    assert read(text, columns=f"ignore={name}").frame["close"].to_list() == [100, 80]
    assert read(text.replace("1.25", "1")).frame["close"].to_list() == [100, 80]


def test_only_a_return_known_to_be_total_excuses_an_unread_factor(read):
    rows = "2024-01-08,100,,2\n2024-01-09,50,0,1\n"
    assert read("date,PRC,RET,CFACPR\n" + rows).frame["adj_close"].to_list() == [100, 100]
    with pytest.raises(InputError, match="looks like an adjustment"):
        read("date,close,return,adj_factor\n" + rows)


def test_a_bar_dropped_by_the_calendar_passes_its_return_on(read):
    text = "date,close,return\n2024-01-12,100,\n2024-01-15,110,0.1\n2024-01-16,121,0.1\n"
    assert np.isclose(read(text, calendar="XNYS").frame["return"][1], 0.21)


def test_the_dividend_of_jpx_is_paid_two_sessions_after_its_row_which_a_file_of_recent_rows_must_have():
    rows = pl.DataFrame(
        {"Date": [day(session) for session in range(5)], "SecuritiesCode": 1301, "Close": [100, 100, 100, 98, 98]}
    ).with_columns(AdjustmentFactor=1, ExpectedDividend=pl.Series([None, 2, None, None, None]))
    bars = read_bars(rows).frame
    assert bars["adj_close"].to_list() == pytest.approx([100] * 5)
    with refused("include the last 3 sessions"):
        read_bars_after(bars.head(3), rows.tail(3), ReadOptions(), futures=False)


def test_the_volume_of_tushare_is_turned_from_lots_into_shares_on_the_mainland():
    rows = pl.DataFrame({"ts_code": ["000001.SZ", "00700.HK"], "trade_date": "20240102", "close": 9.0, "vol": 12.5})
    assert read_bars(rows).frame["volume"].to_list() == [1250, 12.5]
