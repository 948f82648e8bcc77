"""Processor instructions that Numba does not offer. Each takes a flat array and checks nothing."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start to fetch an element that will soon be read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.none(array, types.intp), emit


@intrinsic
def acquire(typing: Any, array: Any, position: Any) -> Any:
    """Read an int64, and see all that its writer wrote before `release`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(array, types.intp), emit


@intrinsic
def release(typing: Any, array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], _address(context, builder, signature, args), "release", 8)

    return types.none(array, types.intp, types.int64), emit


@intrinsic
def exchange_if(typing: Any, array: Any, position: Any, expected: Any, value: Any) -> Any:
    """Write `value` over `expected`; of several threads that try, one is told that it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        outcome = builder.cmpxchg(address, args[2], args[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.intp, types.int64, types.int64), emit
