"""`cluster="a:b"`, against a column that holds the pairs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from tests.support import ROOT

ROWS = pd.read_csv(ROOT / "tests/reference/data/panel.csv")[
    ["y", "x", "d", "w", "region", "year", "firm"]
]
PAIRED = ROWS.assign(pair=100 * ROWS["region"] + ROWS["year"])
RESULTS = {
    "ols": lambda rows, way: sw.OLS("y ~ x", cluster=way).fit(rows).coef_table(),
    "two ways": lambda rows, way: (
        sw.OLS("y ~ x | firm", cluster=[way, "firm"]).fit(rows).coef_table()
    ),
    "cox": lambda rows, way: sw.Cox("Surv(w, y > 0) ~ x", cluster=way).fit(rows).coef_table(),
    "dml": lambda rows, way: (
        sw.DML("y ~ x", treatment="d", learner="ols", repeats=1, cluster=way)
        .fit(rows)
        .average_effect()
    ),
    "bootstrap": lambda rows, way: sw.bootstrap(
        lambda t: t["y"].mean(), rows, cluster=way, n_resamples=40
    ).table["std_error"],
    "dask": lambda rows, way: (
        sw.OLS("y ~ x", cluster=way)
        .fit(pytest.importorskip("dask.dataframe").from_pandas(rows, 3))
        .coef_table()
    ),
}


@pytest.mark.parametrize("result", RESULTS.values(), ids=list(RESULTS))
def test_two_columns_cluster_as_their_pairs_do(result):
    assert_allclose(result(ROWS, "region:year"), result(PAIRED, "pair"), 1e-7)


def test_the_dot_leaves_both_out_and_a_gap_in_either_costs_the_row():
    rows = ROWS.assign(year=ROWS["year"].mask(ROWS.index < 3))
    model = sw.OLS("y ~ .", cluster="region:year").fit(rows)
    assert model.design_.names == ["x", "d", "w", "firm"]
    assert (model.n_dropped_, model.cluster_columns) == (3, ["region:year"])
    with pytest.raises(sw.ShrinkwoodError, match="no column 'yaer'"):
        sw.OLS("y ~ x", cluster="region:yaer").fit(rows)


def test_a_column_with_a_colon_is_itself_and_labels_with_one_stay_apart():
    rows = ROWS.assign(**{"region:year": ROWS["firm"]})
    model = sw.OLS("y ~ x", cluster="region:year").fit(rows)
    assert model.fit_stats()["n_clusters"] == ROWS["firm"].nunique()
    rows = ROWS.assign(a=np.where(ROWS["x"] > 0, "u:v", "u"), b=np.where(ROWS["d"] > 0, "w", "v:w"))
    assert sw.OLS("y ~ x", cluster="a:b").fit(rows).fit_stats()["n_clusters"] == 4


@pytest.mark.parametrize("options", [{}, {"time": "w"}, {"treatment": "d", "learner": "ols"}])
def test_a_report_clusters_on_the_pairs(options):
    rows = ROWS.drop(columns="firm")
    options = options if "treatment" in options else options | {"models": ["ols"]}
    page = sw.report("y ~ .", rows, cluster="region:year", **options).html
    assert f"clustered by region:year ({PAIRED['pair'].nunique()} clusters)" in page
