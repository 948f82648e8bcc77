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

CHECKS_BOUNDS = os.environ.get("SHRINKWOOD_CHECK_BOUNDS") == "1"
"""Kernels then raise IndexError in the place of an overrun. They are slower, and cached apart."""

_log = logging.getLogger("shrinkwood")
_OUR_IMPORT = re.compile(rb"^(?:try:\s+)?from (shrinkwood(?:\.\w+){2,}) import", re.MULTILINE)

try:
    from shrinkwood.runtime.jit.compiler import OPTIONS, KernelCache
except Exception as error:
    # Numba's own cache would miss a change to a kernel's parts, and keep the old code.
    _log.info("With this Numba, each process compiles its kernels again: %r.", error)
    OPTIONS = {}


def jit_options(kind: str) -> dict[str, Any]:
    """For `njit`, by the kinds of `compiler.OPTIONS`."""
    return {"error_model": "numpy", "boundscheck": CHECKS_BOUNDS, **OPTIONS.get(kind, {})}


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
    options |= jit_options("allocating" if allocates else "kernel")
    compiled = numba.njit(nogil=True, **options)(function)
    if OPTIONS:
        try:
            version = f"{_checksum(function.__module__):08x}" + "_checked" * CHECKS_BOUNDS
            compiled._cache = KernelCache(function, version)
        except Exception as error:
            advice = "Set NUMBA_CACHE_DIR to a writable folder."
            _log.info("Cannot cache %s: %r. %s", function.__name__, error, advice)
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
    imported = [_checksum(name.decode()) for name in _OUR_IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())
