"""The kernels that read large text files, against Python's `float` and `csv`."""

import csv
import io
import random
from decimal import Decimal

import numpy as np
import pytest

from shrinkwood.tables.read.scanner import scan


def read_numbers(cells, mark=".", may_be_codes=False):
    """Each cell as a column of its own, so that it is read or declined alone."""
    scanned = scan(";".join(cells).encode(), ";", len(cells))
    values, is_bare, _, _ = scanned.numbers([*range(len(cells))], mark, may_be_codes)
    return values[:, 0], is_bare


@pytest.mark.parametrize("spelling", ["{!r}", "{:.18e}", "{:.3E}", "{:.15g}", "{:.6f}", "{:.0f}"])
@pytest.mark.parametrize("mark", ".,")
def test_every_bit_is_that_of_float(spelling, mark):
    rng = np.random.default_rng(0)
    exponents = rng.integers(-8, 12, 20_000) * (
        1 if "f" in spelling else rng.choice([1, 20], 20_000)
    )
    cells = [*map(spelling.format, (rng.normal(size=20_000) * 10.0**exponents).tolist())]
    values, is_bare = read_numbers([cell.replace(".", mark) for cell in cells], mark)
    assert is_bare.mean() > 0.999
    assert values[is_bare].tobytes() == np.array([*map(float, cells)])[is_bare].tobytes()


def test_a_number_at_or_beside_a_tie_is_never_rounded_the_wrong_way():
    rng = np.random.default_rng(0)
    lower = rng.uniform(1, 10, 5000) * 10.0 ** rng.choice([-200, -3, 0, 14, 15, 16, 18, 99], 5000)
    ties = [(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2 for x in lower]
    cells = [f"{tie:.{digits}e}" for tie in ties for digits in (16, 17, 18, 19, 22)]
    values, is_bare = read_numbers(cells)
    assert is_bare.mean() > 0.4
    assert values[is_bare].tolist() == np.array([*map(float, cells)])[is_bare].tolist()


@pytest.mark.parametrize("may_be_codes", [False, True])
def test_any_cell_is_read_as_float_reads_it_or_declined(may_be_codes):
    draw = random.Random(0)
    letters = "0123456789" * 3 + "000..--+eE /:é"
    cells = [
        "".join(draw.choices(letters, k=draw.choice([1, 2, 3, 5, 8, 9, 20]))) for _ in range(30_000)
    ]
    cells += ["1e400", "1e-400", "4e-324", "0e0", "-0.0", "0" * 40 + "1", "0." + "0" * 40 + "1"]
    cells += [str(2**64 + k) for k in (-1, 0, 1)] + ["1" * 31 + ".5", "1" * 32 + ".5", "1e00005"]
    values, is_bare = read_numbers(cells, ".", may_be_codes)
    read = np.array(cells)[is_bare].tolist()
    assert len(read) > len(cells) / 4
    assert values[is_bare].tobytes() == np.array([*map(float, read)]).tobytes()
    if may_be_codes:
        assert not [cell for cell in read if cell[0] == "0" and cell[1:2].isdigit()]
        assert np.abs(values[is_bare]).max() < 2**53


def test_cells_and_lines_are_those_of_csv_or_declined():
    draw = random.Random(0)
    regular = ["", "a", "b" * 33, "c" * 61, '""', '"a,b"', '"a""b"', '""""', '"a\nb"', '"a\r\nb"']
    odd = ['"', 'a"b', '"a"b', ' "a"', "a\rb", "a,b", "\n", '"a" ']
    for trial in range(1500):
        cells = draw.choices(regular, k=18)
        if trial % 2:
            cells[draw.randrange(18)] = draw.choice(odd)
        end = draw.choice(["\n", "\r\n"])
        text = end.join(",".join(cells[k : k + 3]) for k in range(0, 18, 3)) + draw.choice(
            ["", end]
        )
        if (scanned := scan(text.encode(), ",", 3)) is None:
            assert trial % 2
            continue
        reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
        rows, last_lines = zip(*((row, reader.line_num) for row in reader), strict=True)
        assert [tuple(scanned.text(j).to_pylist()) for j in range(3)] == [*zip(*rows, strict=True)]
        assert [*scanned.lines(), scanned.n_lines] == [0, *last_lines]
