"""On a first run, compile the models' kernels side by side, by a tiny fit on each core."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from shrinkwood.estimator.registry import CLASSES, COUNTS, MODELS, make_model
from shrinkwood.language import deferred
from shrinkwood.runtime.jit.first_run import announce_compiling, needs_compiling
from shrinkwood.runtime.parallel.process_pool import ProcessPool, process_pool
from shrinkwood.runtime.progress import progress

if TYPE_CHECKING:
    from shrinkwood.design.response.kinds import Task
    from shrinkwood.design.sample import Sample

# Models of one group share most of their kernels. The longest to compile come first.
_GROUPS = {"boosting": ("boosting",), "cart": ("forest", "tree"), "paths": ("lasso",)}
_ROWS = 60


class TableKind(NamedTuple):
    """What, in a table, decides which kernels are compiled. A wrong guess costs only time.

    Trees have a smaller kernel for a plain table: no weights, words or factors of many levels.
    """

    task: "Task" = "regression"
    n_classes: int = 0
    is_plain: bool = False

    @classmethod
    def of(cls, sample: "Sample") -> "TableKind":
        design = sample.design
        has_levels = any(len(levels) > 2 for levels in design.schema.levels.values())
        is_plain = not (has_levels or design.vocabularies) and sample.prior_weights is None
        task = sample.task if sample.task in CLASSES + COUNTS else "regression"
        return cls(task, min(sample.n_classes, 3), is_plain)


_warmed_up: set[tuple[str, TableKind]] = set()


def compile_ahead(names: Iterable[str], kind: TableKind, n_jobs: int | None) -> None:
    """Have the kernels of the named models ready. It changes no result."""
    from shrinkwood.runtime.parallel.threads import thread_count

    needed = {MODELS[name].kernels for name in names if name in MODELS}
    groups = [group for group in _GROUPS if group in needed and (group, kind) not in _warmed_up]
    if (threads := thread_count(n_jobs)) < 2 or len(groups) < 2:
        return
    missing = [group for group in groups if needs_compiling(partial(_warm_up, group, kind))]
    if missing:
        announce_compiling()
        size = min(threads, len(missing)) - 1
        with progress(deferred("Compiling")), process_pool(size) as compilers:
            for group in missing:
                compilers.add(partial(_warm_up, group, kind), name=group)
            compilers.finish()
    _warmed_up.update((group, kind) for group in groups)


def start_on_boosting(compilers: ProcessPool) -> None:
    """The longest job, which is the same for any table, and so need not wait for its reading."""
    compilers.add(partial(_warm_up, "boosting", TableKind()), name="boosting")


def _warm_up(group: str, kind: TableKind) -> None:
    import numpy as np
    import pandas as pd

    rows = np.arange(_ROWS)
    X = pd.DataFrame({"x": np.sin(rows), "z": pd.Categorical(rows % (2 if kind.is_plain else 3))})
    y = rows // 7 % (kind.n_classes or 9)
    for name in _GROUPS[group]:
        settings = {"n_jobs": 1, "random_state": 0, "cv": 2, "n_trees": 10}
        make_model(name, kind.task, kind.n_classes, **settings).fit(X, y).predict(X)
