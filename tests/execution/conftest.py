import copy
import shutil

import pytest

from tests.support.mirrors import Mirror, long_short_feed
from tests.support.python_broker import VARIABLE


@pytest.fixture(scope="session")
def first_decision(tmp_path_factory):
    return long_short_feed(tmp_path_factory.mktemp("feed"))


@pytest.fixture
def feed(first_decision, tmp_path):
    """A copy of the account, which reads the shared file of bars only when a test has just written it."""
    own = copy.copy(first_decision)
    own.account = shutil.copy(first_decision.account, tmp_path / "account.db")
    return own


@pytest.fixture
def mirror(feed, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "broker.db"))
    return Mirror(feed, tmp_path / "broker.db")
