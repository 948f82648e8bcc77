"""Arrays as bare addresses, for the kernels that have many of them.

Numba spends some forty instructions on every array subscript, and passes an array as seven
numbers. Bare addresses halve the time that these kernels take to compile. They know no length and
no negative positions, so the kernel that takes them must be sure of both.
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

intrinsic: Any = extending.intrinsic  # untyped, since callers leave out the first parameter
int64: Any = np.int64  # a cast, whose result is a plain integer inside a kernel

Pointer: TypeAlias = Any
"""A vector, as `p[i]`, or a matrix, as `p[i][j]`."""

step = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
"""Marks a part of a kernel, which allocates nothing and cannot be called from Python."""


_RECORD: Any = types.BaseNamedTuple


class _Matrix(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.row = types.CPointer(dtype)
        super().__init__(name=f"Matrix({dtype})")


@register_model(_Matrix)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, matrix: _Matrix) -> None:
        super().__init__(manager, matrix, [("data", matrix.row), ("width", types.intp)])


@type_callable(operator.getitem)
def _type_of_row(context: Any) -> Any:
    return lambda matrix, position: matrix.row if isinstance(matrix, _Matrix) else None


@lower_builtin(operator.getitem, _Matrix, types.Integer)
def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    position = context.cast(builder, args[1], signature.args[1], types.intp)
    data, width = (builder.extract_value(args[0], member) for member in (0, 1))
    return builder.gep(data, [builder.mul(position, width)])


def _bare_type(own: Any) -> Any:
    if isinstance(own, _RECORD):
        return types.BaseTuple.from_types([_bare_type(t) for t in own], own.instance_class)
    if not isinstance(own, types.Array):
        return own
    if own.layout != "C" or own.ndim > 2:
        raise TypeError("Only a vector or a matrix in C order can go by its address.")
    # Subscripts of a pointer use the element's own type, and a bool is stored as a byte.
    dtype = types.uint8 if own.dtype == types.boolean else own.dtype
    return types.CPointer(dtype) if own.ndim == 1 else _Matrix(dtype)


def bare_value(context: Any, builder: Any, own: Any, value: Any) -> Any:
    if isinstance(own, _RECORD):
        members = [(t, builder.extract_value(value, k)) for k, t in enumerate(own)]
        values = [bare_value(context, builder, *member) for member in members]
        return context.make_tuple(builder, _bare_type(own), values)
    if not isinstance(own, types.Array):
        return value
    fields = context.data_model_manager[own]
    data = fields.get(builder, value, "data")
    if own.ndim == 1:
        return data
    width = builder.extract_value(fields.get(builder, value, "shape"), 1)
    return context.make_tuple(builder, _bare_type(own), [data, width])


@intrinsic
def bare(typing: Any, arrays: Any) -> Any:
    """A vector or a matrix by its address; or a named tuple, with each of its arrays so."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return bare_value(context, builder, arrays, args[0])

    return _bare_type(arrays)(arrays), emit


@intrinsic
def after(typing: Any, vector: Any, start: Any) -> Any:
    """What `vector[start:]` is to an array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return vector(vector, types.intp), emit
