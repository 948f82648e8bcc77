"""A clean 100 MB CSV beside pandas, which checks nothing: reading it, and `shrinkwood predict`."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python


def race(table: pd.DataFrame, **written):
    folder = tempfile.TemporaryDirectory()  # lives as long as the runners that refer to it
    table.to_csv(Path(folder.name, "table.csv"), index=False, **written)
    dialect = {key: written[key] for key in ("sep", "decimal", "encoding") if key in written}
    return {
        "shrinkwood": python(lambda: sw.read_table(Path(folder.name, "table.csv"))),
        "pandas": python(lambda: pd.read_csv(Path(folder.name, "table.csv"), **dialect)),
    }


def race_predict(table: pd.DataFrame, model, **dialect):
    """The whole command, with its start-up, against pandas' reading and writing alone."""
    folder = tempfile.TemporaryDirectory()
    table.to_csv(Path(folder.name, "new.csv"), index=False, **dialect)
    training = table.head(50_000)
    sw.save(
        model.fit(training.assign(y=training.eval("x0 + x1 * x2 + x3"))), Path(folder.name, "m.swm")
    )
    command = [sys.executable, "-m", "shrinkwood", "predict", "m.swm", "new.csv", "-o", "out.csv"]

    def copy() -> None:
        read = pd.read_csv(Path(folder.name, "new.csv"), **dialect)
        read.to_csv(Path(folder.name, "copy.csv"), index=False, **dialect)

    return {
        "shrinkwood": python(
            lambda: subprocess.run(command, cwd=folder.name, check=True, capture_output=True)
        ),
        "pandas": python(copy),
    }


def numbers(n: int, p: int) -> pd.DataFrame:
    values = generator().normal(size=(n, p)).round(6)
    return pd.DataFrame(values).add_prefix("x")


def survey(n: int, p: int = 13) -> pd.DataFrame:
    rng = generator(1)
    return numbers(n, p).assign(
        count=rng.integers(0, 1000, n),
        region=rng.choice(["Québec", "Montréal", "Gaspésie"], n),
        sex=rng.choice(["F", "M"], n),
        income=np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(10, 1, n).round(2)),
    )


def ledger(n: int) -> pd.DataFrame:
    days = pd.to_timedelta(generator(2).integers(0, 1500, n), "D")
    identifiers = [f"C{row:07d}" for row in range(n)]
    table = survey(n, 16)
    return table.assign(id=identifiers, date=pd.Timestamp("2020-01-01") + days)


@job("read-numbers", floor=1.3, goal=2.5)
def read_numbers():
    """530,000 rows of 20 numbers."""
    return race(numbers(530_000, 20))


@job("read-survey")
def read_survey():
    """680,000 rows of 15 numbers, one with gaps, and 2 factors."""
    return race(survey(680_000))


@job("read-quoted")
def read_quoted():
    """The survey with its text in quotes, as R writes it."""
    return race(survey(660_000), quoting=csv.QUOTE_NONNUMERIC)


@job("read-french")
def read_french():
    """The survey in cp1252 with semicolons and decimal commas, which pandas is told of."""
    return race(survey(680_000), sep=";", decimal=",", encoding="cp1252")


@job("read-ledger")
def read_ledger():
    """The survey with an identifier and a date, which pandas leaves as text."""
    return race(ledger(500_000))


@job("read-wide")
def read_wide():
    """2,000 rows of 5,000 numbers."""
    return race(numbers(2_000, 5_000))


@job("predict-csv", floor=2.7, goal=6)
def predict_csv():
    """OLS with prediction intervals, on 500,000 rows of 22 numbers."""
    return race_predict(numbers(500_000, 22), sw.OLS("y ~ ."))


@job("predict-csv-french", floor=2, goal=3)
def predict_csv_french():
    """Boosting, on 500,000 rows in cp1252 with decimal commas, text and dates."""
    model = sw.BoostingRegressor("y ~ . - id")
    return race_predict(ledger(500_000), model, sep=";", decimal=",", encoding="cp1252")
