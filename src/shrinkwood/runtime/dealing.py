"""Part eight numbers in two at once, with two shuffles from a table."""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shrinkwood.runtime.pointers import element_address, intrinsic

_BYTE, _WORD = ir.IntType(8), ir.IntType(32)
_WORDS = ir.VectorType(_WORD, 8)
_SET_BITS_FIRST = bytes(
    lane for bits in range(256) for lane in sorted(range(8), key=lambda k: ~bits >> k & 1)
)


@intrinsic
def deal_eight(typing: Any, entries: Any, table: Any, bound: Any, low: Any, high: Any) -> Any:
    """Look up half of each of eight `entries` in `table`. All four vectors hold uint32.

    Writes the results under `bound` to `low` and the others to `high`, in order, and returns how
    many were under. All eight places of both are overwritten; `low` may overlap `entries`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def address(k: int, position: Any, count: int) -> Any:
            own = SimpleNamespace(args=(signature.args[k], types.intp))
            return element_address(context, builder, own, (args[k], position), count)

        found = bounds = ir.Constant(_WORDS, None)
        for lane in range(8):
            entry = builder.zext(builder.load(address(0, cgutils.intp_t(lane), 1)), cgutils.intp_t)
            value = builder.load(address(1, builder.lshr(entry, entry.type(1)), 1))
            found = builder.insert_element(found, value, _WORD(lane))
            bounds = builder.insert_element(bounds, builder.trunc(args[2], _WORD), _WORD(lane))
        bits = builder.bitcast(builder.icmp_unsigned("<", found, bounds), _BYTE)
        orders = context.insert_const_bytes(builder.module, _SET_BITS_FIRST, "deal_orders")
        orders = builder.bitcast(orders, ir.VectorType(_BYTE, 8).as_pointer())
        for k, chosen in (3, bits), (4, builder.not_(bits)):
            row = builder.gep(orders, [builder.zext(chosen, cgutils.intp_t)])
            picks, dealt = builder.zext(builder.load(row, align=1), _WORDS), found
            # LLVM makes one instruction of this where the processor has it.
            for lane in map(_WORD, range(8)):
                value = builder.extract_element(found, builder.extract_element(picks, lane))
                dealt = builder.insert_element(dealt, value, lane)
            to = builder.bitcast(address(k, cgutils.intp_t(0), 8), _WORDS.as_pointer())
            builder.store(dealt, to, align=4)
        return builder.zext(builder.ctpop(bits), cgutils.intp_t)

    return types.intp(entries, table, types.intp, low, high), emit
