import pytest
from distributed import LocalCluster

from conformal_nt import InputError
from conformal_nt.research.sweeps import workers


def test_a_cluster_with_no_workers_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr(workers, "WORKER_WAIT_SECONDS", 0.3)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        workers.workers(cluster.scheduler_address, None) as run,
        pytest.raises(InputError, match="has had no workers"),
    ):
        list(run({"cell": (abs, (-1,))}))
