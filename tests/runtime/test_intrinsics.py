"""Pointers, vectors and atomics, against NumPy. `test_bounds` runs this file again, checked."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shrinkwood.runtime.jit import simd
from shrinkwood.runtime.jit.atomics import acquire, exchange_if, prefetch, release
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import as_pointer, flat, offset


class Record(NamedTuple):
    matrix: np.ndarray
    flags: np.ndarray
    number: int


@kernel
def _read_and_write(record):
    pointers = as_pointer(record)
    pointers.matrix[2][1] = pointers.number
    pointers.flags[1] = True
    return (
        pointers.matrix[1][2],
        flat(pointers.matrix)[5],
        offset(pointers.matrix[1], 1)[2],
        pointers.flags[0],
    )


def test_pointers_reach_the_elements_that_arrays_do():
    matrix, flags = np.arange(12.0).reshape(3, 4), np.array([True, False, False])
    assert _read_and_write(Record(matrix, flags, -1)) == (6, 5, 7, 1)
    assert matrix[2].tolist() == [8, -1, 10, 11]
    assert flags.tolist() == [True, True, False]


def test_an_array_with_gaps_has_no_pointer():
    with pytest.raises((TypeError, numba.TypingError), match="C order"):
        _read_and_write(Record(np.zeros((3, 8))[:, ::2], np.zeros(3, bool), 0))


@kernel
def _arithmetic(x, y, out):
    a, b, rows = simd.load(x, 1), simd.load(as_pointer(y), 0), as_pointer(out)
    simd.store(rows[0], 0, (a + b) * 3 - a / b)
    simd.store(rows[1], 0, simd.where((a > b) & (a <= 1.0), a, simd.broadcast(9.0)))
    simd.store(rows[2], 0, simd.where(a >= b, 0.0, b))
    return simd.lane_of(a, 5), simd.any_lane(a > 100.0), simd.any_lane(a >= x[8])


def test_vectors_compute_lane_by_lane_at_any_alignment():
    x, y = np.random.default_rng(0).normal(size=(2, 9))
    x[3], x[4], x[8] = np.nan, y[3], 50
    a, b, out = x[1:], y[:8], np.empty((3, 8))
    assert _arithmetic(x, y, out) == (a[5], False, True)
    expected = (a + b) * 3 - a / b, np.where((a > b) & (a <= 1), a, 9), np.where(a >= b, 0, b)
    assert_array_equal(out, expected)


@kernel
def _bytes(codes, out):
    vector = simd.load(codes, 0)
    simd.store(out, 0, simd.where(vector > simd.load_repeated(codes, 32), vector + 10, vector))


def test_bytes_are_unsigned_and_wrap_round():
    codes, out = np.arange(0, 256, 4, dtype=np.uint8), np.empty(64, np.uint8)
    _bytes(codes, out)
    assert_array_equal(out, np.where(codes > np.tile(codes[32:40], 8), codes + 10, codes))


@kernel
def _pairs(cells, out, clear):
    simd.add_pair(cells, 3, 0.5, 0.25)
    first, second = simd.load_pairs(cells, 1, clear)
    simd.store(out, 0, first)
    simd.store(out, 8, second)


@pytest.mark.parametrize("clear", [False, True])
def test_pairs_are_added_parted_and_cleared(clear):
    cells, out = np.arange(1.0, 19), np.empty(16)
    expected = cells + np.bincount([3, 4], [0.5, 0.25], 18)
    _pairs(cells, out, clear)
    assert_array_equal(out, np.append(expected[1:17:2], expected[2:17:2]))
    expected[1:17] *= not clear
    assert_array_equal(cells, expected)


def test_aligned_zeros_start_on_a_cache_line():
    for zeros in [simd.aligned_zeros(n, 3, dtype=np.int32) for n in range(1, 20)]:
        assert (zeros.ctypes.data % 64, zeros.shape[1], zeros.dtype) == (0, 3, np.int32)
        assert not zeros.any()


def test_the_lowest_bit_is_found():
    lowest = numba.njit(lambda bits: simd.trailing_zeros(bits))
    assert [lowest(bits) for bits in (1, 12, 2**62, -(2**63))] == [0, 2, 62, 63]
    assert lowest(np.uint8(6)) == 1


@kernel
def _claim(job_flags, wins):
    pointer = as_pointer(job_flags)
    for i in range(len(job_flags)):
        prefetch(pointer, i + 64)
        if exchange_if(pointer, i, 0, 1):
            wins[i] += 1
            release(pointer, i, acquire(pointer, i) + 1)


def test_of_several_threads_exactly_one_takes_each_job():
    job_flags, wins = np.zeros(500_000, np.int64), np.zeros((4, 500_000), np.int8)
    _claim(job_flags[:0], wins[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(_claim, [job_flags] * 4, wins))
    assert (wins.sum(axis=0) == 1).all()
    assert (job_flags == 2).all()
