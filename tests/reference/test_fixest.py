"""Fixed effects, clusters in several ways and instruments, against fixest."""

import pytest

import shrinkwood as sw
from tests.reference.support import agree, agree_on, as_in_r, data_of, each_case, fitted

# Both sides iterate, and fixest's Poisson errors use the weights of its last step but one.
RTOL = 1e-6


def model_of(case):
    return fitted(sw.GLM if "family" in case["settings"] else sw.OLS, case)


@each_case("fixest")
def test_coefficients_and_statistics(case):
    model = model_of(case)
    table = model.coef_table().dropna(subset="estimate")
    if "panel" not in case["settings"]:  # where fixest has its own spelling
        table = table.set_axis(as_in_r(table.index))
        assert sorted(table.index) == sorted(as_in_r(case["terms"]))
        table = table.loc[as_in_r(case["terms"])]
    agree_on(table, case["table"], RTOL)
    agree_on(model.fit_stats(), case["statistics"], RTOL)
    assert "Standard errors" in repr(model.summary()) or case["settings"]["se"] == "classical"


@pytest.mark.filterwarnings("error")
@each_case("fixest", having="effects")
def test_effects_and_predictions(case):
    model, expected = model_of(case), case["predictions"]
    agree(model.predict(data_of(case).iloc[expected["rows"]]), expected["values"], RTOL)
    found = model.fixed_effects()
    assert list(found) == list(case["effects"])
    for name, in_r in case["effects"].items():
        effects = found[name].set_axis(found[name].index.astype(float))
        assert sorted(effects.index) == sorted(in_r["level"])
        if name == next(iter(found)) and len(found) == 1:
            agree(effects[in_r["level"]], in_r["effect"], RTOL, 1e-6)
        else:  # fixest's reference is not always the first level
            shifts = effects[in_r["level"]].to_numpy() - in_r["effect"]
            agree(shifts, shifts[0], 0, 1e-5)
