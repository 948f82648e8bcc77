"""Inputs that several test modules share."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent


def small_table():
    """Eight rows whose fits are known: y ~ x has slope 1.654762."""
    return pd.DataFrame(
        {
            "x": [1, 2, 3, 4, 5, 6, 7, 8],
            "z": [2, 7, 1, 8, 2, 8, 1, 8],
            "g": list("aabbccab"),
            "y": [3, 5, 4, 8, 9, 12, 11, 15],
        }
    )


def run_command(*arguments, **options):
    """Run the command line in its own process."""
    command = [sys.executable, "-m", "shrinkwood", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)
