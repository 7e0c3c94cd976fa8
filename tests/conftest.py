import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")

import pytest
from hypothesis import settings

import conformal_nt
from tests.support.markets import QUICK

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def market():
    """With listings and delistings."""
    return conformal_nt.simulate_bars(12, 420, seed=3, churn=0.3)


@pytest.fixture(scope="session")
def steady_market():
    return conformal_nt.simulate_bars(12, 500, seed=4, churn=0)


@pytest.fixture(scope="session")
def comparison(market):
    return conformal_nt.compare(market, **QUICK)
