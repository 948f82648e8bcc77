import _thread
import gc
import threading

import numpy as np
import pytest
from scipy import optimize
from sklearn import svm

import shrinkwood as sw
from shrinkwood.runtime.parallel.interrupts import interruptible
from shrinkwood.runtime.parallel.threads import thread_map


@pytest.fixture(autouse=True)
def _no_garbage_collection():
    """Python drops a Ctrl-C that lands in a collector's callback, and Hypothesis installs one."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def deaf_call():
    """Presses Ctrl-C, then stays in native code until the test is over."""
    gate, first, callers = threading.Semaphore(0), threading.Lock(), []

    def call(*arguments, **options):
        callers.append(threading.current_thread())
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        gate.acquire(timeout=30)

    yield call
    gate.release(10)
    # Native code would have held any other thread, and the exit of the process with it.
    assert callers and all(thread.daemon for thread in callers)


def test_results_and_errors_come_back():
    assert interruptible(lambda: 6 * 7) == 42
    with pytest.raises(ZeroDivisionError):
        interruptible(lambda: 1 / 0)


def test_ctrl_c_ends_every_task_of_a_map(deaf_call):
    with pytest.raises(KeyboardInterrupt):
        thread_map(interruptible, [deaf_call] * 3, n_jobs=3)


def test_abandoned_work_stops_once_it_is_back_in_python():
    threads = []

    def endless():
        threads.append(threading.current_thread())
        _thread.interrupt_main()
        while True:
            threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        interruptible(endless)
    threads[0].join(30)
    assert not threads[0].is_alive()


@pytest.mark.parametrize(
    ("model", "shape", "owner", "routine"),
    [
        (sw.SVMRegressor(), (2000, 10), svm.SVR, "fit"),
        (sw.MLPRegressor(), (3000, 10), optimize, "fmin_l_bfgs_b"),
        (sw.PCA(), (500, 600), np.linalg, "eigh"),
        (sw.PCA(), (600, 500), np.linalg, "eigh"),
        (sw.Ridge(), (500, 600), np.linalg, "eigh"),
        (sw.Ridge(), (900, 500), np.linalg, "eigh"),
    ],
)
def test_a_fit_does_not_wait_for_its_solver(model, shape, owner, routine, deaf_call, monkeypatch):
    X = np.random.default_rng(0).normal(size=shape)
    real = getattr(owner, routine)

    def solver(first, *others, **options):
        is_brief = isinstance(first, np.ndarray) and len(first) < 100
        return (real if is_brief else deaf_call)(first, *others, **options)

    monkeypatch.setattr(owner, routine, solver)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, None if isinstance(model, sw.PCA) else X[:, 0])
    assert not hasattr(model, "design_")
