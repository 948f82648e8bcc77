"""Start-up, ways in, memory and growth with the rows: `python -m benchmarks.footprint`."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import pandas as pd
import polars as pl
from sklearn.base import clone, is_regressor

import shrinkwood as sw
from benchmarks.harness import python
from benchmarks.jobs.trees import friedman

ROWS, COLUMNS = 200_000, 30
MODELS = [
    sw.OLS(),
    sw.Ridge(),
    sw.Lasso(),
    sw.TreeRegressor(cv=3),
    sw.ForestRegressor(n_trees=20, max_features=10),
    sw.BoostingRegressor(n_trees=100, early_stopping=False),
    sw.PCA(),
    sw.KMeans(n_clusters=10),
]


def start_up():
    report = ["-m", "shrinkwood", "report", "hitters", "log(Salary) ~ ."]
    imports = ["-c", "import sklearn.linear_model, pandas, matplotlib.pyplot, numba"]

    def timed(arguments, folder):
        # Installed packages come with their bytecode; a checkout must be allowed to keep its own.
        settings = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, capture_output=True, cwd=folder, env=settings, check=True)
        return time.perf_counter() - start

    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            commands = (imports, [*report[:2], "--help"], report, report)
            runs.append([timed(arguments, folder) for arguments in commands])
    best = list(map(min, zip(*runs, strict=True)))
    print("Seconds, and over the time to import scikit-learn, pandas, pyplot and Numba")
    for name, elapsed in zip(
        ("imports", "--help", "first report", "next report"), best, strict=True
    ):
        print(f"{name:<18}{elapsed:6.1f} s{elapsed / best[0]:6.1f}×", flush=True)


def seconds(model, *data):
    return python(lambda: model.fit(*data))().seconds


def peak_bytes(model, *data):
    tracemalloc.start()
    clone(model).fit(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def fits():
    X, y = friedman(ROWS, COLUMNS)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    print(f"\n{ROWS:,} × {COLUMNS}: seconds from arrays, pandas and polars;")
    print("time over that of a tenth of the rows; peak memory over that of the matrix")
    for model in MODELS:
        named = clone(model).set_params(formula="y ~ ." if is_regressor(model) else "~ . - y")
        times = [seconds(model, X, y), seconds(named, frame), seconds(named, pl.from_pandas(frame))]
        tenth = slice(ROWS // 10)
        ratios = times[0] / seconds(model, X[tenth], y[tenth]), peak_bytes(model, X, y) / X.nbytes
        cells = [*(f"{t:7.3f}" for t in times), *(f"{r:6.1f}×" for r in ratios)]
        print(f"{type(model).__name__:<18}", *cells, flush=True)


if __name__ == "__main__":
    start_up()
    fits()
