"""Arrays as raw pointers, for the kernels that have many of them.

Numba spends some forty instructions on every array subscript, and passes an array as seven
numbers. Raw pointers halve the time that these kernels take to compile. They know no length and
no negative positions, so the kernel that takes them must be sure of both.

Under SHRINKWOOD_CHECK_BOUNDS=1 they do carry a length, and every access is checked against it. A
row of a matrix then ends where the next begins: use `flat` to read across rows.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from numba import extending, types
from numba.extending import (
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from shrinkwood.runtime.jit.kernels import CHECKS_BOUNDS, jit_options

intrinsic: Any = extending.intrinsic  # untyped, since callers leave out the first parameter
int64: Any = np.int64  # a cast, whose result is a plain integer inside a kernel

Pointer: TypeAlias = Any
"""A vector, as `p[i]`, or a matrix, as `p[i][j]`."""

inline = register_jitable(forceinline=not CHECKS_BOUNDS, **jit_options("inline"))
"""Marks a part of a kernel, which allocates nothing and cannot be called from Python."""
# Left unset, `forceinline` follows the caller's, and the loop is compiled once for each value.
noinline = register_jitable(
    forceinline=False, fastmath={"reassoc", "nsz"}, **jit_options("noinline")
)
"""The same, but left as a call to have all the registers. Its sums may be vectorised."""

_RECORD: Any = types.BaseNamedTuple


class _Sized(types.Type):
    """An address with some lengths."""

    def __init__(self, dtype: Any, n_lengths: int) -> None:
        self.dtype, self.n_lengths = dtype, n_lengths
        super().__init__(name=f"{type(self).__name__}({dtype}, {n_lengths})")


class _Checked(_Sized):
    """A vector with its length."""


class _Matrix(_Sized):
    """It has its width and, where bounds are checked, its number of rows."""


@register_model(_Checked)
@register_model(_Matrix)
class _SizedModel(models.StructModel):
    def __init__(self, manager: Any, sized: _Sized) -> None:
        lengths = [(f"length{k}", types.intp) for k in range(sized.n_lengths)]
        super().__init__(manager, sized, [("data", types.CPointer(sized.dtype)), *lengths])


def _vector_type(dtype: Any) -> Any:
    return _Checked(dtype, 1) if CHECKS_BOUNDS else types.CPointer(dtype)


def _pointer_type(numba_type: Any) -> Any:
    if isinstance(numba_type, _RECORD):
        return types.BaseTuple.from_types(
            [_pointer_type(t) for t in numba_type], numba_type.instance_class
        )
    if not isinstance(numba_type, types.Array):
        return numba_type
    if numba_type.layout != "C" or numba_type.ndim > 2:
        raise TypeError("Only a vector or a matrix in C order can go by its address.")
    # Subscripts of a pointer use the element's own type, and a bool is stored as a byte.
    dtype = types.uint8 if numba_type.dtype == types.boolean else numba_type.dtype
    return _vector_type(dtype) if numba_type.ndim == 1 else _Matrix(dtype, 1 + CHECKS_BOUNDS)


def _pointer_value(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    kind = _pointer_type(numba_type)
    if isinstance(numba_type, _RECORD):
        members = [(t, builder.extract_value(value, k)) for k, t in enumerate(numba_type)]
        return context.make_tuple(
            builder, kind, [_pointer_value(context, builder, *m) for m in members]
        )
    if not isinstance(numba_type, types.Array):
        return value
    fields = context.data_model_manager[numba_type]
    data, shape = (fields.get(builder, value, name) for name in ("data", "shape"))
    if not isinstance(kind, _Sized):
        return data
    lengths = [builder.extract_value(shape, numba_type.ndim - 1 - k) for k in range(kind.n_lengths)]
    return context.make_tuple(builder, kind, [data, *lengths])


def _members(builder: Any, sized: Any) -> list[Any]:
    return [builder.extract_value(sized, k) for k in range(len(sized.type))]


def _remaining_length(builder: Any, length: Any, start: Any) -> Any:
    """How many of `length` elements lie from `start` on; none if it is negative."""
    is_inside = builder.icmp_unsigned("<", start, length)
    return builder.select(is_inside, builder.sub(length, start), length.type(0))


def element_address(context: Any, builder: Any, signature: Any, args: Any, count: int = 1) -> Any:
    """For an intrinsic: where `count` elements of the vector `args[0]` start, at `args[1]`."""
    vector = _pointer_value(context, builder, signature.args[0], args[0])
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    if CHECKS_BOUNDS:
        vector, length = _members(builder, vector)
        overruns = builder.icmp_signed(
            "<", _remaining_length(builder, length, position), length.type(count)
        )
        with builder.if_then(overruns, likely=False):
            message = f"A position is out of bounds in {context.fndesc.qualname}."
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.gep(vector, [position])


@type_callable(operator.getitem)
def _type_of_item(context: Any) -> Any:
    def item(container: Any, position: Any) -> Any:
        if isinstance(container, _Matrix):
            return _vector_type(container.dtype)
        return container.dtype if isinstance(container, _Checked) else None

    return item


@type_callable(operator.setitem)
def _type_of_assignment(context: Any) -> Any:
    return lambda container, position, value: (
        types.none if isinstance(container, _Checked) else None
    )


@lower_builtin(operator.getitem, _Checked, types.Integer)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(element_address(context, builder, signature, args))


@lower_builtin(operator.setitem, _Checked, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> None:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, element_address(context, builder, signature, args))


@lower_builtin(operator.getitem, _Matrix, types.Integer)
def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    data, width, *n_rows = _members(builder, args[0])
    row = builder.gep(data, [builder.mul(position, width)])
    if not CHECKS_BOUNDS:
        return row
    length = builder.select(builder.icmp_unsigned("<", position, *n_rows), width, width.type(0))
    return context.make_tuple(builder, signature.return_type, [row, length])


@intrinsic
def as_pointer(typing: Any, arrays: Any) -> Any:
    """A vector or a matrix by its address; or a named tuple, with each of its arrays so."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pointer_value(context, builder, arrays, args[0])

    return _pointer_type(arrays)(arrays), emit


@intrinsic
def flat(typing: Any, matrix: Any) -> Any:
    """What `matrix.ravel()` is to an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, *lengths = _members(builder, args[0])
        if not CHECKS_BOUNDS:
            return data
        return context.make_tuple(builder, signature.return_type, [data, builder.mul(*lengths)])

    return _vector_type(matrix.dtype)(matrix), emit


@intrinsic
def offset(typing: Any, vector: Any, start: Any) -> Any:
    """What `vector[start:]` is to an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = element_address(context, builder, signature, args, count=0)
        if not CHECKS_BOUNDS:
            return first
        length = _remaining_length(builder, _members(builder, args[0])[1], args[1])
        return context.make_tuple(builder, vector, [first, length])

    return vector(vector, types.intp), emit
