"""Numba's compiler and cache, without the work that our kernels do not need.

Numba optimises each function three times and makes machine code of it, then does so again inside
each caller. Here a kernel is optimised once, and its parts exist only within it.
"""

import gc
import zlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

from shrinkwood.runtime.first_run import announce_compiling


class _OnePass(JITCodeLibrary):
    """The first two passes serve to prune reference counts, which this code does not keep."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = self._codegen._module_pass_manager()
        manager, *builder = passes if isinstance(passes, tuple) else [passes]  # Numba 0.61
        manager.run(self._final_module, *builder)


class _Part(_OnePass):
    """Code that is only linked into its callers, and so has no address."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _NotInlined(_Part):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(module)


class AllocatingCompiler(Compiler):
    library: Any = JITCodeLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        # Compiling makes millions of objects that live to its end, which the collector would scan.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class KernelCompiler(AllocatingCompiler):
    library = _OnePass


class LoopCompiler(AllocatingCompiler):
    library = _NotInlined


class StepCompiler(AllocatingCompiler):
    library = _Part


class KernelCache(FunctionCache):
    """Each signature has its own files, so that processes can compile side by side.

    Numba watches only the kernel's own file; `version` stands for all else that it depends on.
    """

    def __init__(self, function: Callable[..., Any], version: str) -> None:
        super().__init__(function)
        self.version = version

    def _turn_to(self, signature: Any, codegen: Any) -> None:
        variant = zlib.crc32(repr((signature, codegen.magic_tuple())).encode())
        self._cache_file = IndexDataCacheFile(
            self.cache_path,
            f"{self._impl.filename_base}.{self.version}.{variant:08x}",
            self._impl.locator.get_source_stamp(),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which takes longer than the loading.
        rtsys.initialize(context)
        self._turn_to(signature, context.codegen())
        with self._guard_against_spurious_io_errors():
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._turn_to(signature, compiled.codegen)
        super().save_overload(signature, compiled)
