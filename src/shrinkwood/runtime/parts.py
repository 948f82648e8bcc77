"""Compilers for the parts of a kernel, which stop short of machine code.

Numba optimises each function and makes machine code of it, then does both again inside every
caller. A part is never called from Python, so only the kernel that holds it needs that work.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unfinished(JITCodeLibrary):
    """LLVM's code for a function, to be linked into its callers."""

    attributes: tuple[str, ...] = ()
    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)  # it has no address

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                for attribute in self.attributes:
                    function.add_function_attribute(attribute)

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class StepCompiler(Compiler):
    attributes: tuple[str, ...] = ()

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__name__)
        self.state.library.attributes = self.attributes
        return super().compile_extra(function)


class LoopCompiler(StepCompiler):
    attributes = ("noinline",)
