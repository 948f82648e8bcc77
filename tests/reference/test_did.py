"""`DiD` against did's att_gt and aggte."""

import shrinkwood as sw
from tests.reference.support import agree_on, each_case, fitted


@each_case("did")
def test_effects_and_their_errors(case):
    model = fitted(sw.DiD, case)
    # R stops each logit a few digits short.
    rtol = 1e-8 if case["formula"] == "y ~ 1" else 1e-5
    agree_on(model.effects_, case["effects"], rtol)
    agree_on(model.average_effect(), case["average"], rtol)
    agree_on(model.event_study(), case["event_study"], rtol)
    agree_on(model.by_cohort(), case["by_cohort"], rtol)
