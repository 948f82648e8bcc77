"""Processor instructions that Numba does not offer. Each takes a bare vector and a position."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shrinkwood.runtime.pointers import intrinsic


@intrinsic
def prefetch(typing: Any, vector: Any, position: Any) -> Any:
    """Start to fetch an element that will soon be read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.none(vector, types.intp), emit


@intrinsic
def acquire(typing: Any, vector: Any, position: Any) -> Any:
    """Read an int64, and see all that its writer wrote before `release`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(args[0], [args[1]])
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(vector, types.intp), emit


@intrinsic
def release(typing: Any, vector: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], builder.gep(args[0], [args[1]]), "release", 8)

    return types.none(vector, types.intp, types.int64), emit


@intrinsic
def exchange_if(typing: Any, vector: Any, position: Any, expected: Any, value: Any) -> Any:
    """Write `value` over `expected`; of several threads that try, one is told that it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(args[0], [args[1]])
        outcome = builder.cmpxchg(address, args[2], args[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(vector, types.intp, types.int64, types.int64), emit
