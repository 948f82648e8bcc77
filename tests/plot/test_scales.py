"""What a figure's axes and captions say is true of what it draws."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw


@pytest.mark.parametrize("grid", [None, range(60), [0, 0.01, 0.02, 1, 30], np.linspace(1, 90, 90)])
def test_each_degree_of_freedom_stands_above_its_penalty(grid):
    model = sw.Ridge("lpsa ~ .", lam=grid, lam_scale="rss").fit(sw.datasets.load("prostate"))
    figure = sw.plot.cv_curve(model)
    figure.draw_without_rendering()
    below, above = figure.axes
    labels = above.get_xticklabels()
    boxes = sorted((label.get_window_extent() for label in labels), key=lambda box: box.x0)
    assert len(labels) >= 3
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    lams = model.path_.index.to_numpy()
    pixels = below.transData.transform(np.column_stack([lams, np.zeros(len(lams))]))[:, 0]
    for label in labels:
        gaps = np.abs(pixels - label.get_window_extent().intervalx.mean())
        assert gaps.min() < 1
        assert float(label.get_text()) == round(model.path_["df"].iloc[gaps.argmin()], 1)


@pytest.mark.parametrize(("figure", "most"), [("levels", "max_levels"), ("circle", "max_arrows")])
def test_supplementary_columns_leave_room_for_those_that_build_the_axes(figure, most):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 14)), columns=[*"abc", *(f"s{k}" for k in range(11))])
    data[["b", "c"]] += 2 * data[["a"]].to_numpy()
    data = data if figure == "circle" else data.gt(0).replace({True: "yes", False: "no"})
    model = sw.PCA("~ .", supplementary=list(data.columns[3:])).fit(data)
    texts = getattr(sw.plot, figure)(model, **{most: 12 if figure == "levels" else 6}).axes[0].texts
    assert {text.get_text()[:1] for text in texts} >= {*"abcs"}
