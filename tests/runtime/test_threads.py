import threading

import pytest
from threadpoolctl import threadpool_info

import shrinkwood as sw
from shrinkwood.runtime.parallel.threads import parallel_map, thread_count


def blas_threads():
    return [
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    ]


def test_results_keep_their_order():
    assert parallel_map(pow, range(50), 2, n_jobs=3) == [2**k for k in range(50)]
    assert parallel_map(pow, [], 2, n_jobs=3) == []


def test_tasks_really_run_together():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(2), n_jobs=2)) == [0, 1]


def test_nested_work_and_blas_stay_on_one_thread():
    before = blas_threads()
    inside = parallel_map(lambda _: (thread_count(4), max(blas_threads())), range(4), n_jobs=2)
    assert parallel_map(lambda _: max(blas_threads()), range(2), n_jobs=1) == [1, 1]
    assert inside == [(1, 1)] * 4
    assert blas_threads() == before


@pytest.mark.parametrize("error", [KeyboardInterrupt, sw.ShrinkwoodError])
def test_an_error_stops_the_remaining_tasks(error):
    started = []

    def task(item):
        started.append(item)
        if item == 3:
            raise error("stop")
        threading.Event().wait(0.002)

    with pytest.raises(error):
        parallel_map(task, range(5000), n_jobs=2)
    assert len(started) < 2500
