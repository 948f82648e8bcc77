"""What `fit`, `table` and `predict` take on the command line, start-up included, for each format.

    python -m benchmarks.commands [FORMAT...]

Tables have 22 columns: 18 of numbers, two factors, an identifier and a date. The model is OLS.
The jobs `predict-*` race `predict` against pandas. The argument `tasks` times, in their place,
the commands for grouped, sampled and incomplete rows.
"""

import gzip
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import cache, partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat

import shrinkwood as sw
from benchmarks.growth import panel, people
from benchmarks.jobs.files import ledger

SMALL, LARGE, LARGE_SHEET = 1_000, 500_000, 20_000
FORMULA = "x0 ~ . - id"
_OPEN_DOCUMENT = "urn:oasis:names:tc:opendocument:xmlns"


def write_french(table: pd.DataFrame, path: Path) -> None:
    days = pl.from_pandas(table).cast({"date": pl.Date})
    text = days.write_csv(separator=";", decimal_comma=True, date_format="%d/%m/%Y")
    path.write_bytes(text.encode("cp1252"))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    content = pl.from_pandas(table).cast({"date": pl.Date}).write_csv().encode()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


def write_ods(table: pd.DataFrame, path: Path) -> None:
    """odfpy would take minutes."""

    def cell(value: object) -> str:
        if isinstance(value, str):
            kind = f'"string"><text:p>{value}</text:p'
        elif isinstance(value, pd.Timestamp):
            kind = f'"date" office:date-value="{value:%Y-%m-%d}"'
        else:
            kind = f'"float" office:value="{value}"' if value == value else '"void"'
        return f"<table:table-cell office:value-type={kind}></table:table-cell>"

    rows = ("".join(map(cell, row)) for row in [table.columns, *table.itertuples(index=False)])
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    names = " ".join(f'xmlns:{n}="{_OPEN_DOCUMENT}:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def write_xls(table: pd.DataFrame, path: Path) -> None:
    import xlwt

    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for i, row in enumerate([table.columns, *table.astype({"date": str}).itertuples(index=False)]):
        for j, value in enumerate(row):
            sheet.write(i, j, value if value == value else None)
    book.save(str(path))


def write_sav(table: pd.DataFrame, path: Path) -> None:
    pyreadstat.write_sav(table, path, row_compress=True)  # as SPSS saves by default


# For each format: the end of its files' names, how to write one, and the rows of a large one.
FORMATS = {
    "CSV": ("csv", write_csv, LARGE),
    "French CSV": ("txt", write_french, LARGE),
    "CSV.gz": ("csv.gz", write_csv, LARGE),
    "Parquet": ("parquet", pd.DataFrame.to_parquet, LARGE),
    "Stata": ("dta", lambda t, path: t.to_stata(path, write_index=False, version=118), LARGE // 5),
    "SPSS": ("sav", write_sav, LARGE // 5),
    "xlsx": ("xlsx", lambda table, path: sw.write_table(table, path), LARGE_SHEET),
    "ods": ("ods", write_ods, LARGE_SHEET),
    "xls": ("xls", write_xls, LARGE_SHEET),
}
# The rows that `predict` writes in each format.
OUTPUTS = {"csv": SMALL, "csv.gz": LARGE // 5, "xlsx": LARGE_SHEET, "html": SMALL, "docx": 100}
_X = "x0 + x1 + x2 + x3 + region"
# For each task: its table, and its command less the file.
TASKS = {
    "Summary table": (people, "describe x0 x1 x2 count --by region"),
    "Mixed model": (people, f"fit 'y ~ {_X} + (x0 | id)'"),
    "Survey": (people, f"table 'ill ~ {_X}' --weights weight --strata site --psu id"),
    "20 imputations": (partial(people, gaps=0.1), f"table 'y ~ {_X}' --imputations 20"),
    "Cox with late entry": (people, f"table 'Surv(entry, time, cause > 0) ~ {_X}'"),
    "Report on a policy": (panel, "report 'y ~ x' --treatment d --panel firm,year"),
    "Report on groups": (people, f"report 'y ~ {_X}' --groups id"),
}
TASK_ROWS = 1_000, 20_000, 200_000
table_of = cache(ledger)


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "shrinkwood", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def print_row(*cells: object) -> None:
    spelt = (
        f"{c:.1f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else c for c in cells
    )
    print("|", " | ".join(map(str, spelt)), "|", flush=True)


def reading(names: list[str], folder: Path, model: Path) -> None:
    print_row(
        "Format", "Rows", "`fit`, s", "`table`, s", "`predict`, s", f"`fit` on {SMALL:,} rows, s"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name in names:
        suffix, write, n = FORMATS[name]
        small, large = folder / f"small.{suffix}", folder / f"large.{suffix}"
        write(table_of(SMALL), small)
        write(table_of(n), large)
        print_row(
            name,
            n,
            seconds("fit", large, FORMULA),
            seconds("table", large, "x0 ~ x1 + region", FORMULA),
            seconds("predict", model, large, "-o", folder / "out.csv"),
            seconds("fit", small, FORMULA),
        )


def writing(folder: Path, model: Path) -> None:
    print_row("Written as", "`table`, s", "Rows", "`predict`, s")
    print("|---|--:|--:|--:|")
    for suffix, n in OUTPUTS.items():
        write_csv(table_of(n), new := folder / "new.csv")
        output = folder / f"out.{suffix}"
        print_row(
            suffix,
            seconds("table", folder / "training.csv", FORMULA, "-o", output),
            n,
            seconds("predict", model, new, "-o", output),
        )


def tasks(folder: Path) -> None:
    print_row("Task", *(f"{n:,} rows, s" for n in TASK_ROWS))
    print("|---" + "|--:" * len(TASK_ROWS) + "|")
    for name, (make, line) in TASKS.items():
        (command, *arguments), times = shlex.split(line), []
        arguments += ["-o", folder / "report.html"] * (command == "report")
        for n in (TASK_ROWS[0], *TASK_ROWS):  # the first run compiles
            make(n).to_csv(file := folder / "task.csv", index=False)
            times.append(seconds(command, file, *arguments))
        print_row(name, *times[1:])


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if names == ["tasks"]:
            return tasks(folder)
        write_csv(table_of(SMALL), folder / "training.csv")
        seconds("fit", folder / "training.csv", FORMULA, "--save", model := folder / "ols.swm")
        reading(names or list(FORMATS), folder, model)
        if not names:
            print()
            writing(folder, model)


if __name__ == "__main__":
    main(sys.argv[1:])
