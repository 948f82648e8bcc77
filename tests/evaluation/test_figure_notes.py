"""A figure names the class that it shows, and says what it leaves out."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import shrinkwood as sw
from shrinkwood.plot.canvas import detached


def text_of(draw, *arguments, **options):
    with detached():
        return " ".join(text.get_text() for text in draw(*arguments, **options).findobj(Text))


def test_figures_say_what_they_leave_out():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5100, 22))).add_prefix("x")
    pca = sw.PCA("~ .").fit(table)
    assert "first 20 of 22" in text_of(sw.plot.scree, pca)
    assert "12 columns of 22" in text_of(sw.plot.biplot, pca, table)
    assert "5,000 rows of 5,100" in text_of(sw.plot.biplot, pca, table)
    assert "Shown" not in text_of(sw.plot.biplot, pca, table.head(50), max_arrows=22)
    importance = pd.DataFrame({"importance": [1, 3, 2], "std_error": [0.1, 9, 9]}, ["p", "q", "r"])
    shown = text_of(sw.plot.importance, importance, most=2)
    assert "2 most important variables of 3" in shown
    assert "p" not in shown.split()


def test_curves_and_shares_are_those_of_the_positive_class():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    is_ill = x + rng.normal(size=300) > 1
    state = pd.Categorical(np.where(is_ill, "ill", "well"), ["well", "ill"])
    table = pd.DataFrame({"x": x, "y": state, "site": "one"})
    done = sw.report("y ~ x", table, models=["logit"], by="site")
    result = done.comparison
    assert "The positive class is “ill”" in repr(done)
    assert "Observed share of “ill”" in done.html
    assert result.by("site").loc["one", "observed"] == pytest.approx(is_ill.mean())
    assert list(result.roc()) == ["ill", "threshold"]
    assert result.calibration()["observed"].mean() == pytest.approx(is_ill.mean())
    for draw in (sw.plot.roc, sw.plot.calibration):
        assert "y = ill" in text_of(draw, result)
