"""Instructions on bits and bytes, for kernels that read text many bytes at a time.

The first byte of a word is its lowest, as on every processor that Numba supports but IBM's.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shrinkwood.runtime.jit.pointers import element_address, intrinsic

WINDOW = 32
"""The bytes that each of these instructions reads, unless it says otherwise."""

_BYTE, _INDEX, _WORD, _WIDE = map(ir.IntType, (8, 32, 64, 128))


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    first = element_address(context, builder, signature, args, count)
    return builder.bitcast(first, ir.VectorType(_BYTE, count).as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """The `count` bytes of the array `args[0]`, from position `args[1]`."""
    return builder.load(_address(context, builder, signature, args, count), align=1)


def _repeated(builder: Any, number: Any, count: int) -> Any:
    blank = ir.VectorType(_BYTE, count)(None)
    single = builder.insert_element(blank, builder.trunc(number, _BYTE), _INDEX(0))
    return builder.shuffle_vector(single, blank, ir.VectorType(_INDEX, count)(None))


@intrinsic
def load_word(typing: Any, data: Any, start: Any) -> Any:
    """Eight bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(_load(context, builder, signature, args, 8), _WORD)

    return types.uint64(data, types.int64), emit


@intrinsic
def copy_window(typing: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        content = _load(context, builder, signature, args, WINDOW)
        builder.store(content, _address(context, builder, signature, args[2:], WINDOW), align=1)

    return types.none(source, types.int64, source, types.int64), emit


@intrinsic
def equal_bytes(typing: Any, data: Any, start: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `start` on, set where it equals `byte`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        content = _load(context, builder, signature, args, 64)
        is_equal = builder.icmp_unsigned("==", content, _repeated(builder, args[2], 64))
        return builder.bitcast(is_equal, _WORD)

    return types.uint64(data, types.int64, types.int64), emit


@intrinsic
def non_digits(typing: Any, data: Any, start: Any) -> Any:
    """A bit for each byte from `start` on, clear only where the window has a digit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        content = _load(context, builder, signature, args, WINDOW)
        values = builder.sub(content, content.type(ord("0")))
        is_digit = builder.icmp_unsigned("<=", values, values.type(9))
        return builder.not_(builder.zext(builder.bitcast(is_digit, ir.IntType(WINDOW)), _WORD))

    return types.uint64(data, types.int64), emit


@intrinsic
def digit_groups(typing: Any, data: Any, end: Any, n_digits: Any, n_last: Any) -> Any:
    """The digits before `end` as four numbers of eight, with zeros in front.

    One byte is passed over before the `n_last` digits, which is the place of a decimal mark.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = (builder.sub(args[1], _WORD(WINDOW + skipped)) for skipped in (0, 1))
        last, first = (_load(context, builder, signature, (args[0], s), WINDOW) for s in starts)
        from_end = last.type(list(range(WINDOW))[::-1])
        is_digit, is_last = (
            builder.icmp_signed("<", from_end, _repeated(builder, n, WINDOW)) for n in args[2:]
        )
        digits = builder.sub(builder.select(is_last, last, first), last.type(ord("0")))
        groups = builder.select(is_digit, digits, last.type(None))
        for size in (1, 2, 4):  # neighbours of this many digits join in a lane twice as wide
            lanes = ir.VectorType(ir.IntType(16 * size), WINDOW // (2 * size))
            pairs = builder.bitcast(groups, lanes)
            left = builder.mul(builder.and_(pairs, lanes(256**size - 1)), lanes(10**size))
            groups = builder.add(left, builder.lshr(pairs, lanes(8 * size)))
        numbers = [builder.extract_element(groups, _INDEX(k)) for k in range(4)]
        return context.make_tuple(builder, signature.return_type, numbers)

    return types.UniTuple(types.uint64, 4)(data, types.int64, types.int64, types.int64), emit


@intrinsic
def count_ones(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


@intrinsic
def leading_zeros(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@intrinsic
def multiply_high(typing: Any, left: Any, right: Any) -> Any:
    """The upper half of a product of 128 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*(builder.zext(word, _WIDE) for word in args))
        return builder.trunc(builder.lshr(product, _WIDE(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), emit
