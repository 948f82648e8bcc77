"""Numba's compiler and cache, without the work that our kernels do not need.

Numba optimises each function three times and makes machine code of it, then does so again inside
each caller. Here a kernel is optimised once, and its parts exist only within it.

Every private hook of Numba that we use is in this module, and none is needed for a result. Where
one is missing, the import fails and `kernels` takes plain `njit`. Where one fails later, the
function is compiled by Numba's usual pipeline, or goes without the cache.
"""

import gc
import logging
import pickle
import zlib
from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.cpu import CPUTargetOptions
from numba.core.errors import TypingError
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from shrinkwood.runtime.jit.first_run import announce_compiling

_log = logging.getLogger("shrinkwood")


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


class _AllocatingCompiler(Compiler):
    library: Any = JITCodeLibrary

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.make_usual = lambda: Compiler(*arguments, **named)

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes millions of objects that live to its end, which the collector would scan.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)
        except TypingError:  # how Numba passes over a signature that does not suit
            raise
        except Exception as error:
            _log.info("Compiling %s the usual way, after %r.", function.__name__, error)
            return self.make_usual().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class _KernelCompiler(_AllocatingCompiler):
    library = _OnePass


class _NoinlineCompiler(_AllocatingCompiler):
    library = _NotInlined


class _InlineCompiler(_AllocatingCompiler):
    library = _Part


def _options(compiler: type, counts_references: bool) -> dict[str, Any]:
    private = {"_nrt": counts_references, "no_cfunc_wrapper": True}
    supported = {name: value for name, value in private.items() if hasattr(CPUTargetOptions, name)}
    return {"pipeline_class": compiler, **supported}


OPTIONS = {
    "allocating": _options(_AllocatingCompiler, True),
    "kernel": _options(_KernelCompiler, False),
    "noinline": _options(_NoinlineCompiler, False),
    "inline": _options(_InlineCompiler, False),
}
"""What to add to the options of `njit`, for each kind of function."""


def _or_none(method: Callable[..., Any]) -> Callable[..., Any]:
    """A full disk, too long a path or a damaged file then costs only the time to compile."""

    @wraps(method)
    def attempt(cache: "KernelCache", *arguments: Any, **named: Any) -> Any:
        try:
            return method(cache, *arguments, **named)
        except Exception as error:
            _log.info("Cannot use the cache of %s: %r.", cache.name, error)
            return None

    return attempt


class _CheckedFile(IndexDataCacheFile):
    """One entry with its checksum: damaged machine code would load, and then crash or miscount."""

    def save(self, key: Any, compiled: Any) -> None:
        content = dumps(compiled)
        self.flush()  # Numba reads the index before it adds to it, and so would never mend one
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = super().load(key) or (None, b"")
        return pickle.loads(content) if zlib.crc32(content) == checksum else None  # noqa: S301


class KernelCache(FunctionCache):
    """Each signature has its own files, so that processes can compile side by side.

    Numba watches only the kernel's own file; `version` stands for all else that it depends on.
    """

    def __init__(self, function: Callable[..., Any], version: str) -> None:
        super().__init__(function)
        self.name, self.version = function.__name__, version

    def _select_file(self, signature: Any, codegen: Any) -> None:
        variant = zlib.crc32(repr((signature, codegen.magic_tuple())).encode())
        self._cache_file = _CheckedFile(
            self.cache_path,
            f"{self._impl.filename_base}.{self.version}.{variant:08x}",
            self._impl.locator.get_source_stamp(),
        )

    @_or_none
    def _load(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which takes longer than the loading.
        rtsys.initialize(context)
        self._select_file(signature, context.codegen())
        return self._load_overload(signature, context)

    def load_overload(self, *arguments: Any, **named: Any) -> Any:
        if (compiled := self._load(*arguments, **named)) is None:
            announce_compiling()
        return compiled

    @_or_none
    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select_file(signature, compiled.codegen)
        super().save_overload(signature, compiled)
