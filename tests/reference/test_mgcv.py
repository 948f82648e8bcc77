"""`GAM` against mgcv. The bases differ, so the fits are close and not equal."""

import numpy as np

import shrinkwood as sw
from tests.reference.support import as_in_r, data_of, each_case


@each_case("mgcv")
def test_held_out_deviance_is_at_most_two_percent_above(case):
    data = data_of(case).loc[case["rows"]]
    model = sw.GAM(case["formula"], **case["settings"]).fit(data.drop(data.index[2::3]))
    new, family = model.protocol.read_scored(data[2::3]), model.protocol.family_object
    loss = family.loss(new.y, model.protocol.predict_sample(new)).mean()
    deviance = 2 * loss if family.two_classes else loss
    assert 0.8 < deviance / case["deviance"] < 1.02


@each_case("mgcv_margins")
def test_marginal_effects_are_within_half_an_error_of_those_of_marginaleffects(case):
    data, expected = data_of(case), case["effects"]
    table = sw.GAM(case["formula"], **case["settings"]).fit(data).marginal_effects(data)
    names = [name.replace(" ", "") for name in expected["index"]]
    table = table.set_axis(as_in_r(table.index)).loc[names]
    errors = table["std_error"] / expected["std_error"]
    assert ((table["estimate"] - expected["estimate"]).abs() / expected["std_error"]).max() < 0.5
    # Ours allow for the bias of smoothing, and mgcv's do not.
    is_smooth = [f"s({name})" in case["formula"] for name in table.index]
    assert errors.between(0.97, np.where(is_smooth, 1.5, 1.03)).all()
