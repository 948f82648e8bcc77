"""Deliberate overruns, which only `test_bounds` may run: unchecked, they would corrupt memory."""

import numpy as np
import pytest

import shrinkwood as sw
from shrinkwood.runtime.jit import simd
from shrinkwood.runtime.jit.atomics import acquire, exchange_if, release
from shrinkwood.runtime.jit.kernels import CHECKS_BOUNDS, kernel
from shrinkwood.runtime.jit.pointers import as_pointer, flat, offset
from shrinkwood.trees.boosting import run

assert CHECKS_BOUNDS

# Each access, with the last position at which it fits a matrix of 3 rows by 20 columns.
LAST = {
    "read": 19, "write": 19, "row": 2, "flat": 59, "after": 17, "load": 12, "store": 12,
    "add_pair": 18, "load_pairs": 4, "load_repeated": 12, "acquire": 19, "release": 19,
    "exchange_if": 19, "array": 19,
}  # fmt: skip


@kernel
def _access(kind, at, floats, integers, codes):
    matrix, row, board = as_pointer(floats), as_pointer(floats)[1], as_pointer(integers)
    if kind == 0:
        row[0] = row[at]
    elif kind == 1:
        row[at] = 0.0
    elif kind == 2:
        matrix[at][0] = 0.0
    elif kind == 3:
        flat(matrix)[at] = 0.0
    elif kind == 4:
        offset(row, at)[2] = 0.0
    elif kind == 5:
        simd.load(floats[1], at)
    elif kind == 6:
        simd.store(row, at, simd.broadcast(0.0))
    elif kind == 7:
        simd.add_pair(row, at, 0.0, 0.0)
    elif kind == 8:
        simd.load_pairs(row, at, False)
    elif kind == 9:
        simd.load_repeated(codes, at)
    elif kind == 10:
        acquire(board, at)
    elif kind == 11:
        release(board, at, 0)
    elif kind == 12:
        exchange_if(board, at, 0, 0)
    else:
        integers[at] = 0


@pytest.mark.parametrize("name", LAST)
def test_an_overrun_by_one_element_is_caught(name):
    kind = list(LAST).index(name)
    arrays = np.zeros((3, 20)), np.zeros(20, np.int64), np.zeros(20, np.uint8)
    for inside in (0, LAST[name]):
        _access(kind, inside, *arrays)
    for outside in (LAST[name] + 1, -21 if name == "array" else -1):
        with pytest.raises(IndexError, match="out of bounds"):
            _access(kind, outside, *arrays)


def test_an_overrun_deep_in_a_real_kernel_is_caught_and_named(monkeypatch):
    monkeypatch.setattr(run, "AHEAD", 0)  # leaves no room to read ahead
    X = np.arange(40.0)[:, None]
    with pytest.raises(IndexError, match="out of bounds in add_rows"):
        sw.BoostingRegressor(n_trees=1, early_stopping=False).fit(X, X[:, 0])
