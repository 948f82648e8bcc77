"""The figures show what the models hold."""

import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import shrinkwood as sw
from shrinkwood.plot.canvas import detached


@pytest.fixture(autouse=True)
def no_windows():
    with detached():
        yield


@pytest.fixture(scope="module")
def wage():
    return sw.datasets.load("wage").drop(columns="logwage").rename(columns={"age": "$age^$"})


@pytest.mark.parametrize("model", [sw.TreeRegressor("wage ~ ."), sw.TreeClassifier("race ~ .")])
def test_twenty_leaves_are_readable(model, wage):
    figure = sw.plot.tree(model.set_params(alpha=0).fit(wage), max_leaves=20)
    FigureCanvasAgg(figure).draw()
    texts = figure.axes[0].texts
    counts = [t.get_text().split("n = ")[1].split()[0] for t in texts if t.get_bbox_patch()]
    assert (len(counts), sum(int(n.replace(",", "")) for n in counts)) == (20, 3000)
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert max(box.x1 for box in boxes) <= figure.bbox.x1


def test_a_tree_of_one_leaf(wage):
    figure = sw.plot.tree(sw.TreeRegressor("wage ~ year", alpha=1e12).fit(wage))
    assert [text.get_text() for text in figure.axes[0].texts] == ["112 · n = 3,000"]


def test_curves_are_those_of_the_model(wage):
    tree = sw.TreeRegressor("wage ~ .").fit(wage)
    assert (
        sw.plot.pruning(tree).axes[0].lines[1].get_ydata().tolist()
        == tree.pruning_path_["cv_mean"].tolist()
    )
    forest = sw.ForestRegressor("wage ~ .", n_trees=20).fit(wage)
    assert sw.plot.tree_count(forest).axes[0].lines[0].get_xydata()[-1].tolist() == [
        20,
        forest.oob_loss_,
    ]
    with pytest.raises(sw.ShrinkwoodError, match="needs a TreeRegressor"):
        sw.plot.tree(forest)


def test_effects_are_drawn_in_order_or_by_a_column(wage):
    rows = wage[:300]
    model = sw.CausalForest("wage ~ year + education", treatment="jobclass", n_trees=100).fit(rows)
    assert (
        sw.plot.effects(model).axes[0].lines[0].get_ydata().tolist()
        == np.sort(model.effects_).tolist()
    )
    assert (
        sw.plot.effects(model, rows, by="year").axes[0].lines[0].get_xdata().tolist()
        == rows["year"].tolist()
    )
    assert len(sw.plot.effects(model, rows, by="education").axes[0].get_xticks()) == 5


def test_a_condition_breaks_between_its_name_and_its_threshold():
    name = "years_in_the_major_leagues"
    data = sw.datasets.load("hitters").rename(columns={"Years": name})
    figure = sw.plot.tree(sw.TreeRegressor(f"log(Salary) ~ {name}").fit(data))
    assert f"{name}\n≤ 4.5" in [text.get_text() for text in figure.axes[0].texts]
