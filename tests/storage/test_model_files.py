"""Saving and loading: the round trip, and files that must be refused."""

import io
import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import shrinkwood as sw
from shrinkwood.storage import catalogue, migrations
from shrinkwood.storage.decoding import Decoder
from shrinkwood.storage.encoding import Encoder
from tests.storage.make_saved_models import KINDS, NUMBER, fitted, results, rows
from tests.support import ROOT, small_table

fitted = cache(fitted)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.swm"


def reloaded(model, path):
    sw.save(model, path)
    return sw.load(path)


def recoded(value):
    encoder = Encoder()
    text = json.dumps(encoder.encode(value), allow_nan=False)
    return Decoder(lambda number, *_: encoder.arrays[number].copy()).decode(json.loads(text))


def test_every_estimator_is_listed_and_has_a_kind():
    exported = {name for name in sw.__all__ if hasattr(getattr(sw, name), "get_params")}
    places = catalogue.estimator_places()
    assert exported | {"Baseline"} == set(places)
    assert {type(make()).__name__ for make in KINDS.values()} == set(places)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_sets_only_what_its_class_declares(kind):
    model = fitted(kind)
    assert set(vars(model)) == {*model.protocol.setting_names(), *model.protocol.fitted_state()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_with_a_renamed_key_is_refused_on_loading(kind, path):
    def rename(members):
        state = members["model.json"]["model"]["fitted"]
        state["renamed_"] = state.pop(list(state)[-1])

    sw.save(fitted(kind), path)
    rewrite(path, rename)
    refused(path, "damaged.*renamed_")


def test_a_design_that_spells_its_terms_another_way_is_whole(path):
    def respell(members):
        layout = members["model.json"]["model"]["fitted"]["design_"]["fields"]["layout"]["fields"]
        layout["names"] = [name.replace("[T.", "=").rstrip("]") for name in layout["names"]]

    model = fitted("logit")
    sw.save(model, path)
    rewrite(path, respell)
    loaded = sw.load(path)
    assert_array_equal(loaded.predict_proba(rows()), model.predict_proba(rows()))
    assert "g=b" in loaded.coef_table().index


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_changes_on_the_way(kind, path):
    model, new = fitted(kind), rows(20, seed=2)
    loaded = reloaded(model, path)
    np.testing.assert_equal(results(loaded, new), results(model, new))  # a first lag is NaN
    np.testing.assert_equal(results(pickle.loads(pickle.dumps(loaded)), new), results(model, new))
    assert repr(loaded) == repr(model)
    if hasattr(model, "summary"):
        assert str(loaded.summary()) == str(model.summary())
    first = path.read_bytes()
    sw.save(loaded, path)
    assert path.read_bytes() == first


def test_another_process_needs_neither_the_table_nor_pickle(path):
    model = sw.OLS("y ~ scale(x) + g").fit(small_table())
    sw.save(model, path)
    program = (
        "import pickle, sys, shrinkwood as sw; sw.OLS; pickle.load = pickle.loads = None;"
        "print(sw.load(sys.argv[1]).predict({'x': 8, 'g': 'b'})[0].hex())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], cwd=ROOT, text=True)
    assert float.fromhex(printed) == model.predict(small_table().tail(1))[0]


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1, 7],
        [0.5, 2.5],
        np.array([1, 2], np.uint8),
        np.array(["a", "é"]),
        np.array(["NaN", "=1"], object),
        pd.Categorical(["b", "a"], ["b", "a"], ordered=True),
        pd.to_datetime(["2024-01-01", "2025-01-01"]),
    ],
    ids=lambda labels: str(np.asarray(labels).dtype),
)
def test_every_type_of_label(labels, path):
    table = rows()
    y = pd.Series(labels).take((table["yes"] == "oui").astype(int))
    model = sw.GLM(family="logit").fit(table[["x", "z"]], y)
    predicted = reloaded(model, path).predict(table)
    assert_array_equal(predicted, model.predict(table), strict=True)


@pytest.mark.parametrize(
    "cv",
    [
        selection.KFold(3, shuffle=True, random_state=1),
        selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        selection.ShuffleSplit(2, test_size=0.3, random_state=1),
        selection.TimeSeriesSplit(2, gap=1),
        selection.PredefinedSplit(np.arange(80) % 3),
        [(np.arange(50), np.arange(50, 80)), (range(30, 80), list(range(30)))],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_a_loaded_model_refits_on_the_same_folds(cv, path):
    model = sw.Lasso(NUMBER, cv=cv).fit(rows())
    assert_frame_equal(clone(reloaded(model, path)).fit(rows()).path_, model.path_)


def test_a_setting_that_is_code_is_left_behind(path):
    class Halves(selection.KFold):
        pass

    model = sw.Lasso(NUMBER, cv=Halves(2)).fit(rows())
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict(rows()), model.predict(rows()))
    with pytest.raises(sw.ShrinkwoodError, match="Halves, which model files do not keep"):
        loaded.fit(rows())


def test_members_share_one_design(path):
    sw.save(sw.BaggingRegressor("y ~ x + g", n_estimators=5).fit(rows()), path)
    assert zipfile.ZipFile(path).read("model.json").count(b'"class": "Design"') == 1


def test_what_cannot_be_saved_leaves_the_old_file(path):
    path.write_text("old")
    foreign = sw.BaggingRegressor(NUMBER, estimator=LinearRegression(), n_estimators=2).fit(rows())
    for model, message in [(sw.OLS(), "not fitted"), ("a", "not a str"), (foreign, "pickle")]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            sw.save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["type", "items", 1, ("a", 2)]), inner)
    ),
    max_leaves=8,
)


@given(PLAIN)
def test_plain_values_keep_their_types(value):
    assert repr(recoded(value)) == repr(value)


@given(
    arrays.arrays(
        st.sampled_from(["?", "u1", "i4", "i8", "f4", "f8", "U3", "M8[us]"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.booleans(),
)
def test_arrays_keep_their_bits_and_order(tmp_path_factory, array, transposed):
    array = array.T if transposed else array
    model = pickle.loads(pickle.dumps(fitted("baseline")))
    model.feature_names_in_ = array
    found = reloaded(model, tmp_path_factory.getbasetemp() / "array.swm").feature_names_in_
    assert (found.dtype, found.shape, found.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )
    assert found.flags.f_contiguous == array.flags.f_contiguous
    assert found.flags.writeable


@given(
    st.lists(
        st.sampled_from(["scale(x)", "poly(z, 2)", "g", "x:g", "bs(z, df=4)", "I(x > 0)", "day"]),
        min_size=1,
        unique=True,
    ),
    st.integers(0, 5),
)
def test_any_formula_predicts_the_same(tmp_path_factory, terms, seed):
    model = sw.OLS(f"y ~ {' + '.join(terms)}").fit(rows(seed=seed))
    loaded = reloaded(model, tmp_path_factory.getbasetemp() / "formula.swm")
    assert_array_equal(loaded.predict(rows(seed=seed)), model.predict(rows(seed=seed)))


def test_tables_and_sparse_matrices():
    table = rows(3).assign(
        terms=[("a",), (), ("a", "b")],
        level=pd.Categorical(["b", None, "a"], ["b", "a"]),
        count=pd.array([1, None, 3]),
        words=pd.Series(["a", "b", "c"], dtype=object),
    )
    for frame in (table, table.set_index(["g", "treated"]), table[["x"]], table.iloc[:0]):
        assert_frame_equal(recoded(frame), frame, check_exact=True)
    matrix = sparse.random_array((4, 5), density=0.5, format="csr", rng=0)
    assert_array_equal(recoded(matrix).toarray(), matrix.toarray())


def rewrite(path, change, compression=zipfile.ZIP_DEFLATED):
    """Apply `change` to the members of a model file, whose JSON comes parsed."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = json.loads(members["model.json"])
    change(members)
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))


def refused(path, message, **settings):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.load(path, **settings)


def test_a_truncated_file(path):
    sw.save(fitted("ols"), path)
    whole = path.read_bytes()
    for length in (0, 3, 35, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        refused(path, "truncated")


def test_a_foreign_file(path):
    workbook = path.with_suffix(".xlsx")
    sw.write_table(small_table(), workbook)
    for content in (b"x,y\n1,2\n", pickle.dumps(fitted("ols")), workbook.read_bytes()):
        path.write_bytes(content)
        refused(path, "not a shrinkwood model")
    refused(path.with_name("absent"), "no such file")


def test_a_newer_file(path):
    sw.save(fitted("ols"), path)
    rewrite(path, lambda members: members["model.json"].update(version=99, written_by="9.0"))
    refused(path, r"newer format \(version 99, from shrinkwood 9.0\).*Upgrade")


def test_an_older_file_goes_through_each_step(path, monkeypatch):
    def doubled(name, settings, state):
        if name == "OLS":
            state["coef_"] = 2 * state["coef_"]
        return name

    sw.save(fitted("ols"), path)
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, doubled])
    assert_array_equal(sw.load(path).coef_, 2 * fitted("ols").coef_)


def test_a_changed_byte_is_noticed_or_harmless(path):
    sw.save(fitted("tree-regressor"), path)
    whole, expected = path.read_bytes(), fitted("tree-regressor").predict(rows())
    for position in np.random.default_rng(0).integers(len(whole), size=60):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 16]) + whole[position + 1 :])
        try:
            assert_array_equal(sw.load(path).predict(rows()), expected)
        except sw.ShrinkwoodError as error:
            assert str(path) in str(error)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["model.json"]["model"].update({"class": "os.system"}), "does not know"),
        (lambda m: m["model.json"]["model"]["fitted"].update(predict=1), "not a fitted attribute"),
        (lambda m: m["model.json"]["model"]["fitted"].pop("design_"), "damaged"),
        (lambda m: m["model.json"]["model"]["fitted"].pop("aliased_"), "lacks 'aliased_'"),
        (lambda m: m["model.json"].update(model=[]), "no fitted model"),
        (lambda m: m.update({"model.json": b"[" * 100_000}), "damaged"),
        (lambda m: m.update({"arrays/0.npy": npy(np.array([{}]))}), "type and shape"),
        (lambda m: m.update({"arrays/0.npy": m["arrays/0.npy"][:-8]}), "type and shape"),
        (lambda m: m.pop("arrays/1.npy"), "damaged"),
    ],
)
def test_an_edited_file(path, change, message):
    sw.save(fitted("ols"), path)
    rewrite(path, change)
    refused(path, message)


@pytest.mark.parametrize("kind", ["tree-regressor", "forest-classifier", "boosting-regressor"])
@pytest.mark.parametrize("field", ["column", "root", "children"])
def test_an_index_out_of_range_never_reaches_a_kernel(path, kind, field):
    model = reloaded(fitted(kind), path)
    getattr(model.trees_, field)[0] = 30_000
    sw.save(model, path)
    refused(path, "damaged")


@pytest.mark.parametrize(
    ("kind", "name"),
    [("ols", "coef_"), ("lasso", "std_"), ("pca", "sdev_"), ("ensemble", "shares_")],
)
@pytest.mark.parametrize("damage", [lambda v: v[:-1], lambda v: v[None], list, lambda v: None])
def test_a_fitted_array_of_another_shape_is_refused(path, kind, name, damage):
    model = reloaded(fitted(kind), path)
    setattr(model, name, damage(getattr(model, name)))
    sw.save(model, path)
    refused(path, r"damaged \(\w+\.\w+ has the wrong shape")


def test_size_is_refused_before_memory_is_taken(path):
    sw.save(fitted("ols"), path)
    rewrite(path, lambda members: members.update({"model.json": b" " * (65 << 20)}))
    tracemalloc.start()
    refused(path, r"too large.*limit is 1,000,000.*max_bytes", max_bytes=10**6)
    refused(path, r"too large: its JSON.*67,108,864")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
