"""From the digits of a number to the nearest float, inside a kernel."""

from typing import Any

import numpy as np

from shrinkwood.runtime.jit.bits import (
    digit_groups,
    leading_zeros,
    load_word,
    multiply_high,
    non_digits,
)
from shrinkwood.runtime.jit.pointers import Pointer, inline, int64
from shrinkwood.runtime.jit.simd import trailing_zeros

uint64: Any = np.uint64

_MINUS, _PLUS, _ZERO, _E = b"-+0e"
_LOWER_CASE = 32
_SIGNS = np.array([1.0, -1.0])  # a test of the sign would be mispredicted every other time
_EXACT_DIGITS = 15
_EXACT_TENS = np.array([float(10**k) for k in range(23)])
_LARGEST_EXPONENT = 280  # within which no result is subnormal or infinite


def _powers_of_ten() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """10ᵏ as (high + low / 2⁶⁴) × scale, rounded down, where the first bit of high is set."""
    highs, lows, scales = [], [], []
    for k in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1):
        scaled = (10 ** max(k, 0) << 1100) // 10 ** max(-k, 0)
        excess = scaled.bit_length() - 128
        high, low = divmod(scaled >> excess, 2**64)
        highs.append(high)
        lows.append(low)
        scales.append(2.0 ** (excess + 64 - 1100))
    return np.array(highs, np.uint64), np.array(lows, np.uint64), np.array(scales)


_HIGH_TENS, _LOW_TENS, _SCALES = _powers_of_ten()


@inline
def _nearest_float(significand: int, exponent: int) -> float:
    """To significand × 10^exponent; NaN where 128 bits of the power do not settle it.

    The method is that of Eisel and Lemire (Lemire 2021).
    """
    k = uint64(exponent + _LARGEST_EXPONENT)
    if k >= uint64(len(_SCALES)):
        return np.nan
    shift = uint64(leading_zeros(significand | uint64(1)))
    significand <<= shift
    carried = multiply_high(significand, _LOW_TENS[k])
    low = significand * _HIGH_TENS[k] + carried
    high = multiply_high(significand, _HIGH_TENS[k]) + uint64(low < carried)
    # The exact product is less than 2 above (high, low). The last 1 stands for all later bits.
    lower = high - uint64(low == uint64(0))
    upper = high + uint64(low == uint64(2**64 - 1))
    rounded = float(int64(lower >> uint64(1) | uint64(1)))
    if rounded != float(int64(upper >> uint64(1) | uint64(1))):
        return np.nan if significand else 0.0
    return rounded * (4.0 * abs(float(int64(uint64(2**63) >> shift)))) * _SCALES[k]


@inline
def _read_exponent(data: Pointer, start: int, end: int) -> int:
    """Of an ending such as e-05. Any other gives one that is out of range."""
    sign, power = data[start + 1], 0
    first = start + 1 + ((sign == _MINUS) | (sign == _PLUS))
    n_digits = int64(trailing_zeros(non_digits(data, first)))
    if data[start] | _LOWER_CASE != _E or first + n_digits != end or not 0 < n_digits < 5:
        return 2 * _LARGEST_EXPONENT
    for position in range(first, end):
        power = 10 * power + data[position] - _ZERO
    return -power if sign == _MINUS else power


@inline
def read_count(data: Pointer, start: int, end: int) -> int:
    """The value of one to eight digits with no zero in front, or -1. One word holds them all."""
    if not 0 < end - start <= 8:
        return -1
    digits = (load_word(data, start) ^ uint64(0x3030303030303030)) << uint64(64 - 8 * (end - start))
    over_nine = (digits + uint64(0x7676767676767676) | digits) & uint64(0x8080808080808080)
    if over_nine | uint64((data[start] == _ZERO) & (end - start > 1)):
        return -1
    # Neighbours join by twos, by fours, then all.
    digits = (digits * uint64(10 << 8 | 1)) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
    digits = (digits * uint64(100 << 16 | 1)) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
    return int64((digits * uint64(10_000 << 32 | 1)) >> uint64(32))


@inline
def read_decimal(data: Pointer, start: int, end: int, mark: int) -> float:
    """The value of a cell such as -12.5e3, or NaN. It reads a window and a byte to each side."""
    is_negative = data[start] == _MINUS
    first = start + is_negative
    others = non_digits(data, first)
    n_digits = n_last = int64(trailing_zeros(others))
    stop, exponent = first + n_digits, 0
    if data[stop] == mark:
        n_digits = int64(trailing_zeros(others & others - uint64(1))) - 1
        stop, n_last = first + n_digits + 1, n_digits - n_last
        exponent = -n_last
    if stop != end:
        exponent += _read_exponent(data, stop, end)
    highest, high, middle, low = digit_groups(data, stop, n_digits, n_last)
    significand = middle * uint64(10**8) + low
    if n_last and n_digits <= _EXACT_DIGITS and uint64(-exponent) < uint64(len(_EXACT_TENS)):
        # Both are exact, so the quotient is rounded once (Clinger 1990).
        value = int64(significand) / _EXACT_TENS[uint64(-exponent)]
    elif n_last and not highest and high < uint64(2**64 // 10**16):
        value = _nearest_float(high * uint64(10**16) + significand, exponent)
    else:
        return np.nan
    return value * _SIGNS[uint64(is_negative)]
