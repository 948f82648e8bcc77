"""Processor instructions that Numba does not offer. Each takes a pointer and a position."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shrinkwood.runtime.jit.pointers import element_address, intrinsic


@intrinsic
def prefetch(typing: Any, vector: Any, position: Any) -> Any:
    """Start to fetch an element that will soon be read. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        element = element_address(context, builder, signature, args, count=0)
        address = builder.bitcast(element, cgutils.voidptr_t)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.none(vector, types.intp), emit


@intrinsic
def acquire(typing: Any, vector: Any, position: Any) -> Any:
    """Read an int64, and see all that its writer wrote before `release`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, signature, args)
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(vector, types.intp), emit


@intrinsic
def release(typing: Any, vector: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, signature, args)
        builder.store_atomic(args[2], address, "release", 8)

    return types.none(vector, types.intp, types.int64), emit


@intrinsic
def exchange_if(typing: Any, vector: Any, position: Any, expected: Any, value: Any) -> Any:
    """Write `value` over `expected`; of several threads that try, one is told that it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_address(context, builder, signature, args)
        outcome = builder.cmpxchg(address, args[2], args[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(vector, types.intp, types.int64, types.int64), emit
