"""MASS::lda."""

from numpy.testing import assert_allclose, assert_array_equal

import shrinkwood as sw


def check_lda(case, expected, data):
    columns = [term.replace("[T.", "[") for term in expected["terms"]]
    for model in (sw.LDA(case["formula"], penalty=0), sw.LDA(case["formula"])):
        model.fit(data)
        assert model.classes_.tolist() == expected["classes"]
        assert_allclose(model.priors_, expected["prior"], rtol=1e-8)
        assert_allclose(model.means_[columns], expected["means"], rtol=1e-8)
        posterior = model.predict_proba(data)[expected["rows"]]
        assert_allclose(posterior, expected["posterior"], rtol=1e-8)
        assert_array_equal(model.predict(data), expected["predictions"])
