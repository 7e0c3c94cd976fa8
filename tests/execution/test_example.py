"""The example's connect functions, given a builder that only takes notes, so that no client is ever made."""

import runpy
from pathlib import Path
from unittest.mock import Mock

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/own_broker.py"


@pytest.mark.parametrize(("function", "adapter"), [("bybit_demo", "Bybit"), ("ib_paper", "InteractiveBrokers")])
def test_the_adapters_accept_the_examples_settings(function, adapter, monkeypatch):
    for name in ("BYBIT_DEMO_API_KEY", "BYBIT_DEMO_API_SECRET", "TWS_ACCOUNT"):
        monkeypatch.setenv(name, "DU0000000")
    builder = Mock()
    assert len(runpy.run_path(str(EXAMPLE))[function](builder)) == 3
    configs = [type(call.args[2]).__name__ for call in builder.method_calls]
    assert configs == [f"{adapter}DataClientConfig", f"{adapter}ExecutionClientConfig"]
