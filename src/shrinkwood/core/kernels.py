"""The one decorator for compiled loops."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numba

_log = logging.getLogger("shrinkwood")


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` on first use, release the GIL while it runs, and cache it on disk.

    `options` go to `numba.njit`, as in `@kernel(inline="always")`. Division follows NumPy, which
    spares a test for zero in inner loops. The cache watches only the kernel's own file, so keep
    a kernel with the helpers and constants that it uses.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _log.info("Cannot cache %s: set NUMBA_CACHE_DIR to a writable folder.", function.__name__)
    return compiled
