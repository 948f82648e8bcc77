"""Files written by earlier releases still open, and give the results that they gave then."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.storage.migrations import current_version
from tests.storage.make_saved_models import KINDS, SAVED, new_rows, results, tables


def test_the_current_format_has_a_file_of_each_kind():
    assert {path.stem for path in SAVED.glob(f"v{current_version()}/*.swm")} == set(KINDS)


each_file = pytest.mark.parametrize(
    "path", sorted(SAVED.glob("v*/*.swm")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@each_file
def test_an_earlier_file_gives_its_results(path):
    model = sw.load(path)
    found = results(model, new_rows(path.parent))
    for method, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if isinstance(expected[0], str):
            assert found[method] == expected
        else:  # another processor may round a sum differently
            assert_allclose(found[method], expected, rtol=1e-9, atol=1e-12)


@each_file
def test_an_earlier_file_gives_its_tables(path):
    model = sw.load(path)
    found, expected = tables(model), json.loads(path.with_suffix(".tables.json").read_text())
    if path.parent.name == "v1":
        _apply_the_changelog(expected, len(getattr(model, "classes_", ())))
    figures = set(expected.pop("summary", ()))
    if path.stem == "causal-forest" and "1.00" in figures:  # a p-value, now shown as >0.99
        figures = figures - {"1.00"} | {"0.99"}
    assert figures <= set(found.get("summary", ()))
    for name, columns in expected.items():
        for column, values in columns.items():
            assert_allclose(found[name][column], values, 1e-8, 1e-12, err_msg=f"{name} {column}")


def _apply_the_changelog(expected, n_classes):
    """What 0.2.0 shows differently on purpose."""
    expected.get("nodes", {}).pop("probability", None)  # now probability_<class>
    if "spread_" in expected:
        expected["std_"] = expected.pop("spread_")
    if n_classes == 2 and expected.keys() & {"oob_loss_", "tuning_"}:
        # The Brier score, which is every fraction in these summaries, is half what it was.
        expected["summary"] = [figure for figure in expected["summary"] if "." not in figure]
        for name in expected.keys() & {"oob_loss_", "loss_curve_", "tuning_"}:
            expected[name] = {column: np.divide(v, 2) for column, v in expected[name].items()}
