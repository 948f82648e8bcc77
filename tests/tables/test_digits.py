import numpy as np
from numpy.testing import assert_array_equal

import shrinkwood as sw
from shrinkwood.tables.read.bulk import SMALLEST_FILE


def test_a_large_file_keeps_every_digit(tmp_path):
    values = np.random.default_rng(0).uniform(1e-4, 1e-3, SMALLEST_FILE // 15)
    lines = (f"{row},{value!r}" for row, value in enumerate(values.tolist()))
    (tmp_path / "d.csv").write_text("\n".join(["row,x", *lines]))
    assert_array_equal(sw.read_table(tmp_path / "d.csv")["x"], values)
