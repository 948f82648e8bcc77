"""`compare`, with its whole default line-up, against one default CatBoost fit.

    python -m benchmarks.line_up [--tables ames concrete] [--jobs 1] [--peer-times FILE]

Both get the first training part of each table of `benchmarks.accuracy`. A ratio is CatBoost's
processor time over ours. CatBoost takes most of the run, so `--peer-times` keeps its times in a
JSON file, and reads them from there afterwards.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import shrinkwood as sw
from benchmarks.accuracy import MODELS, TABLES, load, splits


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--peer-times", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kept = options.peer_times
    peer = json.loads(kept.read_text()) if kept and kept.exists() else {}
    if not peer.keys() >= set(options.tables):
        import catboost  # noqa: F401  so that no table pays for the import
    for name in ("Hitters", "Pima.te", "BEPS"):  # nor for loading our kernels
        sw.compare("y ~ .", load(name, TABLES[name]).head(150), cv=2)

    ratios = []
    print(f"{'table':16}{'ours, s':>9}{'CatBoost, s':>13}{'ratio':>7}")
    for name in options.tables:
        train, test = next(splits(load(name, TABLES[name])))
        if name not in peer:
            peer[name] = seconds(partial(MODELS["catboost"], train, test))
            if kept:
                kept.write_text(json.dumps(peer))
        ours = seconds(partial(sw.compare, "y ~ .", train, n_jobs=options.jobs))
        ratios.append(peer[name] / ours)
        print(f"{name:16}{ours:9.2f}{peer[name]:13.2f}{ratios[-1]:7.2f}", flush=True)
    print(f"{'geometric mean':38}{geometric_mean(ratios):7.2f}")


if __name__ == "__main__":
    main()
