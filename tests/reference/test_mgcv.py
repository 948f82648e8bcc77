"""`GAM` against mgcv. The bases differ, so the fits are compared on held-out rows."""

import shrinkwood as sw
from tests.reference.support import data_of, each_case


@each_case("mgcv")
def test_held_out_deviance_is_at_most_two_percent_above(case):
    data = data_of(case).loc[case["rows"]]
    model = sw.GAM(case["formula"], **case["settings"]).fit(data.drop(data.index[2::3]))
    new, family = model.protocol.read_scored(data[2::3]), model.protocol.family_object
    loss = family.loss(new.y, model.protocol.predict_sample(new)).mean()
    deviance = 2 * loss if family.two_classes else loss
    assert 0.8 < deviance / case["deviance"] < 1.02
