"""Which class is the baseline, and so which is positive."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.design.left_side import with_positive
from shrinkwood.design.response.kinds import baseline_of
from shrinkwood.design.roles import Roles

IS_EVENT = np.array([0] * 6 + [1] * 2 + [0] * 2 + [1] * 6)


def table(baseline, event, categories=None):
    y = np.array([baseline, event])[IS_EVENT]
    y = y if categories is None else pd.Categorical(y, categories)
    return pd.DataFrame({"x": [0] * 8 + [1] * 8, "y": y})


@pytest.mark.parametrize(
    ("left", "baseline", "event", "categories"),
    [
        ("y", "ill", "well", None),
        ("y", "well", "ill", ["unused", "well", "ill"]),
        ("y", "no", "Yes", None),
        ("y", "Non", "Oui", ["Oui", "Non"]),
        ("y", False, True, [True, False]),
        ("y", 2, 10, None),
        ("y", 2, 1, [2, 1]),
        ("C(y, ref='well')", "well", "ill", ["ill", "well"]),
        ("C(y, ref='yes')", "yes", "no", None),
        ("factor(y, 1)", 1.0, 0.0, None),
        ("C(y, ref=TRUE)", True, False, None),
    ],
)
def test_the_rule_in_memory_and_on_dask(left, baseline, event, categories):
    data = table(baseline, event, categories)
    for rows in (data, dd.from_pandas(data.sort_values("y", ignore_index=True), npartitions=2)):
        model = sw.GLM(f"{left} ~ x").fit(rows)
        assert (model.baseline_class_, model.positive_class_) == (baseline, event)
        assert list(model.classes_) == sorted([baseline, event])
        assert_allclose(model.coef_table().loc["x", "estimate"], np.log(9), rtol=1e-6)
    if left == "y":
        assert baseline_of(data.y) == str(baseline)
        assert sw.LDA().fit(data[["x"]], data.y.array).positive_class_ == event
        roles = Roles(treatment="y")
        treated = training_sample("x ~ 1", data, task="regression", roles=roles).treatment
        assert_allclose(treated, IS_EVENT)


def test_the_baseline_survives_a_fold_that_lacks_a_class():
    data = pd.DataFrame({"x": range(6), "y": list("aabbcc")})
    sample = training_sample("C(y, ref='c') ~ x", data, task="classification")
    fold = sample.split(np.arange(2, 6), np.arange(2))[0].with_classes_present()
    assert (sample.baseline, fold.baseline, fold.positive) == (2, 1, 0)
    assert not hasattr(sw.TreeClassifier("y ~ x", alpha=0).fit(data), "positive_class_")


def test_parquet_files_keep_the_order_of_their_categories(tmp_path):
    data = table("well", "ill", ["well", "ill"])
    data["band"] = pd.Categorical(np.tile(["low", "mid", "high", "low"], 4), ["low", "mid", "high"])
    dd.from_pandas(data, npartitions=3).to_parquet(tmp_path)
    ours, theirs = (sw.GLM("y ~ band").fit(rows) for rows in (dd.read_parquet(tmp_path), data))
    assert ours.positive_class_ == "ill"
    assert list(ours.coef_table().index[1:]) == ["band[T.mid]", "band[T.high]"]
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)


@pytest.mark.parametrize(
    ("baseline", "event", "typed"),
    [("l'été", "hiver", "hiver"), (1, 0, "0.0"), (True, False, "false"), ("yes", "no", "No")],
)
def test_a_positive_class_typed_as_text(baseline, event, typed):
    data = table(baseline, event).rename(columns={"y": "a ~ b"})
    formula = with_positive("`a ~ b` ~ .", data, typed)
    assert sw.GLM(formula).fit(data).positive_class_ == event


def test_what_cannot_be_a_positive_class_or_a_baseline():
    data = table("well", "ill").assign(z=range(16))
    for call, message in [
        (lambda: with_positive("y ~ x", data, "il"), "Did you mean 'ill'"),
        (lambda: with_positive("z ~ x", data, "1"), "two values"),
        (lambda: with_positive("C(y, ref='ill') ~ x", data, "ill"), "Keep one"),
        (lambda: sw.GLM("C(y, ref='wel') ~ x").fit(data), "Did you mean 'well'"),
        (lambda: sw.OLS("C(x, ref=1) ~ z").fit(data), "predicts numbers"),
        (lambda: sw.GLM("C(y) ~ x + y").fit(data), "both sides"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            call()


def test_a_tree_names_the_class_of_each_probability():
    data = table("well", "ill", ["well", "ill"])
    tree = sw.TreeClassifier("y ~ x", alpha=0).fit(data)
    assert list(tree.rules()) == ["rule", "prediction", "probability_ill", "n"]
    assert_allclose(tree.rules()["probability_ill"], [0.25, 0.75])
    assert "well · P(ill) = 25% · n = 8" in [t.get_text() for t in sw.plot.tree(tree).axes[0].texts]
    three = sw.TreeClassifier("y ~ x", alpha=0).fit(data.assign(y=list("aaaabbbbbbcccccc")))
    assert_allclose(
        three.rules()[[f"probability_{k}" for k in "abc"]], [[0.5, 0.5, 0], [0, 0.25, 0.75]]
    )
    for model in (tree, sw.ForestClassifier("y ~ x"), sw.BoostingClassifier("y ~ x")):
        assert "ill" in repr(model.fit(data).summary()).split("ositive class")[1].splitlines()[0]
