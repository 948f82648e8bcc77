"""`PCA` against FactoMineR's PCA, MCA and FAMD, and `describe` against its catdes.

FactoMineR divides variances by n, and we by n - 1.
"""

import numpy as np
import pandas as pd

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case


def compared(found, expected, factor=1.0):
    if expected["index"]:
        agree(found.loc[expected["index"]].iloc[:, :3] * factor, expected["values"], atol=1e-10)


@each_case("factor_analysis", having="variance")
def test_components_and_their_aids(case):
    data, n = data_of(case), len(case["used"])
    used = data.loc[case["used"]]
    model = sw.PCA(case["formula"], **case["settings"]).fit(used)
    is_mca = model.variables_.query("not supplementary")["share"].notna().all()
    stretch = np.sqrt(n / (n - 1)) if model.standardize else 1.0
    scores = model.scores(data.loc[case["rows"]]).iloc[:, :3]
    signs = np.sign(np.sum(scores.to_numpy() * case["scores"], axis=0))

    count = len(case["variance"])
    agree(model.variance_["share"][:count], case["share"])
    variance = model.variance_["variance"] * (1 if model.standardize else (n - 1) / n)
    agree(variance[:count], case["variance"])
    if is_mca:
        assert model.n_components_ == count
    compared(model.contributions(), case["contributions"])
    compared(model.cos2(), case["cos2"])
    compared(model.cos2(by="term"), case["by_term"])
    compared(model.correlations(), case["correlations"], signs)
    compared(model.level_scores(), case["level_scores"], signs * (1 if is_mca else stretch))
    if not model.weights:  # FactoMineR counts a weight as so many rows
        compared(model.v_tests(), case["v_tests"], signs)
    agree(scores * signs * stretch, case["scores"])
    agree(model.cos2(data.loc[case["rows"]]).iloc[:, :3], case["row_cos2"])
    agree(model.contributions(used).loc[case["rows"][:5]].iloc[:, :3], case["row_contributions"])


@each_case("factor_analysis", having="traits")
def test_the_traits_of_clusters(case):
    data, settings = data_of(case), case["settings"]
    expected = pd.DataFrame(case["traits"]).set_index(["cluster", "trait"]).sort_index()
    model = sw.Hierarchical(case["formula"], n_clusters=settings["n_clusters"]).fit(data)
    found = model.describe(data, supplementary=settings["supplementary"], repeats=1)
    traits = (found["variable"] + "=" + found["level"]).str.rstrip("=")
    found = found.set_index(["cluster", traits]).sort_index()
    assert found.index.tolist() == expected.index.tolist()
    for name in expected:
        agree(found[name], expected[name], 1e-6 if name == "p_value" else 1e-8, name=name)
