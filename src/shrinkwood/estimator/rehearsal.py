"""On a first run, compile the models' kernels side by side, by a tiny fit on each core."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from shrinkwood.estimator.registry import CLASSES, MODELS, NUMBERS, make_model
from shrinkwood.language import deferred
from shrinkwood.runtime.crew import Crew, crew
from shrinkwood.runtime.first_run import announce_compiling, needs_compiling
from shrinkwood.runtime.progress import progress

if TYPE_CHECKING:
    from shrinkwood.design.response import Task

# Models of one group share most of their kernels. The longest to compile come first.
_GROUPS = {"boosting": ("boosting",), "cart": ("forest", "tree"), "paths": ("lasso",)}
_ROWS = 60
_rehearsed: set[tuple[str, str]] = set()


def compile_ahead(names: Iterable[str], task: "Task", n_jobs: int | None) -> None:
    """Have the kernels of the named models ready. It changes no result."""
    from shrinkwood.runtime.threads import thread_count

    threads, task = thread_count(n_jobs), task if task in NUMBERS + CLASSES else "regression"
    needed = {MODELS[name].kernels for name in names if name in MODELS}
    groups = [group for group in _GROUPS if group in needed and (group, task) not in _rehearsed]
    if threads < 2 or len(groups) < 2:
        return
    missing = [group for group in groups if needs_compiling(partial(_rehearse, group, task))]
    if missing:
        announce_compiling()
        size = min(threads, len(missing)) - 1
        with progress(deferred("Compiling")), crew(size) as compilers:
            for group in missing:
                add_rehearsal(compilers, group, task)
            compilers.finish()
    _rehearsed.update((group, task) for group in groups)


def add_rehearsal(compilers: Crew, group: str = "boosting", task: "Task" = "regression") -> None:
    """By default the longest, which a command can start before it has read its table."""
    compilers.add(partial(_rehearse, group, task), name=group)


def _rehearse(group: str, task: "Task") -> None:
    import numpy as np

    X = np.random.default_rng(0).random((_ROWS, 2))
    y = np.round(X[:, 0] + X[::-1, 1]) % 2 if task in CLASSES else np.round(9 * X[:, 0])
    for name in _GROUPS[group]:
        settings = {"n_jobs": 1, "random_state": 0, "cv": 2, "n_trees": 10}
        make_model(name, task, 2 * (task in CLASSES), **settings).fit(X, y).predict(X)
