from datetime import UTC, date, datetime, timedelta

import exchange_calendars
import polars as pl

from conformal_nt import read_bars
from conformal_nt.data.repairs import session_close
from conformal_nt.settings.reading import ReadOptions
from tests.support.markets import day, table


def test_an_open_far_outside_its_range_is_unknown_and_a_near_one_widens_it():
    ranges = {"close": {"A": [100] * 3}, "high": {"A": [101] * 3}, "low": {"A": [99] * 3}}
    bars = read_bars(table(**ranges, open={"A": [10_000, 105, 93]}))
    assert bars.frame.select("open", "high", "low").rows() == [(None, 101, 99), (105, 105, 99), (None, 101, 99)]
    assert pl.concat(bars.rows).rows() == [
        (day(0), "A", "opens_far_outside_range_unknown", 10_000, None),
        (day(2), "A", "opens_far_outside_range_unknown", 93, None),
        (day(1), "A", "opens_outside_range", 101, 105),
    ]


def test_every_repair_is_listed_under_the_name_of_its_count(tmp_path):
    rows = ["12,0,9,11,10,-1", "12,0,9,11,10,-1", "15,1,1,1,1,5", "16,1,1,1,,5", "17,1,1,1,1,5", "17,2,2,2,3,5"]
    (tmp_path / "A.csv").write_text("date,open,high,low,close,volume\n" + "".join(f"2024-01-{row}\n" for row in rows))
    bars = read_bars(tmp_path / "A.csv", ReadOptions(calendar="XNYS", duplicates="last"))
    listed = pl.concat(bars.rows)
    assert listed.dtypes == [pl.Date, pl.String, pl.String, pl.Float64, pl.Float64]
    assert dict(listed["repair"].value_counts().rows()) | {"sessions_without_bars": 1} == bars.repairs
    assert listed.filter(repair="conflicting_rows_dropped")["before"].to_list() == [1]


def test_a_holiday_on_which_most_symbols_traded_is_kept_and_a_padded_one_is_dropped():
    holiday, options = date(2020, 1, 20), ReadOptions(calendar="XNYS")
    traded = read_bars(table(close={"A": range(1, 13), "B": range(2, 14)}), options)
    assert holiday in traded.frame["timestamp"]
    assert "are kept: 2020-01-20" in traded.notes[0]
    padded = read_bars(table(close={"A": range(1, 13), "B": [5] * 12, "C": [6] * 12}), options)
    assert holiday not in padded.frame["timestamp"]


def test_a_calendars_end_is_no_error():
    shanghai = exchange_calendars.get_calendar("XSHG")
    end = shanghai.bound_max().date()
    week = [end + timedelta(days) for days in range(-6, 1)]
    assert any(session_close("xshg", day) for day in week)
    assert session_close("XSHG", end + timedelta(5)) is None
    late = pl.DataFrame({"timestamp": [*week, end + timedelta(5)], "symbol": "A", "close": 1})
    bars = read_bars(late, ReadOptions(calendar="XSHG"))
    assert bars.frame["timestamp"][-1] == end + timedelta(5)
    assert "are kept as they are" in bars.notes[0]


def test_a_session_closes_at_its_own_bell_and_a_holiday_has_none():
    assert session_close("XNYS", date(2024, 11, 29)) == datetime(2024, 11, 29, 18, tzinfo=UTC)
    assert session_close("XNYS", date(2024, 11, 28)) is None
