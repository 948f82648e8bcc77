"""R's answers. Each kind of case has a `check_<kind>` function in `checks`."""

import importlib
import json
import pkgutil

import pandas as pd
import pytest

from tests.external import SHARED, checks

FOLDER = SHARED / "reference"
if not FOLDER.is_dir():
    pytest.skip(f"{FOLDER} is absent", allow_module_level=True)

CASES = json.loads((FOLDER / "cases.json").read_text())
CHECKS = {
    name.removeprefix("check_"): function
    for module in pkgutil.iter_modules(checks.__path__)
    for name, function in vars(importlib.import_module(f"{checks.__name__}.{module.name}")).items()
    if name.startswith("check_")
}


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_agrees_with_r(case):
    expected = json.loads((FOLDER / "expected" / f"{case['name']}.json").read_text())
    data = pd.read_csv(
        FOLDER / "data" / case["data"],
        keep_default_na=False,
        na_values=[""],
    )
    case = case | {"formula": case.get("formula_py", case["formula"])}
    CHECKS[case["kind"]](case, expected, data)
