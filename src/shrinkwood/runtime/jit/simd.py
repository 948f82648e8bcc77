"""Vectors of 64 bytes for kernels: arithmetic on all lanes at once.

Numba vectorises loops over rows, but not running sums. With one column per lane, eight running
sums advance in one instruction. LLVM splits the vectors to suit any processor. Positions count the
elements of a flat array or of a pointer, and are checked only as those of pointers are.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from shrinkwood.runtime.jit.pointers import element_address, intrinsic

LANES = 8
_VECTOR_BYTES = 64
_INDEX = ir.IntType(32)


def aligned_zeros(*shape: int, dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _VECTOR_BYTES, np.uint8)
    return room[-room.ctypes.data % _VECTOR_BYTES :][:size].view(dtype).reshape(shape)


class _Vector(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(name=f"Vector({element}, {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _vector_of(element: Any) -> _Vector:
    return _Vector(element, 8 * _VECTOR_BYTES // element.bitwidth)


def _address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """A pointer to `width` elements of the array `args[0]`, from position `args[1]`."""
    first = element_address(context, builder, signature, args, width)
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), width)
    return builder.bitcast(first, vector.as_pointer())


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(picks)), picks)
    return builder.shuffle_vector(vector, vector, mask)


def _splat(context: Any, builder: Any, value: Any, value_type: Any, vector: _Vector) -> Any:
    """`value` as it is if it is a vector, or else repeated in every lane."""
    if isinstance(value_type, _Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), None)
    element = context.cast(builder, value, value_type, vector.element)
    return _shuffle(builder, builder.insert_element(blank, element, _INDEX(0)), [0] * vector.width)


@intrinsic
def broadcast(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(context, builder, args[0], number, signature.return_type)

    return _vector_of(number)(number), emit


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    vector = _vector_of(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector.width), align=1)

    return vector(array, position), emit


@intrinsic
def load_repeated(typing: Any, array: Any, position: Any) -> Any:
    """Eight bytes, eight times over."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, LANES)
        word = builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)
        words = _splat(context, builder, word, types.uint64, _vector_of(types.uint64))
        return builder.bitcast(words, context.get_value_type(signature.return_type))

    return _vector_of(types.uint8)(array, position), emit


@intrinsic
def store(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector.width), align=1)

    return types.none(array, position, vector), emit


@intrinsic
def add_pair(typing: Any, array: Any, position: Any, first: Any, second: Any) -> Any:
    """Add two floats to neighbouring elements, for the cost of one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, 2)
        pair = _splat(context, builder, args[2], first, _Vector(array.dtype, 2))
        pair = builder.insert_element(pair, args[3], _INDEX(1))
        builder.store(builder.fadd(builder.load(address, align=1), pair), address, align=1)

    return types.none(array, position, array.dtype, array.dtype), emit


@intrinsic
def load_pairs(typing: Any, array: Any, position: Any, clear: Any) -> Any:
    """The first and the second members of eight pairs of floats; `clear` leaves zeros behind."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, 2 * LANES)
        pairs = builder.load(address, align=1)
        with builder.if_then(args[2]):
            builder.store(ir.Constant(pairs.type, None), address, align=1)
        members = [_shuffle(builder, pairs, list(range(k, 2 * LANES, 2))) for k in (0, 1)]
        return context.make_tuple(builder, signature.return_type, members)

    return types.UniTuple(_vector_of(array.dtype), 2)(array, position, types.boolean), emit


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes`, a vector or a number, in the lanes where `mask` holds; the vector `no` in others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], _splat(context, builder, args[1], yes, no), args[2])

    return no(mask, yes, no), emit


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


@intrinsic
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.element(vector, types.intp), emit


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set in an integer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return bits(bits), emit


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Give a vector on the left the operator `symbol`. Integers are unsigned."""
    compares = not instruction.isidentifier()

    @type_callable(symbol)
    def typing(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if not isinstance(left, _Vector):
                return None
            return _Vector(types.boolean, left.width) if compares else left

        return result

    @lower_builtin(symbol, _Vector, types.Any)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        operands = args[0], _splat(context, builder, args[1], right, left)
        floats = isinstance(left.element, types.Float)
        if compares:
            compare = builder.fcmp_ordered if floats else builder.icmp_unsigned
            return compare(instruction, *operands)
        return getattr(builder, "f" + instruction if floats else instruction)(*operands)


for _symbol, _instruction in [
    (operator.add, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.truediv, "div"),
    (operator.and_, "and_"),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.le, "<="),
]:
    _define(_symbol, _instruction)
