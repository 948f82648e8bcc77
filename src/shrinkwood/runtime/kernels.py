"""The one decorator for compiled loops, and their cache."""

import logging
import os
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numba

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.compiler import AllocatingCompiler, KernelCache, KernelCompiler

CHECKS_BOUNDS = os.environ.get("SHRINKWOOD_CHECK_BOUNDS") == "1"
"""Kernels then raise IndexError in the place of an overrun. They are slower, and cached apart."""

_log = logging.getLogger("shrinkwood")
_OWN_IMPORT = re.compile(rb"^from (shrinkwood(?:\.\w+){2,}) import", re.MULTILINE)


def kernel(
    function: Callable[..., Any] | None = None, /, *, allocates: bool = True, **options: Any
) -> Any:
    """Compile `function` on first use, release the GIL while it runs, and cache it on disk.

    A kernel that never `allocates` an array counts no references, and compiles sooner.
    `options` go to `numba.njit`, as in `@kernel(inline="always")`. Division follows NumPy, which
    spares a test for zero in inner loops.

    Never keep a running subtraction in a loop: add up, and subtract once. LLVM 22 gets the former
    wrong for Apple's processors (llvm/llvm-project#201065).
    """
    if function is None:
        return partial(kernel, allocates=allocates, **options)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _interpreted(function)
    options |= {"nogil": True, "error_model": "numpy", "boundscheck": CHECKS_BOUNDS}
    options |= {"_nrt": allocates, "no_cfunc_wrapper": True}
    compiler = AllocatingCompiler if allocates else KernelCompiler
    compiled = numba.njit(pipeline_class=compiler, **options)(function)
    version = f"{_checksum(function.__module__):08x}" + "_checked" * CHECKS_BOUNDS
    try:
        compiled._cache = KernelCache(function, version)
    except RuntimeError:
        _log.info("Cannot cache %s: set NUMBA_CACHE_DIR to a writable folder.", function.__name__)
    return compiled


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel as plain Python, which fails where it meets a processor's instruction."""

    @wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except NotImplementedError as error:
            raise ShrinkwoodError(
                "This model runs only as compiled code. Unset NUMBA_DISABLE_JIT."
            ) from error

    return run


@cache
def _checksum(module: str) -> int:
    """Of a module's source, and of all of ours that it imports from, directly or not."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = [_checksum(name.decode()) for name in _OWN_IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())
