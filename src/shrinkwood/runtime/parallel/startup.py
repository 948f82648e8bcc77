"""A quicker start, for the processes that only we use: a command's, and those of its pool."""

import gc
import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any


def start_lightly() -> None:
    # Imports make a million objects and free none, yet the collector would scan them many times.
    gc.set_threshold(200_000)
    # scikit-learn imports it for the sake of functions that we never call: a quarter of the start.
    sys.modules.setdefault("scipy.stats", Postponed("scipy.stats"))


class Postponed(ModuleType):
    """Stands for a module that is slow to import, until something is asked of it.

    The standard library's `LazyLoader` would load it at the next `import` statement.
    """

    _loading = threading.RLock()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":  # as `inspect` asks of every module
            raise AttributeError(name)
        with self._loading:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
            value = getattr(import_module(self.__name__), name)
        setattr(self, name, value)
        return value
