"""What a race is made of: a job, its runners, and R as a peer."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class PeerMissingError(Exception):
    """The peer is not installed here."""


@dataclass
class Result:
    seconds: float
    quality: float | None = None


Runner = Callable[[], Result]


@dataclass
class Job:
    """`runners()` makes the input and names the runners: "shrinkwood", then each peer.

    `quality` names what runners report beside their time; lower is better.
    """

    name: str
    runners: Callable[[], dict[str, Runner]] = field(repr=False)
    description: str
    quality: str
    floor: float
    goal: float | None


JOBS: dict[str, Job] = {}
_input_number = 0


def runners_on_input(job: Job, number: int) -> dict[str, Runner]:
    """The job's runners on one of its inputs, each of which is drawn from other seeds."""
    global _input_number
    _input_number = number
    return job.runners()


def generator(stream: int = 0) -> np.random.Generator:
    """What a job draws its input from."""
    return np.random.default_rng(1000 * _input_number + stream)


def job(name: str, *, quality: str = "", floor: float = 1.0, goal: float | None = None):
    """Register a function as a job; the first line of its docstring describes the input."""

    def register(runners):
        description = (runners.__doc__ or "").strip().partition("\n")[0]
        JOBS[name] = Job(name, runners, description, quality, floor, goal)
        return runners

    return register


def python(call: Callable[[], Any], quality: Callable[[Any], float] | None = None) -> Runner:
    """Time `call`, warm, as the best of several runs. `quality` judges its result, untimed.

    Import a peer inside `call`, so that a missing one is skipped.
    """

    def run() -> Result:
        times: list[float] = []
        # Two runs at least, since the first imports and compiles; more while they are cheap.
        while len(times) < 2 or (len(times) < 4 and sum(times[1:]) < 3) or sum(times[1:]) < 0.3:
            start = time.perf_counter()
            try:
                result = call()
            except ImportError as error:
                raise PeerMissingError(str(error)) from error
            times.append(time.perf_counter() - start)
            if times[0] > 60:  # warming up is lost in so long a run
                break
        return Result(min(times), None if quality is None else float(quality(result)))

    return run


_R_SCRIPT = """
if (!suppressMessages(require({package}, quietly = TRUE))) quit(status = 3)
{inputs}
{setup}
times <- c()
while (length(times) < 3 && sum(times) < 3) {{
  times <- c(times, system.time(fit <- {{ {call} }})[["elapsed"]])
}}
cat(sprintf("\\n[%.17g, %.17g]", min(times), {{ {quality} }}))
"""


def r(package: str, call: str, *, quality: str = "NaN", setup: str = "", **inputs: Any) -> Runner:
    """Time the R expression `call`; `quality` is an expression of its result, `fit`.

    `inputs` become R variables: arrays as vectors or matrices, frames as data frames.
    """

    def run() -> Result:
        if shutil.which("Rscript") is None:
            raise PeerMissingError("Rscript is not on the PATH")
        with tempfile.TemporaryDirectory() as folder:
            reads = [_send_to_r(Path(folder), name, value) for name, value in inputs.items()]
            script = _R_SCRIPT.format(
                package=package, inputs="\n".join(reads), setup=setup, call=call, quality=quality
            )
            Path(folder, "race.R").write_text(script)
            done = subprocess.run(["Rscript", "race.R"], cwd=folder, capture_output=True, text=True)
        if done.returncode == 3:
            raise PeerMissingError(f"R has no package {package}")
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, score = json.loads(done.stdout.splitlines()[-1])
        return Result(seconds, None if np.isnan(score) else score)

    return run


def _send_to_r(folder: Path, name: str, value: Any) -> str:
    """Write one input, and return the R statement that reads it."""
    if isinstance(value, pd.DataFrame):
        reads = [f"{name} <- list()"]
        for position, (column, values) in enumerate(value.items()):
            numeric = pd.api.types.is_numeric_dtype(values)
            codes = values if numeric else pd.factorize(values, sort=True)[0]
            reads.append(_send_to_r(folder, f"{name}_{position}", codes))
            as_type = "identity" if numeric else "factor"
            reads.append(f'{name}[["{column}"]] <- {as_type}({name}_{position})')
        return "\n".join([*reads, f"{name} <- as.data.frame({name})"])
    array = np.asarray(value, dtype=np.float64)
    array.T.tofile(folder / name)
    read = f'readBin("{name}", "double", {array.size})'
    return f"{name} <- " + (f"matrix({read}, {len(array)})" if array.ndim == 2 else read)
