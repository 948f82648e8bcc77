import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import (
    CONTROLLING_THREAD_OWNERSHIP,
    ThreadpoolController,
    threadpool_info,
    threadpool_limits,
)

import shrinkwood as sw
from shrinkwood.runtime.threads import parallel_map, thread_count
from tests.support import ROOT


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


def limit_blas_from_another_thread_after_a_map():
    def under_a_limit():
        with threadpool_limits(1):
            return set(blas_threads())

    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        usual = library.num_threads
        library.set_num_threads(2)
        try:
            parallel_map(abs, range(2), n_jobs=2)
            assert ThreadPoolExecutor().submit(under_a_limit).result() == {1}
        finally:
            with threadpool_limits(None):
                library.set_num_threads(usual)


def test_other_threads_can_limit_blas_after_a_map():
    # Which thread controls OpenBLAS is global state, so this needs a process of its own.
    code = "import tests.runtime.test_threads as t; t.limit_blas_from_another_thread_after_a_map()"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_ctrl_c_while_blas_is_being_limited_gives_it_back(monkeypatch):
    counts = []

    def set_num_threads(count):
        counts.append(count)
        if count == 1:
            raise KeyboardInterrupt

    library = SimpleNamespace(num_threads=4, set_num_threads=set_num_threads)
    monkeypatch.setattr("shrinkwood.runtime.threads._blas_libraries", lambda: [library])
    owned = CONTROLLING_THREAD_OWNERSHIP.count
    with pytest.raises(KeyboardInterrupt):
        parallel_map(abs, range(2), n_jobs=2)
    assert (counts, CONTROLLING_THREAD_OWNERSHIP.count) == ([1, 4], owned)
