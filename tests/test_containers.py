"""Whatever holds the rows, the results are those of the plain pandas table."""

from decimal import Decimal
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_table(n=90):
    """Numbers are sixteenths, which every type holds exactly. Most columns have gaps."""
    random = np.random.default_rng(0)
    x, k = random.integers(-40, 40, n) / 16, random.integers(0, 9, n)
    g, flag = random.choice(["b", "a", "é"], n), random.random(n) < 0.5
    y = x + (g == "a") + flag + random.integers(-30, 30, n) / 16
    table = pd.DataFrame({"x": x, "k": k, "g": g, "flag": flag.astype(object), "y": y}).assign(
        label=np.where(y > 1, "ill", "well"),
        sick=(y > 1).astype(object),
        w=random.integers(0, 8, n) / 2,
        firm=[f"f{number}" for number in random.integers(0, 15, n)],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 50, n), "D"),
    )
    for row, name in enumerate(table):
        table[name] = table[name].mask(table.index == 3 * row + 5)
    return table.assign(nothing=np.nan)


PLAIN = make_table()
TEXTS, NUMBERS, FLAGS = ["g", "label", "firm"], ["x", "y", "w"], ["flag", "sick"]
LEVELS = {name: sorted(PLAIN[name].dropna().unique()) for name in TEXTS}


def cells(name):
    values = PLAIN[name].astype("Int64") if name == "k" else PLAIN[name]
    return [None if pd.isna(value) else value for value in values.astype(object)]


def decimals(name):
    return [None if value is None else Decimal(f"{value:.4f}") for value in cells(name)]


def masked(name, text="U"):
    """Under the mask lies a value that would show."""
    gaps, column = PLAIN[name].isna().to_numpy(), PLAIN[name]
    if name in TEXTS:
        values = np.array(column.fillna("zz").tolist())
        values = np.char.encode(values, "utf-8") if text == "S" else values
    else:
        dtype, hidden = {"k": (int, 99), "day": ("M8[s]", pd.Timestamp(0))}.get(name, (float, 99))
        values = column.fillna(hidden).to_numpy(bool if name in FLAGS else dtype)
    return np.ma.array(values, mask=gaps)


def structured():
    columns = {name: masked(name) for name in PLAIN}
    rows = np.ma.empty(len(PLAIN), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        rows[name] = values
    return rows


def arrow(**changes):
    columns = {name: pa.array(cells(name)) for name in PLAIN}
    return pa.table(columns | changes)


def arrow_dictionaries():
    return arrow(**{name: pa.array(pd.Categorical(PLAIN[name])) for name in TEXTS})


def arrow_oddities():
    return arrow(
        x=pa.array(decimals("x")),
        w=pa.array(decimals("w")),
        y=pa.array(PLAIN["y"].to_numpy(np.float16), from_pandas=True),
        k=pa.array(cells("k"), pa.uint8()),
        firm=pa.array(cells("firm"), pa.large_string()),
        day=pa.array(cells("day")).cast(pa.date32()),
    )


def polars(**types):
    return pl.from_arrow(arrow()).cast(types)


def backed(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def with_na(name):
    return np.array([pd.NA if value is None else value for value in cells(name)], object)


def strings(name):
    return np.array(cells(name), np.dtypes.StringDType(na_object=None))


CONTAINERS = {
    "nullable": lambda: PLAIN.convert_dtypes().astype(dict.fromkeys(FLAGS, "boolean")),
    "float16": lambda: PLAIN.astype(dict.fromkeys([*NUMBERS, "k"], "float16")),
    "categorical": lambda: PLAIN.astype(dict.fromkeys(TEXTS, "category")),
    "sparse columns": lambda: PLAIN.astype(dict.fromkeys(NUMBERS, "Sparse[float]")),
    "objects": lambda: pd.DataFrame({name: with_na(name) for name in PLAIN}, dtype=object),
    "decimals": lambda: PLAIN.assign(**{name: decimals(name) for name in [*NUMBERS, "k"]}),
    "pandas on Arrow": lambda: backed(arrow()),
    "pandas on Arrow dictionaries": lambda: backed(arrow_dictionaries()),
    "pandas on Arrow oddities": lambda: backed(arrow_oddities()),
    "Arrow": arrow,
    "Arrow dictionaries": arrow_dictionaries,
    "Arrow oddities": arrow_oddities,
    "polars": polars,
    "polars Categorical": lambda: polars(**dict.fromkeys(TEXTS, pl.Categorical)),
    "polars Enum": lambda: polars(**{name: pl.Enum(LEVELS[name]) for name in TEXTS}),
    "polars Decimal": lambda: polars(**dict.fromkeys([*NUMBERS, "k"], pl.Decimal(12, 4))),
    "dict of lists": lambda: {name: cells(name) for name in PLAIN},
    "dict of lists with NaN": lambda: PLAIN.to_dict("list"),
    "dict of masked arrays": lambda: {name: masked(name) for name in PLAIN},
    "dict of bytes": lambda: {name: masked(name, "S") for name in PLAIN},
    "dict of strings": lambda: dict(PLAIN.items()) | {name: strings(name) for name in TEXTS},
    "dict of polars": lambda: polars(g=pl.Categorical).to_dict(),
    "dict of Arrow": lambda: dict(zip(PLAIN, arrow_dictionaries().columns, strict=True)),
    "masked structured array": structured,
    "record array": lambda: PLAIN.to_records(index=False),
}


def fits(data):
    ols = sw.OLS("y ~ x + C(k) + g + flag + day", weights="w", cluster="firm").fit(data)
    logit = sw.GLM("label ~ x + g").fit(data)
    tree = sw.TreeClassifier("sick ~ x + k + g + flag + nothing", groups="firm", cv=2).fit(data)
    return {
        "names": [*ols.coef_table().index, *logit.classes_, *map(str, tree.classes_)],
        "ols": ols.coef_table(),
        "logit": logit.coef_table(),
        "predictions": [ols.predict(data), ols.predict(PLAIN), tree.predict_proba(data)[:, 0]],
        "scores": [ols.score(data), logit.score(data), tree.score(data)],
        "pca": sw.PCA("~ x + k + g").fit(data).transform(data),
    }


def tools(data):
    model = sw.OLS("y ~ x + k + g + flag", weights="w").fit(PLAIN)
    curves = [sw.partial_dependence(model, data, name, grid=4) for name in ("x", "g", "flag")]
    result = sw.compare("y ~ x + g", data, models=["ols"], cv=2, weights="w", time="day")
    return {
        "names": [str(value) for curve in curves for value in curve.index],
        "dependence": np.concatenate(curves),
        "importance": sw.importance(model, data, cv=2, n_shuffles=1),
        "bootstrap": sw.bootstrap(model, data, cluster="firm", n_resamples=9).table,
        "statistic": sw.bootstrap(lambda rows: rows["x"].mean(), data, n_resamples=4).table,
        "compare": result.table[result.measures],
        "subgroups": result.by("g").select_dtypes("number"),
        "split": model.predict(sw.split(data, stratify="g")[1]),
    }


def single_columns(data):
    """Responses and roles passed by value, on the rows where they are complete."""
    X = PLAIN[["x", "k"]].fillna(0)
    ols = sw.OLS("y ~ x", weights=data["w"], cluster=data["firm"]).fit(PLAIN)
    rows = slice(40, None)
    y, label, w, firm = (data[name][rows] for name in ("y", "label", "w", "firm"))
    logit = sw.GLM().fit(X[rows], label, sample_weight=w)
    for name in ("y", "label", "sick"):
        with pytest.raises(sw.ShrinkwoodError, match="missing values"):
            (sw.OLS() if name == "y" else sw.GLM()).fit(X, data[name])
    return {
        "names": list(logit.classes_),
        "ols": ols.coef_table(),
        "logit": logit.coef_table(),
        "arrays": [*sw.OLS().fit(X[rows], y).coef_, logit.score(X[rows], label)],
        "mean": sw.bootstrap("mean", y, cluster=firm, n_resamples=9).table,
    }


@cache
def expected(results):
    return results(PLAIN)


# Tools read tables as fits do, so the oddest container of each library stands for the others.
IN_TOOLS = [
    "nullable",
    "float16",
    "pandas on Arrow dictionaries",
    "Arrow oddities",
    "polars Categorical",
    "polars Decimal",
    "dict of lists",
    "masked structured array",
]


@pytest.mark.parametrize(
    ("container", "results"),
    [*product(CONTAINERS, [fits, single_columns]), *product(IN_TOOLS, [tools])],
)
def test_every_container_gives_the_results_of_the_plain_table(container, results):
    found, plain = results(CONTAINERS[container]()), expected(results)
    assert found.pop("names") == plain["names"]
    for name, values in found.items():
        assert_allclose(
            np.asarray(values, float), np.asarray(plain[name], float), 1e-7, 1e-10, err_msg=name
        )


def test_the_order_of_categories_survives_in_each_container():
    order = ["well", "ill"]
    categorical = PLAIN.astype({"label": pd.CategoricalDtype(order)})
    table = pa.Table.from_pandas(categorical)
    X = PLAIN[["x"]].fillna(0)[40:]
    for data in (categorical, table, backed(table), polars(label=pl.Enum(order))):
        assert sw.GLM("label ~ x").fit(data).positive_class_ == "ill"
        assert sw.GLM().fit(X, data["label"][40:]).positive_class_ == "ill"
        assert sw.OLS("y ~ label").fit(data).coef_table().index[1] == "label[T.ill]"


@pytest.mark.parametrize(
    "matrix",
    [
        lambda: np.ma.column_stack([masked("x"), masked("k")]),
        lambda: np.column_stack([with_na("x"), with_na("k")]),
        lambda: PLAIN[["x", "k"]].to_numpy(np.float16),
        lambda: PLAIN[["x", "k"]].convert_dtypes(),
        lambda: polars().select("x", "k"),
    ],
)
def test_gaps_in_a_matrix_are_missing_values(matrix):
    X, y = PLAIN[["x", "k"]].to_numpy(), PLAIN["y"].fillna(0)
    plain = sw.OLS(missing="impute").fit(X, y)
    assert_allclose(sw.OLS(missing="impute").fit(matrix(), y).predict(matrix()), plain.predict(X))
    assert_allclose(plain.predict(matrix()), plain.predict(X))


@pytest.mark.parametrize("dtype", [object, str])
def test_words_in_a_matrix_are_categories(dtype):
    X, y = PLAIN[["x", "g"]][40:], PLAIN["y"][40:]
    matrix = X.to_numpy().astype(dtype)
    model, plain = sw.OLS().fit(matrix, y), sw.OLS().fit(X, y)
    assert_allclose(model.predict(matrix), plain.predict(X))
    assert_allclose(sw.importance(model, matrix, y), sw.importance(plain, X, y))
    assert_allclose(sw.partial_dependence(model, matrix, 1), sw.partial_dependence(plain, X, "g"))


def test_long_identifiers_with_a_gap_stay_distinct():
    firms = [None if name is None else 2**60 + int(name[1:]) for name in cells("firm")]
    errors = sw.OLS("y ~ x", cluster="firm").fit(PLAIN).coef_table()["std_error"]
    for firm in (pd.array(firms, "Int64"), pa.array(firms), pl.Series(firms)):
        model = sw.OLS("y ~ x", cluster="firm").fit(
            {"y": cells("y"), "x": cells("x"), "firm": firm}
        )
        assert_allclose(model.coef_table()["std_error"], errors)


def test_columns_that_no_formula_reads_may_hold_anything_and_the_table_is_left_as_it_is():
    n = len(PLAIN)
    table = arrow(lists=pa.array([[1, 2]] * n), records=pa.array([{"a": 1}] * n))
    frame, plain = backed(table), sw.OLS("y ~ x").fit(PLAIN)
    for data in (table, frame, pl.from_arrow(table)):
        assert_allclose(sw.OLS("y ~ x").fit(data).coef_, plain.coef_)
    assert all(isinstance(dtype, pd.ArrowDtype) for dtype in frame.dtypes)
