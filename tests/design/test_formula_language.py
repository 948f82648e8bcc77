"""The formula language: what it means, what it refuses, and its limits."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkwood as sw
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.intake import training_sample
from shrinkwood.design.new_rows import new_sample
from tests.support import small_table


def sample_of(formula, data, **options):
    return training_sample(formula, data, task="regression", **options)


def matrix_of(formula, data, **options):
    sample = sample_of(formula, data, **options)
    return pd.DataFrame(sample.dense(), columns=sample.design.names)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(1, 9, 60) for name in ("y", "x", "z", "my col")}
    factors = {"g": rng.choice(list("abc"), 60), "h": rng.choice(["Z", "é", "a"], 60)}
    return pd.DataFrame(numbers | factors | {"year": rng.choice([9, 10, 2004], 60)})


@pytest.mark.parametrize(
    "predictors",
    [
        "x + g",
        "g * h",
        "0 + g + h + x",
        "x * g - 1",
        "g / x",
        "g / h",
        "x:g",
        "x:z + x:g",
        "(x + z + g)^2",
        "(x + g + h)**3 - x:g:h",
        ". - year",
        "`my col` + log(`my col`) + `my col`:g",
        "I(x**2) + I((x - z) / 2) + exp(z) + log10(x)",
        "C(year) * x",
        "scale(x) + poly(z, 3) + poly(x, 2):g",
        "bs(x, df=6) + bs(z, knots=[3, 5], degree=2)",
    ],
)
def test_columns_agree_with_formulaic(predictors, data):
    ours = matrix_of(f"y ~ {predictors}", data)
    theirs = formulaic.model_matrix(
        f"y ~ {predictors}", data.astype({"g": object, "h": object})
    ).rhs
    theirs = theirs.drop(columns="Intercept", errors="ignore")
    assert list(ours) == list(theirs)
    assert_allclose(ours, theirs.astype(float), atol=1e-10)


NAMES = st.sampled_from(["a", "b", "c", "d"])
SUMS = st.recursive(
    NAMES,
    lambda inner: (
        st.tuples(inner, st.sampled_from("+-:*/"), inner)
        .filter(lambda parts: parts[0] != parts[2])
        .map(lambda parts: "({} {} {})".format(*parts))
        | st.tuples(inner, inner).map(lambda parts: "(({} + {})^2)".format(*parts))
    ),
    max_leaves=6,
)


@given(SUMS)
def test_terms_agree_with_formulaic(predictors):
    ours = read_formula(f"y ~ {predictors}", list("yabcd")).terms
    try:
        theirs = formulaic.Formula(f"y ~ {predictors}").rhs
    except TypeError:  # it cannot nest within an empty set of terms
        return
    expected = {frozenset(map(str, term.factors)) for term in theirs} - {frozenset("1")}
    assert set(map(frozenset, ours)) == expected


@given(st.lists(st.sampled_from([*"xzg~+-*/:^.()012,`'=<[] ", "I(", "log(", "poly(", "bs(", "C("])))
def test_any_text_is_read_or_refused_by_name(pieces):
    try:
        sample = sample_of("y ~ " + "".join(pieces), small_table())
        assert sample.dense().shape == (8, len(sample.design.names))
    except sw.ShrinkwoodError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x + x^2", r"I\(x\^2\)"),
        ("y ~ x**3", r"I\(x\^3\)"),
        ("y ~ log(x)^2", r"I\(log\(x\)\^2\)"),
        ("y ~ x*x", r"I\(x\^2\)"),
        ("y ~ f(x)", "no function 'f'"),
        ("y ~ np.log(x)", "no function 'np.log'"),
        ("y ~ I(__import__('os'))", "no function '__import__'"),
        ("y ~ I(x.real)", "no column 'x.real'"),
        ("y ~ I(x[0])", "cannot contain"),
        ("y ~ {x}", "no meaning"),
        ("y ~ x * (1 | g)", "random term is added"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ . - w", "no column 'w'"),
        ("y x", "needs one ~"),
        ("y ~", "nothing follows"),
        ("y ~ x +", "operator '\\+' lacks a term"),
        ("y ~ (x", "parentheses"),
        ("y ~ x z", "backticks"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ y + x", "both sides"),
        ("y + z ~ x", "left of ~"),
        ("~ x", "needs a response"),
        ("y ~ log(g)", "'g' holds text"),
        ("y ~ log(x - 1)", "where x is 1"),
        ("y ~ poly(z, 4)", "distinct values"),
        ("y ~ poly(x, degre=2)", "takes only"),
        ("y ~ I(g == 'A')", "Did you mean 'a'"),
        ("y ~ C(g, ref='d')", "no row has 'd'"),
        ("y ~ x:offset(z)", "interaction"),
        ("g ~ x", "holds categories"),
        pytest.param("y ~ " + "(" * 60 + "x" + ")" * 60, "more than 50", id="nesting"),
        pytest.param("y ~ " + "x + " * 30_000 + "z", "100,000", id="length"),
        pytest.param("y ~ I(" + "x + " * 900 + "z)", "200 operations", id="chain"),
    ],
)
def test_refusals_name_the_cause(formula, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        matrix_of(formula, small_table())


def test_expansions_past_the_limit_are_refused():
    wide = pd.DataFrame(np.eye(200)).add_prefix("v")
    with pytest.raises(sw.ShrinkwoodError, match="limit is 50,000"):
        sample_of("v0 ~ .^5", wide)
    ids = pd.DataFrame({"y": np.arange(60_000.0), "id": np.arange(60_000).astype(str)})
    with pytest.raises(sw.ShrinkwoodError, match=r"'id' has 60,000 levels.*identifier"):
        sample_of("y ~ .", ids).matrix()
    with pytest.raises(sw.ShrinkwoodError, match="widest term is 'id'"):
        sample_of("y ~ .", ids.iloc[:40_000]).dense()


def test_a_formula_may_name_thousands_of_columns():
    names = [f"v{j}" for j in range(3000)]
    assert len(read_formula("y ~ " + " + ".join(names), ["y", *names]).terms) == 3000


def test_arithmetic_is_floating_point_with_r_precedence():
    table = pd.DataFrame({"y": [1, 2], "x": [7000, 3]})
    found = matrix_of("y ~ I(x^5) + I(1 + x^2) + I(-x^2) + I(x > 5 & x < 8000)", table)
    assert found.iloc[0].tolist() == [7000.0**5, 49_000_001, -49_000_000, 1]


def test_names_may_be_keywords_dotted_or_decomposed():
    table = pd.DataFrame({"yield": [1, 2], "Sepal.Length": [1, 4], "a\u0302ge": [9, 16]})
    found = matrix_of("log(yield) ~ sqrt(Sepal.Length) + sqrt(âge)", table)
    assert found.to_dict("list") == {"sqrt(Sepal.Length)": [1, 2], "sqrt(âge)": [3, 4]}


def test_transforms_are_frozen_at_fit():
    table = small_table()
    assert sw.OLS("y ~ I(x - mean(x))").fit(table).predict(table.iloc[[7]]) == pytest.approx(
        14.166667
    )
    assert_allclose(
        sw.OLS("y ~ x + I(x^2)").fit(table).coef_table()["estimate"],
        [1.732143, 1.172619, 0.053571],
        atol=1e-6,
    )


def test_orthogonal_polynomials_ignore_a_large_offset(data):
    whole = data.assign(x=np.round(data["x"] * 8))
    moved = whole.assign(x=whole["x"] + 1.7e9)
    assert_allclose(
        matrix_of("y ~ poly(x, 4)", moved), matrix_of("y ~ poly(x, 4)", whole), atol=1e-7
    )


def test_counts_equal_repeated_rows(data):
    counts = np.arange(60) % 4
    formula = "y ~ scale(x) + poly(z, 2) + bs(`my col`, df=5)"
    weighted = sample_of(formula, data, sample_weight=counts)
    repeated = sample_of(formula, data.loc[data.index.repeat(counts)])
    assert_allclose(
        np.repeat(weighted.dense(), counts[counts > 0], 0), repeated.dense(), atol=1e-10
    )


def test_a_fold_learns_from_its_training_rows_alone(data):
    gappy = data.assign(z=data["z"].mask(data.index % 7 == 0))
    train, test = sample_of("y ~ scale(x) + z", gappy, missing="impute").split(
        np.arange(40), np.arange(40, 60)
    )
    known, held = gappy.iloc[:40], gappy.iloc[40:]
    assert train.design.names == ["scale(x)", "z", "missing(z)"]
    assert_allclose(test.dense()[:, 0], (held["x"] - known["x"].mean()) / known["x"].std())
    assert_allclose(test.dense()[:, 1], held["z"].fillna(known["z"].mean()))
    assert_allclose(test.dense()[:, 2], held["z"].isna())


def test_levels_of_dropped_rows_vanish_and_the_baseline_can_be_set():
    table = small_table().assign(x=[1, 2, 3, 4, np.nan, np.nan, 7, 8])
    assert list(matrix_of("y ~ x + g", table)) == ["x", "g[T.b]"]
    assert list(matrix_of("y ~ C(g, ref='b')", table)) == [
        "C(g, ref='b')[T.a]",
        "C(g, ref='b')[T.c]",
    ]
    ordered = table.astype({"g": pd.CategoricalDtype(["c", "unused", "b", "a"])})
    assert list(matrix_of("y ~ g", ordered)) == ["g[T.b]", "g[T.a]"]


def test_numeric_levels_match_across_types():
    design = sample_of("y ~ C(z)", small_table()).design
    for values in ([8.0], [8], ["8"]):
        assert new_sample(design, {"z": values}, model_name="").dense().tolist() == [[0, 0, 1]]


def test_dates_count_days_in_any_unit():
    days = pd.to_datetime(["1970-01-02", "1970-02-01", None])
    for when in (days, days.as_unit("s"), days.date, days.tz_localize("UTC")):
        assert matrix_of("y ~ when", {"y": [1, 2, 3], "when": when})["when"].tolist() == [1, 31]


def test_many_levels_give_the_same_matrix_sparse():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"y": rng.normal(size=900), "x": 2.0, "g": rng.integers(400, size=900)})
    sample = sample_of("y ~ x * C(g)", table)
    assert sparse.issparse(sample.matrix())
    dummies = pd.get_dummies(table["g"], drop_first=True).to_numpy(float)
    assert_allclose(sample.matrix().toarray(), np.column_stack([table["x"], dummies, 2 * dummies]))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1.5, 2.5, "3.S", 4, 5, 6, 7, 8], "'3.S'"),
        (["1.5", "2.5", "3.S", "4.1", "5.2", "6.3", "7.4", "8.5"], "looks like numbers.*'3.S'"),
        ([1, 2, np.inf, 4, 5, 6, 7, 8], "infinity, first in row 3"),
        ([np.nan] * 8, "No row is complete: 'x'"),
    ],
)
def test_bad_columns_are_named(values, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sample_of("y ~ x", small_table().assign(x=values))


def test_a_row_that_is_left_out_may_hold_a_new_level():
    table = small_table().assign(x=[1, 2, 3, 4, np.nan, np.nan, 7, 8])
    design = sample_of("y ~ x + g", table).design
    assert new_sample(design, table, model_name="").rows.tolist() == [0, 1, 2, 3, 6, 7]


@pytest.mark.parametrize(
    ("predictors", "intercept_in_r"),
    [("(x + z - 1)^2", False), ("(0 + g):x", False), ("x - (z - 1)", True), ("(0 + x) + 1", True)],
)
def test_the_intercept_can_be_removed_inside_parentheses(predictors, intercept_in_r, data):
    assert read_formula(f"y ~ {predictors}", data.columns).intercept == intercept_in_r
