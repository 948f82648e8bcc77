"""Fit a Parquet table far larger than the workers' memory: `python -m benchmarks.out_of_core`."""

import argparse
import pickle
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from distributed.diagnostics.plugin import WorkerPlugin

import shrinkwood as sw

ROWS_PER_FILE, COLUMNS, LEVELS, WORKERS = 100_000, 30, 250, 2


def write_file(folder, index):
    rng = np.random.default_rng(index)
    table = pd.DataFrame(rng.normal(size=(COLUMNS, ROWS_PER_FILE)).T).add_prefix("x")
    table["y"] = table["x0"] - 2 * table["x1"] + rng.normal(size=ROWS_PER_FILE)
    shares = 1 / np.arange(1, LEVELS + 1)
    table["town"] = rng.choice(LEVELS, ROWS_PER_FILE, p=shares / shares.sum()).astype(np.int16)
    path = Path(folder, f"{index:04}.parquet")
    table.to_parquet(path, compression=None, use_dictionary=False)
    return str(path)


class CountSummaries(WorkerPlugin):
    """Adds up the pickled size of what each partition sends back."""

    def setup(self, worker):
        self.worker, worker.bytes_sent = worker, 0

    def transition(self, key, start, finish, **details):
        if (start, finish) == ("executing", "memory") and str(key).startswith("_summarise"):
            self.worker.bytes_sent += len(pickle.dumps(self.worker.data[key]))


@contextmanager
def peak_memory(process_ids):
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.05):
            peak[0] = max(peak[0], *(psutil.Process(p).memory_info().rss for p in process_ids))

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=600, help="each worker's memory limit")
    parser.add_argument("--logit", action="store_true", help="the logit lasso, on a few files")
    arguments = parser.parse_args()
    limit = arguments.megabytes * 10**6
    n_files = -(-4 * WORKERS * limit // (8 * (COLUMNS + 1) * ROWS_PER_FILE))
    models, counts = [sw.OLS("y ~ . - town"), sw.Lasso("y ~ . - town")], [n_files // 4, n_files]
    if arguments.logit:
        formulas, n_files = ("I(y > 0) ~ . - town", "I(y > 0) ~ x0 + x1 + C(town)"), 12
        models, counts = [sw.Lasso(f, family="logit", cv=5) for f in formulas], [n_files]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with tempfile.TemporaryDirectory() as folder:
        files = [write_file(folder, index) for index in range(n_files)]
        with LocalCluster(n_workers=WORKERS, memory_limit=limit, **options) as cluster:
            client = Client(cluster)
            client.register_plugin(CountSummaries())
            workers = list(client.run(lambda: psutil.Process().pid).values())

            def bytes_sent():
                return sum(client.run(lambda dask_worker: dask_worker.bytes_sent).values())

            print(f"{WORKERS} workers of {limit / 1e6:.0f} MB")
            for model in models:
                model.fit(dd.read_parquet(files[:1] * 2))
                for count in counts:
                    before, start = bytes_sent(), time.perf_counter()
                    with peak_memory(workers) as peak:
                        model.fit(dd.read_parquet(files[:count]))
                    seconds = time.perf_counter() - start
                    size = sum(Path(file).stat().st_size for file in files[:count])
                    print(
                        f"{type(model).__name__:<6}{model.formula:<30}"
                        f"{model.n_rows_:>12,} rows {size / 1e9:5.2f} GB"
                        f" {seconds:6.1f} s, peak {peak[0] / 1e6:.0f} MB a worker,"
                        f" {(bytes_sent() - before) / count:,.0f} bytes a partition,"
                        f" slope of x1 {model.coef_[1]:.4f}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
