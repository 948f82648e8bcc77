"""Race shrinkwood against the peers that are installed: `python -m benchmarks [JOB ...]`."""

import argparse
import fnmatch
import importlib
import pkgutil
from statistics import median

from benchmarks import jobs
from benchmarks.harness import JOBS, Job, PeerMissingError, runners_on_input


def race(job: Job, peers: str, n_inputs: int) -> None:
    targets = f"floor {job.floor:g}×" + (f", goal {job.goal:g}×" if job.goal else "")
    print(f"\n{job.name}: {job.description} ({targets})", flush=True)
    times = [race_on_input(job, peers, number) for number in range(n_inputs)]
    ours = [seconds.pop("shrinkwood") for seconds in times]
    if n_inputs > 1 and all(times):
        fastest = [min(seconds.values()) for seconds in times]
        ratios = [theirs / mine for theirs, mine in zip(fastest, ours, strict=True)]
        print(
            f"  median {median(ours):.3g} s against {median(fastest):.3g} s:"
            f" {median(ratios):.3g}× ({min(ratios):.3g} to {max(ratios):.3g})",
            flush=True,
        )


def race_on_input(job: Job, peers: str, number: int) -> dict[str, float]:
    """Print each runner's time, ratio and quality, and return the times."""
    runners = runners_on_input(job, number)
    seconds = {}
    ours = runners.pop("shrinkwood")()
    results = {"shrinkwood": lambda: ours}
    results |= {name: run for name, run in runners.items() if fnmatch.fnmatch(name, peers)}
    for name, run in results.items():
        try:
            result = run()
        except PeerMissingError as missing:
            print(f"  {name:<16} skipped: {missing}")
            continue
        seconds[name] = result.seconds
        ratio = "" if result is ours else f"{result.seconds / ours.seconds:.2f}×"
        quality = "" if result.quality is None else f"{job.quality} {result.quality:.6g}"
        print(f"  {name:<16}{result.seconds:>11.4g} s{ratio:>10}   {quality}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help="names or patterns, such as 'lasso-*'")
    parser.add_argument("--peers", default="*", help="a pattern; 'none' times shrinkwood alone")
    parser.add_argument("--inputs", type=int, default=1, help="how many different inputs to race")
    arguments = parser.parse_args()
    for module in pkgutil.iter_modules(jobs.__path__):
        importlib.import_module(f"{jobs.__name__}.{module.name}")
    if not arguments.jobs:
        for job in JOBS.values():
            print(f"{job.name:<28}{job.description}")
    for pattern in arguments.jobs:
        names = fnmatch.filter(JOBS, pattern)
        if not names:
            parser.error(f"no job matches {pattern!r}; run without arguments to list them")
        for name in names:
            race(JOBS[name], arguments.peers, arguments.inputs)


if __name__ == "__main__":
    main()
