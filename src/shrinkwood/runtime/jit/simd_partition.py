"""Partition eight uint32 in two at once, in their order, with two shuffles from a table.

All eight places of `low` and of `high` are overwritten. `low` may overlap the numbers.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shrinkwood.runtime.jit.pointers import element_address, intrinsic

_BYTE, _SHORT, _WORD, _LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_SET_BITS_FIRST = bytes(
    lane for bits in range(256) for lane in sorted(range(8), key=lambda k: ~bits >> k & 1)
)


class _Emitter:
    """Emits the code of one call, whose last two arguments are `low` and `high`."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.kinds, self.args = context, builder, signature.args, args

    def address(self, k: int, position: Any, count: int = 1) -> Any:
        signature = SimpleNamespace(args=(self.kinds[k], types.int64))
        return element_address(
            self.context, self.builder, signature, (self.args[k], position), count
        )

    def eight(self, k: int) -> Any:
        pointer = ir.VectorType(_WORD, 8).as_pointer()
        return self.builder.bitcast(self.address(k, _LONG(0), 8), pointer)

    def numbers(self) -> list[Any]:
        loaded = [self.builder.load(self.address(0, _LONG(lane))) for lane in range(8)]
        return [self.builder.zext(number, _LONG) for number in loaded]

    def vector(self, elements: list[Any]) -> Any:
        vector = ir.Constant(ir.VectorType(elements[0].type, 8), None)
        for lane, element in enumerate(elements):
            vector = self.builder.insert_element(vector, element, _WORD(lane))
        return vector

    def repeated(self, k: int, kind: Any) -> Any:
        return self.vector([self.builder.trunc(self.args[k], kind)] * 8)

    def partition(self, values: Any, is_low: Any) -> tuple[Any, Any]:
        """Returns how many are low, and a bit for each."""
        builder, bits = self.builder, self.builder.bitcast(is_low, _BYTE)
        orders = self.context.insert_const_bytes(
            builder.module, _SET_BITS_FIRST, "partition_orders"
        )
        orders = builder.bitcast(orders, ir.VectorType(_BYTE, 8).as_pointer())
        for k, chosen in (-2, bits), (-1, builder.not_(bits)):
            order = builder.load(builder.gep(orders, [builder.zext(chosen, _LONG)]), align=1)
            order = builder.zext(order, values.type)
            # LLVM makes one instruction of this where the processor has it.
            picks = [builder.extract_element(order, _WORD(lane)) for lane in range(8)]
            shuffled = self.vector([builder.extract_element(values, pick) for pick in picks])
            builder.store(shuffled, self.eight(k), align=4)
        return builder.zext(builder.ctpop(bits), _LONG), builder.zext(bits, _LONG)


@intrinsic
def partition_entries(
    typing: Any, entries: Any, table: Any, bound: Any, low: Any, high: Any
) -> Any:
    """Partition `table[entry >> 1]`, low if it is under `bound`. Returns how many are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = _Emitter(context, builder, signature, args)
        halves = [builder.lshr(entry, _LONG(1)) for entry in emitter.numbers()]
        looked_up = emitter.vector([builder.load(emitter.address(1, half)) for half in halves])
        return emitter.partition(
            looked_up, builder.icmp_unsigned("<", looked_up, emitter.repeated(2, _WORD))
        )[0]

    return types.int64(entries, table, types.int64, low, high), emit


@intrinsic
def partition_rows(
    typing: Any, rows: Any, count: Any, codes: Any, stride: Any, first: Any, reach: Any, low: Any,
    high: Any,
) -> Any:  # fmt: skip
    """Partition the first `count` of eight rows, by how far `codes[row * stride]` is past `first`.

    Distances wrap round at 256, and those up to `reach` are high. Returns how many are low, a bit
    for each of them, and the least distance.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter, shorts = _Emitter(context, builder, signature, args), ir.VectorType(_SHORT, 8)
        places = [builder.mul(row, args[3]) for row in emitter.numbers()]
        row_codes = emitter.vector([builder.load(emitter.address(2, place)) for place in places])
        distances = builder.zext(builder.sub(row_codes, emitter.repeated(4, _BYTE)), shorts)
        lanes = emitter.vector([_WORD(lane) for lane in range(8)])
        counts = builder.icmp_signed("<", lanes, emitter.repeated(1, _WORD))
        is_low = builder.and_(
            counts, builder.icmp_signed(">", distances, emitter.repeated(5, _SHORT))
        )
        results = emitter.partition(builder.load(emitter.eight(0), align=4), is_low)
        kind, name = ir.FunctionType(_SHORT, [shorts]), "llvm.vector.reduce.umin.v8i16"
        counted = builder.select(counts, distances, emitter.vector([_SHORT(255)] * 8))
        least = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [counted])
        return context.make_tuple(
            builder, signature.return_type, [*results, builder.zext(least, _LONG)]
        )

    integer = types.int64
    return types.UniTuple(integer, 3)(
        rows, integer, codes, integer, integer, integer, low, high
    ), emit
