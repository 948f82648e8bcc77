"""The shapes that records declare."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest

from shrinkwood import ShrinkwoodError
from shrinkwood.runtime.records import check_record


@dataclass
class Slopes:
    names: Annotated[list[str], "columns"]
    slopes: Annotated[np.ndarray, "*equations, columns"]
    intercepts: Annotated[np.ndarray | float, "*equations"]


@dataclass
class Fit(Slopes):
    bounds: Annotated[np.ndarray | None, "columns + 1, 2", np.int32]
    scaling: Annotated[SimpleNamespace, "unit: columns - 1"]


SOUND = Fit(
    ["a", "b"], np.ones(2), 0.5, np.ones((3, 2), np.int32), SimpleNamespace(unit=np.ones(1))
)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("slopes", np.ones(3)),
        ("slopes", 1.0),
        ("slopes", None),
        ("intercepts", np.ones(1)),
        ("bounds", np.ones((2, 2), np.int32)),
        ("bounds", np.ones((3, 3), np.int32)),
        ("bounds", np.ones((3, 2, 1), np.int32)),
        ("bounds", np.ones((3, 2))),
        ("scaling", SimpleNamespace(unit=np.ones(2))),
    ],
)
def test_only_a_field_that_breaks_its_declaration_is_refused(field, value):
    check_record(SOUND)
    check_record(replace(SOUND, slopes=np.ones((4, 2)), intercepts=np.ones(4), bounds=None))
    with pytest.raises(ShrinkwoodError, match=f"Fit.{field} has the wrong shape"):
        check_record(replace(SOUND, **{field: value}))
