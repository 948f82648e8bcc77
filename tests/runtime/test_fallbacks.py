"""A failing cache, or a Numba whose private hooks have changed, costs time and not the result."""

import importlib.util
import logging
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import caching

from shrinkwood.runtime.jit import compiler
from shrinkwood.runtime.jit.first_run import seems_first_run

_SOURCE = """
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import as_pointer, noinline, inline

@inline
def square(x):
    return x * x

@noinline
def add_squares(values, n):
    total = 0.0
    for i in range(n):
        total += square(values[i])
    return total

@kernel(allocates=False)
def sum_of_squares(values):
    return add_squares(as_pointer(values), len(values))
"""


@pytest.fixture
def is_cached(tmp_path, monkeypatch):
    """Defines a kernel afresh, checks its result, and says whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "squares.py").write_text(_SOURCE)

    def run():
        spec = importlib.util.spec_from_file_location("squares", tmp_path / "squares.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "squares", module)
        spec.loader.exec_module(module)
        assert module.sum_of_squares(np.array([1.0, 2, 3])) == 14
        return bool(module.sum_of_squares.stats.cache_hits)

    return run


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda content: b""),
        ("*.nbi", lambda content: content[:-9]),
        ("*.nbc", lambda content: b""),
        ("*.nbc", lambda content: content[:300] + b"\xcc" * 100 + content[400:]),
    ],
    ids=["empty index", "cut index", "empty code", "wrong instructions"],
)
def test_a_damaged_cache_is_written_again(is_cached, tmp_path, pattern, damage):
    assert not is_cached()
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [is_cached(), is_cached()] == [False, True]


@pytest.mark.parametrize(
    ("owner", "name"),
    [(os, "replace"), (caching.tempfile, "TemporaryFile")],
    ids=["full, or too long a path", "every folder read-only"],
)
def test_a_cache_that_cannot_be_written_is_done_without(
    is_cached, tmp_path, monkeypatch, owner, name
):
    def refuse(*arguments, **named):
        raise OSError("cannot write")

    is_cached()  # Numba's own imports, and the folder
    for file in tmp_path.rglob("*.nb?"):
        file.unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(owner, name, refuse)
    assert not is_cached()
    assert not list(tmp_path.rglob("*.nb*"))


def test_a_folder_that_cannot_be_listed_counts_as_an_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / ("long" * 100)))
    assert seems_first_run()


def changed(self, a, new, list_of, parameters):
    raise AssertionError


@pytest.mark.parametrize(
    ("owner", "hook"),
    [
        (compiler._OnePass, "_optimize_functions"),
        (compiler._OnePass, "_optimize_final_module"),
        (compiler._Part, "_finalize_final_module"),
        (compiler._NotInlined, "add_ir_module"),
        (caching.FunctionCache, "__init__"),
        (caching.FunctionCache, "_load_overload"),
        (caching.IndexDataCacheFile, "__init__"),
    ],
)
def test_a_hook_with_other_parameters_is_passed_over(is_cached, monkeypatch, caplog, owner, hook):
    monkeypatch.setattr(owner, hook, changed)
    with caplog.at_level(logging.INFO, "shrinkwood"):
        assert not is_cached()
    assert "TypeError" in caplog.text


def test_the_hooks_work_with_this_numba(is_cached, caplog):
    """Otherwise the fallbacks would hide that every start has become slow."""
    with caplog.at_level(logging.INFO, "shrinkwood"):
        assert [is_cached(), is_cached()] == [False, True]
    assert caplog.text == ""
    assert all({"_nrt", "no_cfunc_wrapper"} < set(kind) for kind in compiler.OPTIONS.values())


_WITHOUT_A_HOOK = """
import numba.core.caching, numpy as np
del numba.core.caching.IndexDataCacheFile
from squares import sum_of_squares
print(sum_of_squares(np.array([1.0, 2, 3])), "_nrt" in sum_of_squares.targetoptions)
"""


def test_without_a_hook_kernels_take_plain_njit(tmp_path):
    (tmp_path / "squares.py").write_text(_SOURCE)
    printed = subprocess.check_output([sys.executable, "-c", _WITHOUT_A_HOOK], cwd=tmp_path)
    assert printed.split() == [b"14.0", b"False"]
