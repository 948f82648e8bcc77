"""A model knows its training rows in any table, and never takes them for unseen ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shrinkwood as sw

ALL = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("abcy"))
TRAIN, NEW = ALL[:300], ALL[300:]
OVERLAPS = {
    "subset": TRAIN.sample(200, random_state=0),
    "superset": ALL,
    "shuffle": TRAIN.sample(frac=1, random_state=0).reset_index(drop=True),
    "resample": TRAIN[:150].sample(frac=1, replace=True, random_state=0).drop_duplicates(),
    "mixture": ALL[250:500],
}


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    path = tmp_path_factory.mktemp("forest") / "model.swm"
    sw.save(sw.ForestRegressor("y ~ a + b + c", min_leaf=2, n_trees=30).fit(TRAIN), path)
    return sw.load(path)


@pytest.mark.parametrize("name", OVERLAPS)
def test_noise_has_no_importance_on_a_table_that_holds_training_rows(forest, name):
    table = sw.importance(forest, OVERLAPS[name], cv=4, n_shuffles=3)
    assert table.attrs["rows"] == "cross-validation"
    assert (table["importance"] < 3 * table["std_error"]).all()
    with pytest.raises(sw.ShrinkwoodError, match="fitted on these rows"):
        sw.importance(forest, OVERLAPS[name], held_out=True)


def test_a_few_training_rows_among_new_ones_are_left_out(forest):
    table = sw.importance(forest, ALL[297:])
    assert table.attrs["rows"] == "held out"
    pd.testing.assert_frame_equal(table, sw.importance(forest, NEW))


def test_new_rows_that_equal_training_rows_by_chance_are_held_out():
    data = pd.DataFrame(np.random.default_rng(1).integers(5, size=(900, 4)), columns=list("abcy"))
    model = sw.OLS("y ~ a + b + c").fit(data[:600])
    assert sw.importance(model, data[600:]).attrs["rows"] == "held out"
    assert sw.importance(model, data[:300]).attrs["rows"] == "cross-validation"


def test_where_it_cannot_tell_the_model_is_refitted_unless_the_user_can():
    data = pd.DataFrame(np.random.default_rng(2).integers(2, size=(300, 3)), columns=list("aby"))
    model = sw.OLS("y ~ a + b").fit(data[:200])
    assert sw.importance(model, data[200:]).attrs["rows"] == "cross-validation"
    assert sw.importance(model, data[200:], held_out=True).attrs["rows"] == "held out"


def test_a_long_table_is_known_from_some_of_its_rows():
    data = pd.DataFrame(np.random.default_rng(3).normal(size=(31_000, 9))).add_prefix("x")
    train = data[:30_000]
    model = sw.OLS("x0 ~ .").fit(train)
    one_cell = train.copy()
    one_cell.loc[1, "x8"] += 1e-9
    tables = train, train[::-1], one_cell, train.assign(x8=train["x8"].to_numpy()[::-1])
    matches = [
        model.protocol.matches_training_data(model.protocol.read_scored(table)) for table in tables
    ]
    assert matches == ["same", "reordered", None, None]
    assert model.protocol.seen_rows(
        model.protocol.read_scored(train.sample(100, random_state=0))
    ).all()
    assert not model.protocol.seen_rows(model.protocol.read_scored(data[30_000:])).any()


def test_texts_weights_fixed_effects_and_sparse_columns_are_compared_too():
    rng = np.random.default_rng(4)
    data = TRAIN.assign(w=rng.uniform(1, 2, 300), firm=rng.integers(9, size=300))
    data["note"] = rng.choice(["red house", "green boat", "red boat"], 300)
    models = {
        "note": sw.Ridge("y ~ a + text(note)", lam=1),
        "w": sw.OLS("y ~ a", weights="w"),
        "firm": sw.OLS("y ~ a | firm"),
    }
    for column, model in models.items():
        changed = data.assign(**{column: data[column].to_numpy()[::-1]})
        assert (
            model.fit(data).protocol.matches_training_data(model.protocol.read_scored(data))
            == "same"
        )
        assert model.protocol.matches_training_data(model.protocol.read_scored(changed)) is None
    X = sparse.random_array((300, 50), density=0.2, format="csr", random_state=0)
    model = sw.Ridge(lam=1).fit(X[:200], data["y"][:200])
    seen = model.protocol.seen_rows(model.protocol.read_scored(X, data["y"]))
    assert seen.tolist() == [True] * 200 + [False] * 100
