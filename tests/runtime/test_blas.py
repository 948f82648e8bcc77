"""BLAS has one thread during every fit, and afterwards the number that it had."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from shrinkwood.runtime.parallel import blas
from shrinkwood.runtime.parallel.blas import single_blas


class Library:
    """Has one limit for the process as BLIS does, or one for each thread as MKL does."""

    def __init__(self, internal_api):
        self.internal_api, self.limits = internal_api, {}

    @property
    def scope(self):
        return threading.get_ident() if self.internal_api == "mkl" else None

    @property
    def num_threads(self):
        return self.limits.get(self.scope, 3)

    def set_num_threads(self, limit):
        self.limits[self.scope] = limit


def use(library, monkeypatch):
    controller = ThreadpoolController().select(user_api=[])
    controller.lib_controllers = [library]
    monkeypatch.setattr(blas, "_controller", lambda: controller)


def limits():
    return {library.num_threads for library in blas._controller().lib_controllers}


@pytest.fixture
def three_threads():
    if not limits():
        pytest.skip("This BLAS cannot be limited.")
    libraries = blas._controller().lib_controllers
    usual = [library.num_threads for library in libraries]

    def set_limits(numbers):
        for library, number in zip(libraries, numbers, strict=True):
            library.set_num_threads(number)
        with threadpool_limits(None):  # lets other threads set OpenBLAS's limit
            pass

    set_limits([3] * len(libraries))
    yield
    set_limits(usual)


@pytest.mark.parametrize("first_to_end", [0, 1])
@pytest.mark.parametrize("kind", ["installed", "blis", "mkl"])
def test_fits_that_overlap_keep_one_thread_to_their_end_and_give_the_others_back(
    kind, first_to_end, monkeypatch, request
):
    if kind == "installed":
        request.getfixturevalue("three_threads")
    else:
        use(Library(kind), monkeypatch)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        threads = [one, other]
        before = [thread.submit(limits).result() for thread in threads]
        for thread in threads:
            thread.submit(single_blas.__enter__).result()
        inside = []
        for thread in threads[first_to_end], threads[1 - first_to_end]:
            inside.append(thread.submit(limits).result())
            thread.submit(single_blas.__exit__).result()
        assert inside == [{1}, {1}]
        assert [thread.submit(limits).result() for thread in threads] == before
    assert limits() == {3}


def test_the_users_limits_work_around_a_fit_and_on_another_thread_after_it(three_threads):
    def fit_under_a_limit():
        with threadpool_limits(2):
            with single_blas:
                inside = limits()
            return inside, limits()

    assert fit_under_a_limit() == ({1}, {2})
    with single_blas:
        pass
    with ThreadPoolExecutor(1) as other:
        assert other.submit(fit_under_a_limit).result() == ({1}, {2})
    assert limits() == {3}


def test_ctrl_c_while_the_limit_is_being_lowered_gives_it_back(monkeypatch):
    class Interrupted(Library):
        def set_num_threads(self, limit):
            super().set_num_threads(limit)
            if limit == 1:
                raise KeyboardInterrupt

    use(Interrupted("blis"), monkeypatch)
    with pytest.raises(KeyboardInterrupt), single_blas:
        pass
    assert (limits(), single_blas.depth) == ({3}, 0)
