from types import SimpleNamespace

import pandas as pd
import pytest
from yfinance.exceptions import YFRateLimitError

from conformal_nt import convert_bars, download_bars, read_bars, simulate_bars
from tests.support.errors import refused


def history(close, adjusted, splits=(0, 0, 0), dividends=(0, 0, 0)):
    prices = dict.fromkeys(("Open", "High", "Low", "Close"), close)
    others = {"Adj Close": adjusted, "Volume": 400, "Dividends": dividends, "Stock Splits": splits}
    return pd.DataFrame(prices | others, pd.date_range("2024-01-16", periods=3, tz="Asia/Tokyo", name="Date"))


YAHOO = {
    "SPLIT": ("USD", history([25, 26, 27], [25, 26, 27], splits=[0, 0, 4])),
    "BAD": ("USD", history([10, 9, 9], [-1, 9, 9], dividends=[0, 1, 0])),
    "PENCE.L": ("GBp", history([1, 1, 1], [1, 1, 1])),
    "BUSY": ("USD", YFRateLimitError()),
    "OFFLINE": ("USD", OSError("could not resolve host")),
}


@pytest.fixture(autouse=True)
def yahoo(monkeypatch):
    def ticker(symbol):
        currency, answer = YAHOO.get(symbol, (None, pd.DataFrame()))

        def fetch(**_):
            if isinstance(answer, Exception):
                raise answer
            return answer

        return SimpleNamespace(history=fetch, history_metadata={"currency": currency})

    monkeypatch.setattr("yfinance.Ticker", ticker)


def test_a_download_has_prices_as_quoted_even_if_the_split_comes_after_its_end(tmp_path):
    download_bars("split", tmp_path / "bars.csv", end="2024-01-17")
    frame = read_bars(tmp_path / "bars.csv").frame
    assert frame.select("close", "adj_close", "volume").rows() == [(100, 25, 100), (104, 26, 100)]


def test_one_symbols_bad_adjusted_close_costs_no_other_symbol(tmp_path):
    bars = download_bars("BAD SPLIT", tmp_path / "bars.parquet")
    assert bars.frame.sort("symbol", "timestamp")["adj_close"].to_list() == pytest.approx([10, 10, 10, 25, 26, 27])
    assert "unusable for BAD" in bars.notes[-1]


@pytest.mark.parametrize(
    ("symbol", "cause"),
    [("PENCE.L", "PENCE.L is in GBp"), ("BUSY", "rate limit"), ("OFFLINE", "resolve host"), ("TYPO", "spelling")],
)
def test_a_download_that_fails_names_the_cause_and_writes_nothing(tmp_path, symbol, cause):
    with refused(cause):
        download_bars(["SPLIT", symbol], tmp_path / "bars.csv")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "text", ["timestamp,symbol,prediction\n2024-01-02,A,0.01\n", "timestamp,symbol,close\n2024-01-02,A,1.0\n"]
)
def test_a_users_own_file_is_never_replaced(tmp_path, text):
    (own := tmp_path / "own.csv").write_text(text)
    with refused("choose another --out"):
        convert_bars(simulate_bars(1, 3), own)
    with refused("choose another --out"):
        download_bars("SPLIT", own)
    assert own.read_text() == text


@pytest.mark.parametrize("name", ["bars.csv", "bars.parquet"])
def test_earlier_output_is_replaced_unless_it_has_been_edited(tmp_path, name):
    out = tmp_path / name
    for sessions in (3, 4):
        convert_bars(simulate_bars(1, sessions), out)
    assert len(read_bars(tmp_path).frame) == 4
    out.write_bytes(out.read_bytes() + b"\n")
    with refused("not as this command left it"):
        convert_bars(simulate_bars(1, 5), out)
