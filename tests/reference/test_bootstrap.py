"""`bootstrap` against boot, within four times the spread between R's own runs."""

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case


@each_case("bootstrap")
def test_error_and_interval(case):
    values = data_of(case)[case["columns"]]
    settings = dict(case["settings"])
    table = sw.bootstrap(settings.pop("statistic"), values, n_resamples=2000, **settings).table
    agree(table["estimate"].item(), case["estimate"])
    for name, mean in case["mean"].items():
        agree(table[name].item(), mean, rtol=0, atol=4 * case["spread"][name], name=name)
