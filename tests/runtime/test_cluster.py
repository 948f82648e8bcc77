import time

import dask
import joblib
import pytest
from distributed import Client, get_worker

import shrinkwood as sw
from shrinkwood.runtime.parallel import cluster
from shrinkwood.runtime.parallel.threads import parallel_map


def square_unless_on(doomed, number):
    worker = get_worker()
    if worker.name in doomed:
        worker.loop.add_callback(worker.close, executor_wait=False)
        time.sleep(0.5)
    return number**2


def by_map(doomed):
    with joblib.parallel_config(backend="dask"):
        return parallel_map(square_unless_on, range(6), doomed, n_jobs=-1)


def by_graph(doomed):
    return cluster.computed(*(dask.delayed(square_unless_on)(doomed, k) for k in range(6)))


@pytest.mark.parametrize("squares", [by_map, by_graph])
def test_a_lost_worker_gives_the_result_and_the_last_one_an_error(squares, monkeypatch):
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.2)
    with Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None):
        assert squares([0]) == [k**2 for k in range(6)]
        with pytest.raises(sw.ShrinkwoodError, match="lost a worker"):
            squares([0, 1])
