"""Settings for the tests and for the examples in docstrings."""

import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

collect_ignore = ["tests/runtime/overruns.py"]  # a script, for a process that checks bounds
os.environ["LANGUAGE"] = "en"
os.environ["MPLBACKEND"] = "Agg"
# A background job inherits an ignored Ctrl-C, under which the tests of interrupts would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The tests and the modules live to the end, so the garbage collector need not visit them."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _back_to_english():
    yield
    from shrinkwood.language import choose

    choose("en")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture(autouse=True)
def _examples_write_to_a_scratch_folder(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
