"""`LDA` and `QDA` against MASS."""

from sklearn.metrics import confusion_matrix

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case, fitted


@each_case("lda")
def test_posteriors_and_classes(case):
    model, data = fitted(sw.LDA, case, penalty=0), data_of(case)
    assert list(map(str, model.classes_)) == case["classes"]
    agree(model.priors_, case["priors"])
    agree(model.predict_proba(data.loc[case["rows"]]), case["probabilities"])
    observed = data[case["formula"].split()[0]]
    assert confusion_matrix(observed, model.predict(data)).tolist() == case["confusion"]


@each_case("qda")
def test_quadratic_posteriors(case):
    model = fitted(sw.QDA, case, penalty=0)
    agree(model.predict_proba(data_of(case).loc[case["rows"]]), case["probabilities"])


@each_case("lda")
def test_covariances_shrunk_in_full_are_the_pooled_one(case):
    model = fitted(sw.QDA, case, penalty=1)
    agree(model.predict_proba(data_of(case).loc[case["rows"]]), case["probabilities"])
