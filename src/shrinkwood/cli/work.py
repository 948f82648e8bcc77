"""Where a command's long work runs: within reach of Ctrl-C, and on `--scheduler` if given."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Annotated, TypeVar

from shrinkwood.cli.options import option
from shrinkwood.cli.terminal import tell
from shrinkwood.language import _

T = TypeVar("T")

Scheduler = Annotated[
    str | None,
    option("--scheduler", "ADDRESS", "Work on the Dask cluster at this address: tcp://HOST:8786."),
]


def compute(work: Callable[[], T], scheduler: str | None = None) -> T:
    """`work()`, which must write no file, since a signal abandons it wherever it is."""
    from shrinkwood.runtime.jit.first_run import before_compiling
    from shrinkwood.runtime.parallel.cluster import connected
    from shrinkwood.runtime.parallel.interrupts import interruptible
    from shrinkwood.runtime.parallel.startup import imports_are_done
    from shrinkwood.runtime.progress import progress

    def run_on_scheduler() -> T:
        with nullcontext() if scheduler is None else connected(scheduler):
            return work()

    imports_are_done()
    with progress(_("Working")), before_compiling(_say_compiling):
        return interruptible(run_on_scheduler)


@cache
def _say_compiling() -> None:
    tell(_("Compiling for this machine. This happens once, and takes some seconds."))
