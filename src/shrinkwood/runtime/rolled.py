"""Steps whose loops stay as they are written."""

from typing import Any

from llvmlite import ir

from shrinkwood.runtime.compiler import StepCompiler, _Part
from shrinkwood.runtime.kernels import CHECKS_BOUNDS
from shrinkwood.runtime.pointers import _part


class _Rolled(_Part):
    def add_ir_module(self, module: Any) -> None:
        hints = [
            module.add_metadata(["llvm.loop.unroll.runtime.disable"]),
            module.add_metadata(["llvm.loop.vectorize.width", ir.IntType(32)(1)]),
            module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(1)]),
        ]
        for function in module.functions:
            for block in function.blocks:
                # LLVM reads the hints on the branch that closes a loop, and ignores the others.
                if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                    block.terminator.set_metadata("llvm.loop", _loop_name(module, hints))
        super().add_ir_module(module)


def _loop_name(module: Any, hints: list[Any]) -> Any:
    if "loop" not in vars(module):
        module.loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        module.loop.operands = (module.loop, *hints)
    return module.loop


class _RolledCompiler(StepCompiler):
    library = _Rolled


rolled = _part(pipeline_class=_RolledCompiler, forceinline=not CHECKS_BOUNDS)
"""A `step` whose loops are mostly short. Unrolled, each would have two ends to mispredict, and
would take several times as long to compile. A loop of constant length is still written out."""
