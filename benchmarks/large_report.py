"""Memory and time of `report --save` on a large table: `python -m benchmarks.large_report`."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

ROWS_PER_FILE, COLUMNS = 250_000, 23


def rows(count, seed, has_classes):
    """Twenty normal columns, a factor and a whole number; the response bends and interacts."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(COLUMNS - 3, count)).T).add_prefix("x")
    table["g"], table["k"] = rng.choice(list("abcdefgh"), count), rng.integers(50, size=count)
    y = table.eval("x0 - 2 * x1 + sin(2 * x2) + x3 * x4") + (table["g"] == "b")
    y += rng.normal(size=count)
    return table.assign(y=np.where(y > 1, "yes", "no") if has_classes else y)


def write(folder, count, form, has_classes):
    starts = range(0, count, ROWS_PER_FILE)
    parts = (rows(min(ROWS_PER_FILE, count - start), start, has_classes) for start in starts)
    path = Path(folder, "table" if form == "folder" else f"table.{form}")
    if form == "folder":
        path.mkdir()
        for index, part in enumerate(parts):
            part.to_parquet(path / f"{index:04}.parquet")
    elif form == "csv":
        with path.open("wb") as file:
            for index, part in enumerate(parts):
                table = pa.Table.from_pandas(part.round(5))
                csv.write_csv(table, file, csv.WriteOptions(include_header=not index))
    else:
        pd.concat(parts, ignore_index=True).to_parquet(path)
    return path


def measured(command):
    """The peak resident bytes of the process with its children, and its processor time."""
    process, peak, seconds, children = psutil.Popen(command), 0, 0.0, []
    while process.poll() is None:
        try:
            # A child that has only just started still shows all its parent's pages.
            children, earlier = process.children(recursive=True), children
            family = [process, *(child for child in children if child in earlier)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            seconds = sum(process.cpu_times()[:4])
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return peak, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--form", choices=["parquet", "csv", "folder"], default="parquet")
    parser.add_argument("--classes", action="store_true", help="a response of two classes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = write(folder, options.rows, options.form, options.classes)
        page, model, record = (Path(folder, name) for name in ("r.html", "m.swm", "r.json"))
        outputs = ["--output", page, "--save", model, "--json", record]
        start = time.perf_counter()
        peak, seconds = measured(
            [sys.executable, "-m", "shrinkwood", "report", data, "y ~ .", *outputs]
        )
        size = 8 * COLUMNS * options.rows
        print(
            f"{options.rows:,} rows, {options.form}: peak {peak / 1e6:,.0f} MB, {peak / size:.2f}"
            f" times the table; {time.perf_counter() - start:.0f} s, {seconds:.0f} s of processor;"
            f" saved {json.loads(record.read_text('utf-8'))['recommended']},"
            f" {model.stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
