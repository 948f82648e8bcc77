"""A quicker start, for the processes that only we use: a command's, and those of its pool."""

import gc
import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

_OBJECTS_IN_IMPORTS, _OBJECTS_IN_WORK = 2_000_000, 200_000  # between two collections


def start_lightly() -> None:
    # Imports make a million objects and free none, yet the collector would scan them many times.
    gc.set_threshold(_OBJECTS_IN_IMPORTS)
    # scikit-learn imports it for the sake of functions that we never call: a quarter of the start.
    sys.modules.setdefault("scipy.stats", Postponed("scipy.stats"))


def imports_are_done() -> None:
    """Set aside what they made, so that the collector scans only the objects of the work."""
    if gc.get_threshold()[0] == _OBJECTS_IN_IMPORTS:  # else the process is the user's
        gc.freeze()
        gc.set_threshold(_OBJECTS_IN_WORK)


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
